# shellcheck shell=bash disable=SC2154
# The places where scripts/test-android runs its programs. It sets $arch, $rig, and $stage, the folder that has them.
#
# `prepare_on_PLACE` sets $home, the path of that folder there.
# `run_on_PLACE LIBRARY_PATH [NAME=VALUE]... PROGRAM [ARGUMENT]...` runs one. $page_size is for an emulator, which
# must be older than QEMU 9 to obey it.

# The emulator looks for each file in this root first.
make_root() {
    home=$stage root=$stage.root
    rm -rf "$root"
    mkdir -p "$root"/{proc,linkerconfig}
    [[ $arch != aarch64 ]] || tests/aarch64/cpuinfo >"$root/proc/cpuinfo"
}

# Sets $emulator, with the variables that come first among the arguments, and $program to the rest.
choose_emulator() {
    emulator=(timeout --foreground 900 "qemu-$arch" -L "$root" -p "${page_size:-4096}")
    [[ $arch != aarch64 ]] || emulator+=(-cpu neoverse-n1)
    while [[ $1 == *=* ]]; do
        emulator=(env "$1" "${emulator[@]}")
        shift
    done
    program=("$@")
}

prepare_on_rig() {
    [[ $arch == aarch64 ]] || give_up "the rig's libc is for aarch64; give --system, --adb or --build"
    make_root
}

run_on_rig() {
    choose_emulator "${@:2}"
    "${emulator[@]}" "$rig/linker" "$1:$EBB_FIXTURES/android/system:$rig/empty-libc++" "${program[@]}"
}

prepare_on_system() {
    [[ -e $system/system/bin/linker64 ]] || give_up "$system has no system/bin/linker64"
    make_root
    ln -s "$system/system" "$root"
    [[ ! -d $system/apex ]] || ln -s "$system/apex" "$root"
    : >"$root/linkerconfig/ld.config.txt"
}

# A system's files are not trusted with a network.
run_on_system() {
    choose_emulator "${@:2}"
    unshare --map-root-user --net "${emulator[@]}" -E "LD_LIBRARY_PATH=$1" "${program[@]}"
}

prepare_on_adb() {
    home=/data/local/tmp/ebb-test
    adb shell rm -rf $home
    adb push "$stage" $home >&2
    adb shell chmod -R u+x $home/bin
}

run_on_adb() {
    local words=(env "LD_LIBRARY_PATH=$1" "${@:2}")
    timeout --foreground 900 adb shell "cd $home && ${words[*]@Q}" </dev/null
}
