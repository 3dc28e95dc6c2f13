# shellcheck shell=bash
# What the tests need of the machine. A script names its needs, and those that are absent get installed.
# One that cannot be had is an error in CI. Elsewhere it joins $EBB_TEST_MISSING, and what needs it is skipped.

# Each need, with its Debian packages. `is_present` decides whether they are wanted.
declare -A packages_of=(
    [aarch64]="g++-aarch64-linux-gnu qemu-user"
    [aarch64-rust]=""
    [android]="clang curl linux-libc-dev-arm64-cross qemu-user unzip"
    [android-rust]=""
    [asan]=build-essential
    [cargo]=""
    [clang]="clang libc++-dev libc++abi-dev"
    [clang-format]=clang-format
    [clippy]=""
    [cmake]="cmake make"
    [conda]=""
    [gcc]="binutils build-essential"
    [git]=git
    [java]="junit5 libexec-maven-plugin-java libmaven-compiler-plugin-java libmaven-jar-plugin-java
        libmaven-resources-plugin-java libsurefire-java maven openjdk-17-jdk-headless"
    [jemalloc]=libjemalloc2
    [kotlin]="kotlin zip"
    [lilv]=liblilv-dev
    [namespaces]=util-linux
    [npm]=npm
    [pkg-config]=pkg-config
    [python]="python3 python3-venv"
    [qemu]=qemu-user
    [roots]="bubblewrap debian-archive-keyring"
    [rustfmt]=""
    [shellcheck]=shellcheck
    [sqlite]="libsqlite3-dev sqlite3"
    [strace]=strace
    [tcmalloc]=libtcmalloc-minimal4
    [valgrind]=valgrind
)

# What to tell the user, where the packages do not say it.
declare -A remedy_for=(
    [aarch64-rust]="run \`rustup target add aarch64-unknown-linux-gnu\`, or install micromamba"
    [android]="install clang, curl, unzip, qemu-user and Debian's linux-libc-dev-arm64-cross, and unless this is Debian set EBB_DEBIAN_ARCHIVE"
    [android-rust]="run \`rustup target add aarch64-linux-android\`, or install micromamba"
    [cargo]="install Rust"
    [clippy]="run \`rustup component add clippy\`"
    [conda]="install micromamba, which fetches glibc 2.28, ONNX Runtime's headers and conda-forge's builds of it"
    [namespaces]="allow \`unshare --map-root-user --net\`"
    [python]="install Python 3.11 or later, with venv"
    [roots]="install bubblewrap, apt and Debian's keyring, allow user namespaces, and unless this is Debian set EBB_DEBIAN_ARCHIVE"
    [rustfmt]="run \`rustup component add rustfmt\`"
)

# No test can run without these.
essential=(cargo gcc python)

fetched=$(realpath -m "${EBB_FIXTURES:-target/fixtures}")
missing=()
[[ -n ${CI:-} ]] || read -ra missing <<<"${EBB_TEST_MISSING:-}"

on_path() {
    hash "$@" 2>/dev/null
}

