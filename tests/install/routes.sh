# shellcheck shell=bash disable=SC2154
# The routes of scripts/test-install, which sets the variables and runs each in $work.

fail() {
    echo "test-install: $*" >&2
    exit 1
}

# expect PATTERN COMMAND...: the command succeeds and its output, on one line, matches. Nothing may appear on
# stderr, where a mimalloc that read its environment would print.
expect() {
    local pattern=$1 output
    shift
    output=$(MIMALLOC_VERBOSE=1 MIMALLOC_SHOW_STATS=1 "$@" 2>stderr | tr '\n' ' ') || fail "$* failed: $output $(<stderr)"
    [[ ! -s stderr ]] || fail "$* wrote to stderr: $(<stderr)"
    [[ $output =~ $pattern && $output != *mimalloc* ]] || fail "$* printed '$output', which should match '$pattern'"
}

# refuse WORDS COMMAND...: the command fails and says so.
refuse() {
    local words=$1
    shift
    ! "$@" 2>stderr || fail "$* succeeded"
    grep -qF -- "$words" stderr || fail "$* did not say '$words': $(<stderr)"
}

classes='flower 0: class 1.*flower 1: class 0.*flower 2: class 2'

# does_main_job COMMAND...: this `ebb` classifies flowers and leaves nothing behind.
does_main_job() {
    printf '%s\n' 6.1,2.8,4.7,1.2 5.7,3.8,1.7,0.3 7.7,2.6,6.9,2.3 >flowers.csv
    expect '\[1,0,2\]' "$@" run iris.onnx --input flowers.csv --json
    expect '\[1,0,2\]' "$@" run iris.onnx --input flowers.csv --json --isolate
    expect 'PASS' "$@" leakcheck --cycles 3
}

# has_drop_in FOLDER: this installation's drop-in finds the runtime beside it, and leaves nothing behind.
has_drop_in() {
    local name ask='import ctypes, sys
base = ctypes.CDLL(sys.argv[1]).OrtGetApiBase
base.restype = ctypes.POINTER(ctypes.CFUNCTYPE(ctypes.c_char_p))
print(base()[1](), "drop-in" in open("/proc/self/maps").read())'
    for name in libonnxruntime.so{,.1,.1.17.3,.1.18.0}; do
        expect "1\.32\.0' True" env LD_LIBRARY_PATH="$1/lib/ebb/drop-in" python3 -c "$ask" "$name"
    done
    expect "drop-in after .* PASS" "$1/bin/ebb" leakcheck --compare --cycles 2
}

links_plugin() {
    [[ $(readelf -d "$1") == *'Shared library: [libebb.so.1]'* ]]
}

# Stages an installation and moves it, so every route that uses it also shows that it can be moved.
need_prefix() {
    [[ ! -d $prefix ]] || return 0
    DESTDIR="$work/the stage" "$root/scripts/install" --prefix "$work/final" --binaries binaries \
        --runtime-from "$fixtures"/wheels/onnxruntime-1.32.0-*"$(uname -m)".whl
    [[ ! -e final ]] || fail "DESTDIR was ignored"
    mv "the stage$work/final" "$prefix"
}

try_prefix() {
    need_prefix
    for file in include/ebb{.h,.hpp,_on_demand.hpp} lib/libebb.so{,.1} lib/ebb/{LICENSE,ThirdPartyNotices.txt}; do
        [[ -s $prefix/$file ]] || fail "$file was not installed"
    done
    expect 'soname: \[libebb.so.1\]' readelf -d "$prefix/lib/libebb.so"
    ln -s "$prefix/bin/ebb" linked-ebb
    expect "$prefix/lib/ebb/libonnxruntime" ./linked-ebb runtime which
    does_main_job "$prefix/bin/ebb"
    has_drop_in "$prefix"
    EBB_COMMAND=$prefix/bin/ebb expect 'PASS.* 5 cycles' "$root/scripts/soak" --cycles 5

    local install=("$root/scripts/install" --prefix bare --binaries binaries) other=aarch64
    [[ $(uname -m) != "$other" ]] || other=x86_64
    refuse "not built for $other" "${install[@]}" --target "$other-unknown-linux-gnu"
    refuse "not on x86_64-apple-darwin" "${install[@]}" --target x86_64-apple-darwin
    refuse "is missing" "${install[@]}" --runtime-from binaries
    [[ ! -e bare ]] || fail "a refused installation left files"
    "${install[@]}" --no-runtime
    "${install[@]}" --no-runtime
    [[ -x bare/bin/ebb && $(ls bare/lib/ebb) == drop-in ]] || fail "--no-runtime was ignored"
}