gcc_finds() {
    [[ $(gcc -print-file-name="$1") == /* ]]
}

rust_targets() {
    [[ -d $(rustc --print sysroot)/lib/rustlib/$1 ]]
}

# use_rust_for TRIPLE TOOLCHAIN: users of rustup only need `rustup target add`. Otherwise Rust is that of scripts/setup.
use_rust_for() {
    ! rust_targets "$1" || return 0
    scripts/setup "$2"
    export PATH=$fetched/$2/bin:$PATH CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER=cc
}

# Maven runs offline, so these are the versions that host/java/pom.xml names.
has_maven_plugins() (
    cd /usr/share/maven-repo/org &&
        ls -d junit/jupiter/junit-jupiter-engine/5.9.2 codehaus/mojo/exec-maven-plugin/3.1.0 \
            apache/maven/plugins/maven-{compiler-plugin/3.10.1,{jar,resources}-plugin/3.3.0,surefire-plugin/2.22.3}
)

debian_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# Prints the address at which this machine's apt reaches Debian's archive.
debian_archive() {
    [[ -z ${EBB_DEBIAN_ARCHIVE:-} ]] || { echo "$EBB_DEBIAN_ARCHIVE" && return; }
    # shellcheck disable=SC2016 # apt expands it.
    local ask=(apt-get indextargets --format '$(REPO_URI)')
    {
        "${ask[@]}" 'Origin: Debian' 'Label: Debian'
        # Before its first update, apt knows only which release it asks each source for.
        # shellcheck disable=SC1091
        "${ask[@]}" --no-release-info 'Component: main' "Release: $(. /etc/os-release && echo "$VERSION_CODENAME")"
    } | sed -n 1p
}

# Tries the thing itself, so that one which did not come from apt counts too.
is_present() {
    case $1 in
    aarch64) on_path aarch64-linux-gnu-g++ qemu-aarch64 ;;
    aarch64-rust) rust_targets aarch64-unknown-linux-gnu || [[ -d $fetched/cross-rust ]] || on_path micromamba ;;
    android) on_path clang curl qemu-aarch64 unzip && [[ -d /usr/aarch64-linux-gnu/include/linux && -n $(debian_archive) ]] ;;
    android-rust) rust_targets aarch64-linux-android || [[ -d $fetched/cross-rust ]] || on_path micromamba ;;
    asan) gcc_finds libasan.so ;;
    clang) on_path clang && clang++ -stdlib=libc++ -E -include cxxabi.h -xc++ /dev/null ;;
    clippy) cargo clippy --version ;;
    cmake) on_path cmake make ;;
    conda) [[ -d $fetched/include && -d $fetched/glibc-2.28-x86_64 ]] || on_path micromamba ;;
    gcc) on_path cc gcc g++ readelf ;;
    java) on_path javac mvn && has_maven_plugins ;;
    jemalloc) gcc_finds libjemalloc.so.2 ;;
    kotlin) on_path kotlin kotlinc zip && [[ -f /usr/share/java/kotlin-stdlib-jdk7.jar ]] ;;
    lilv) gcc_finds liblilv-0.so ;;
    namespaces) unshare --map-root-user --net true ;;
    python) python3 -c 'import ensurepip, sys, venv; sys.exit(sys.version_info < (3, 11))' ;;
    qemu) on_path qemu-x86_64 ;;
    roots) bwrap --unshare-user --ro-bind / / true && [[ -f $debian_keyring && -n $(debian_archive) ]] ;;
    rustfmt) rustfmt --version ;;
    sqlite) on_path sqlite3 && gcc -E -include sqlite3ext.h -xc /dev/null ;;
    tcmalloc) gcc_finds libtcmalloc_minimal.so.4 ;;
    *) on_path "$1" ;;
    esac &>/dev/null
}

# Prints the packages of these needs that are not installed, one on each line.
absent_packages() {
    local need package
    for need; do
        for package in ${packages_of[$need]}; do
            [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
                echo "$package"
        done
    done | sort -u
}

# A failure is no error here: the caller looks again for what it needs.
install_packages() {
    local wanted need as_root=()
    mapfile -t wanted < <(absent_packages "$@")
    ((EUID == 0)) || as_root=(sudo)
    if ((${#wanted[@]} == 0)) || ! on_path apt-get "${as_root[@]}"; then
        return 0
    fi
    echo "Installing with ${as_root[*]/%/ }apt-get: ${wanted[*]}" >&2
    # One refusal is enough: sudo would otherwise ask again for each command below.
    "${as_root[@]}" true || return 0
    "${as_root[@]}" apt-get update -qq || true
    local install=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends)
    "${install[@]}" "${wanted[@]}" >/dev/null && return
    # apt installs nothing if it lacks one package, which must not cost the other needs theirs.
    for need; do
        mapfile -t wanted < <(absent_packages "$need")
        ((${#wanted[@]} == 0)) || "${install[@]}" "${wanted[@]}" >/dev/null || true
    done
}

install_rust_components() {
    local need
    on_path rustup || return 0
    for need; do
        [[ $need == clippy || $need == rustfmt ]] || continue
        echo "Installing with rustup: $need" >&2
        rustup component add "$need" || true
    done
}

remedy() {
    echo "${remedy_for[$1]:-on Debian, install $(xargs <<<"${packages_of[$1]}")}"
}

# has NEED...: whether none of these is missing.
has() {
    local need
    for need; do
        [[ " ${missing[*]} " != *" $need "* ]] || return 1
    done
}

# provide NEED...: installs those that are absent, and exits if one that may not be skipped stays so.
provide() {
    local need absent=()
    for need; do
        [[ -v packages_of[$need] ]] || give_up "scripts/needs.sh has no need named '$need'"
        if has "$need" && ! is_present "$need"; then
            absent+=("$need")
        fi
    done
    install_packages "${absent[@]}"
    install_rust_components "${absent[@]}"
    for need in "${absent[@]}"; do
        if ! has "$need" || is_present "$need"; then
            continue
        fi
        if [[ -n ${CI:-} || " ${essential[*]} " == *" $need "* ]]; then
            give_up "'$need' is missing: $(remedy "$need")"
        fi
        echo "Skipping what needs '$need': $(remedy "$need")" >&2
        missing+=("$need")
    done
    export EBB_TEST_MISSING=${missing[*]}
}

give_up() {
    echo "$0: $*" >&2
    exit 1
}