try_pkg_config() {
    need_prefix
    export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
    local flags
    cp "$root/ffi/examples/classify.c" "$root/tests/install/linked.c" .
    read -ra flags < <(pkg-config --cflags --libs 'ebb >= 1.0')
    cc -Wall -Wextra -Werror classify.c -o classify -Wl,--no-as-needed "${flags[@]}"
    ! links_plugin classify || fail "ebb.pc links the plugin"
    expect "$classes" ./classify "$(pkg-config --variable=plugin ebb)" iris.onnx

    read -ra flags < <(pkg-config --cflags --libs ebb-linked)
    cc -Wall -Wextra -Werror linked.c -o linked "${flags[@]}"
    links_plugin linked || fail "ebb-linked.pc does not link the plugin"
    LD_LIBRARY_PATH=$prefix/lib expect "^$prefix/lib/ebb/" ./linked
}

need_cmake_project() {
    need_prefix
    mkdir -p cmake
    cp -u "$root"/tests/install/{cmake/CMakeLists.txt,linked.c} "$root"/ffi/examples/{classify.cpp,sqlite/*.c} cmake
    cmake -S cmake -B cmake/build -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
    cmake --build cmake/build >/dev/null
}

try_cmake() {
    need_cmake_project
    expect "^$prefix/lib/libebb.so.1 $prefix/bin/ebb \$" cat cmake/build/paths
    ! links_plugin cmake/build/opened || fail "Ebb::ebb links the plugin"
    expect "$classes.*unloaded" cmake/build/opened "$(head -n 1 cmake/build/paths)" iris.onnx
    links_plugin cmake/build/linked || fail "Ebb::linked does not link the plugin"
    expect "^$prefix/lib/ebb/" cmake/build/linked
}

try_sqlite() {
    need_cmake_project
    MIMALLOC_VERBOSE=1 ORT_DISABLE_TELEMETRY=1 timeout --foreground 120 "$fixtures/venv/bin/python" "$root/tests/install/sqlite.py" \
        "$work/cmake/build/ebb_sqlite" iris.onnx "$fixtures/models/minilm.onnx"
}

try_tarball() {
    need_prefix
    local tarball
    tarball=$("$root/scripts/package" --output dist --binaries binaries --runtime-from "$prefix/lib/ebb")
    (cd dist && sha256sum --quiet --check ./*.sha256)
    [[ $tarball =~ -glibc(2\.[0-9]+)\.tar\.gz$ ]] || fail "$tarball does not name its glibc"
    local glibc=${BASH_REMATCH[1]}
    mkdir 'un packed'
    tar -xf "$tarball" -C 'un packed' --strip-components 1
    expect "glibc $glibc or later" cat 'un packed/README.txt'
    grep -q 'Microsoft' 'un packed/share/doc/ebb/ThirdPartyNotices.txt' || fail "mimalloc's licence is missing"
    # An empty network namespace, no program to be found, and no home.
    does_main_job unshare --map-root-user --net env -i PATH=/nonexistent MIMALLOC_VERBOSE=1 "$work/un packed/bin/ebb"
    has_drop_in "$work/un packed"
}

# seed FROM TO: copies the registry crates that the checkout has compiled, and none of Ebb's own.
seed() {
    [[ -d $1 ]] || return 0
    mkdir -p "$2"
    tar -C "$1" --exclude 'ebb*' --exclude 'libebb*' --exclude incremental --format posix -cf - . | tar -C "$2" -xf -
}

# A repository of the sources as they are now, committed or not, and a runtime in the user's cache. The routes
# through Cargo share their target folders.
need_repository() {
    need_prefix
    export CARGO_TARGET_DIR=$work/target EBB_BUNDLE_TARGET_DIR=$work/nested
    export CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
    [[ ! -d $repository ]] || return 0
    git init -q "$repository"
    local git=(git --git-dir "$repository/.git" -c user.name=test -c user.email=test@example.invalid)
    "${git[@]}" --work-tree "$root" add --all
    "${git[@]}" -c commit.gpgsign=false commit -qm Sources
    "${git[@]}" --work-tree "$repository" checkout -q .
    # Optimizing the plugin once more would take a minute, and shows nothing of a route.
    [[ -n $tests_all ]] || sed -i 's/^\(ebb-.*\)\.codegen-units = 1$/\1.opt-level = 0/' "$repository/Cargo.toml"
    "${git[@]}" --work-tree "$repository" -c commit.gpgsign=false commit -qam Sources --amend
    mkdir -p cache/ebb
    cp -r "$prefix/lib/ebb" "cache/ebb/runtime-$(uname -m)"
    seed "$target/debug" target/debug
    seed "$target/plugin" nested
}

try_cargo_install() {
    need_repository
    cargo install --quiet --debug --locked --git "file://$repository" --root cargo-root ebb-cli
    does_main_job cargo-root/bin/ebb
}

try_rust() {
    need_repository
    cp -r "$root/tests/install/rust" rust
    sed "s|@URL@|file://$repository|" rust/Cargo.toml.in >rust/Cargo.toml
    cp "$root/Cargo.lock" rust
    cargo build --quiet --manifest-path rust/Cargo.toml
    install -D target/debug/uses-ebb alone/uses-ebb
    expect '^\[1, 0, 2\]' alone/uses-ebb iris.onnx
}

# The oldest Python, from a git URL. Building the plugin and the command again takes minutes, so unless EBB_TEST_ALL
# is set they are given. `cargo_install` covers the nested build.
try_pip() {
    need_repository
    "$fixtures/python-3.10/bin/python" -m venv python
    [[ -n $tests_all ]] ||
        export EBB_BUNDLE_PLUGIN=$work/binaries/libebb.so EBB_BUNDLE_COMMAND=$work/binaries/ebb \
            MATURIN_PEP517_ARGS='--profile dev --compression-method stored'
    python/bin/pip install --quiet --disable-pip-version-check --no-compile \
        "git+file://$repository#subdirectory=host/python"
    # With no runtime in the user's cache, that of the onnxruntime wheel is the only one.
    export XDG_CACHE_HOME=$work/nowhere
    expect '^\[1 0 2\] False' python/bin/python -c 'import ebb, sys
with ebb.InferenceSession("iris.onnx") as session:
    labels, _ = session.run(None, {"input": [[6.1, 2.8, 4.7, 1.2], [5.7, 3.8, 1.7, 0.3], [7.7, 2.6, 6.9, 2.3]]})
print(labels, "onnxruntime" in sys.modules or "libebb" in open("/proc/self/maps").read())'
    does_main_job python/bin/ebb
}

# Cargo would verify each package by a build of its own. One build of them all shows the same, in half the time. A
# packaged crate has no plugin sources beside it, so the command is given a built plugin to carry.
try_crates() {
    need_repository
    cargo package --quiet --locked --no-verify --manifest-path "$repository/Cargo.toml" --workspace \
        --exclude ebb-android-host --exclude ebb-java --exclude ebb-python --exclude ebb-tests
    mkdir crates
    printf '%s\n' '[workspace]' 'resolver = "3"' 'members = ["ebb-*"]' '[patch.crates-io]' >crates/Cargo.toml
    local package name
    for package in target/package/*.crate; do
        tar -xf "$package" -C crates
        name=$(basename "$package" .crate)
        echo "${name%-*} = { path = \"$name\" }" >>crates/Cargo.toml
    done
    cp "$root/Cargo.lock" crates
    EBB_BUNDLE_PLUGIN=$work/binaries/libebb.so cargo build --quiet --workspace --manifest-path crates/Cargo.toml
}
