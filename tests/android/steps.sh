# shellcheck shell=bash disable=SC2154
# The steps of scripts/test-android, which sets the variables.
#
# A function that runs a program passes these on, if a caller has set them: $folder, which has the plugin; $bionic_keeps,
# from `judged`; and $page_size. Two steps leave a value for later ones: $model_in_package and $checksum.

# Only these crates have code that is for Android alone.
lint() {
    cargo clippy "${options[@]}" -p ebb-sys -p ebb-capsule -p ebb-host -- -D warnings
}

# Each has a name that a package can hold, suits 16 KiB pages, and has no thread-local that libc would allocate.
check_libraries() {
    local file soname
    for file in libebb.so libebb_drop_in.so libebb_jni.so; do
        readelf --segments --wide "$built/$file" | awk '$1 == "LOAD" && $NF != "0x4000" { exit 1 }' || return
    done
    for soname in libebb.so:libebb.so libebb_drop_in.so:libonnxruntime.so; do
        file=$built/${soname%:*}
        [[ $(readelf --dynamic "$file") == *"soname: [${soname#*:}]"* ]] &&
            [[ $(readelf --segments --symbols --wide "$file" | grep -cE 'emutls_v| TLS ') == 0 ]] || return
    done
}

check_aar() {
    local work=$stage.aar fakes entry
    rm -rf "$work"
    mapfile -t fakes < <(find tests/android/java/fakes -name '*.java')
    install -D -t "$work/libraries/$abi" "$built"/libebb{,_jni,_drop_in}.so &&
        javac -d "$work/fakes" "${fakes[@]}" &&
        scripts/aar --output "$work/ebb.aar" --android-jar "$work/fakes" \
            --runtime "$EBB_FIXTURES/android/runtime/onnxruntime.aar" "$work/libraries" >/dev/null &&
        unzip -q "$work/ebb.aar" -d "$work/unpacked" || return
    for entry in AndroidManifest.xml proguard.txt META-INF/{ThirdPartyNotices.txt,com/android/build/gradle/aar-metadata.properties}; do
        [[ -s $work/unpacked/$entry ]] || return
    done
    [[ $(cd "$work/unpacked/jni" && echo */*) == "$abi/libebb.so $abi/libebb_jni.so $abi/libonnxruntime.so" ]] &&
        [[ $(unzip -Z1 "$work/unpacked/classes.jar" | grep -cE '^(ebb/Assets.class|android/.*|ai/.*)$') == 1 ]] || return
    # The library has each native method, and no other.
    diff <(javap -private -classpath "$work/unpacked/classes.jar" ebb.Native | sed -n 's/.* native .* \(\w*\)(.*/\1/p' | sort) \
        <(readelf --dyn-syms --wide "$built/libebb_jni.so" | sed -n 's/.* Java_ebb_Native_//p' | sort) || return
    # One that was built for another processor is refused.
    mv "$work/libraries/$abi" "$work/libraries/$([[ $abi == x86_64 ]] && echo arm64-v8a || echo x86_64)"
    [[ $(scripts/aar --android-jar "$work/fakes" "$work/libraries" 2>&1) == *"is not built for Android on"* ]]
}

# Puts all that the programs need in one folder.
fill_stage() {
    local runtime=$EBB_FIXTURES/android/runtime
    rm -rf "$stage"
    mkdir -p "$stage"/{bin,models,plugin,plain,drop-in}
    cp -r "$rig/empty-libandroid" "$stage/empty"
    cp host/cli/assets/iris.onnx "$stage"
    cp "$EBB_FIXTURES/models/minilm_q.onnx" "$stage/models"
    cp "$built/ebb-android-host" "$stage/bin"
    cp "$built/libebb.so" "$stage/plugin"
    cp "$runtime/jni/$abi/libonnxruntime.so" "$stage/plain"
    cp "$built/libebb_drop_in.so" "$stage/drop-in/libonnxruntime.so"
    ln "$stage/plain/libonnxruntime.so" "$stage/plugin"
    ln "$stage/plain/libonnxruntime.so" "$stage/drop-in/libonnxruntime_real.so"
    ORT_DISABLE_TELEMETRY=1 "$EBB_FIXTURES/venv/bin/python" -B tests/generate/drop_in.py "$stage/models"

    # The harness's thread-locals would take blocks of libc's after the baseline, and only one thread uses them here.
    local compile=("$cc" -O1 -Wall -Wextra -Werror -z max-page-size=16384 -D_Thread_local= -Iffi/include -Itests/harness -isystem "$runtime/headers")
    local shared=(tests/harness/{checks,main,plugin}.c tests/android/{baseline,shared}.c -lm)
    "${compile[@]}" "${shared[@]}" tests/android/plugin.c -o "$stage/bin/plugin"
    "${compile[@]}" "${shared[@]}" tests/android/client.c -lunwind -o "$stage/bin/client"
    "${compile[@]}" "${shared[@]}" tests/android/tagged.c -rdynamic -o "$stage/bin/tagged"
    "${compile[@]}" "${shared[@]}" tests/android/app.c -rdynamic -o "$stage/bin/app"
    "${compile[@]}" tests/android/linked.c "$stage/plain/libonnxruntime.so" -Wl,--allow-shlib-undefined -o "$stage/bin/linked"
    "${compile[@]}" tests/android/libc_user.c -o "$stage/bin/libc_user"

    # Two have their relocations packed, in each way that the NDK can.
    compile+=(-shared -fPIC)
    "${compile[@]}" tests/android/printer.c -llog -Wl,--pack-dyn-relocs=android+relr,--use-android-relr-tags -o "$stage/libprinter.so"
    "${compile[@]}" tests/android/libc_user.c -Wl,--pack-dyn-relocs=android -o "$stage/liblibc_user.so"
    "${compile[@]}" tests/android/freer.c -o "$stage/libfreer.so"
    "${compile[@]}" tests/android/aborter.c -o "$stage/libaborter.so"

    model_in_package=$(python3 tests/android/package.py "$stage" "$abi" "$stage"/{plugin/libebb.so,{drop-in,plain}/libonnxruntime.so} \
        "$stage/models/minilm_q.onnx" "$stage/libfreer.so")
}

# run LIBRARY_FOLDER [NAME=VALUE]... PROGRAM ARGUMENT...: no variable names the runtime, which has to be found.
# An empty libandroid stands in for the system's, which would bring the whole framework.
run() {
    "run_on_$place" "$home/$1:$home/empty" "EBB_FIXTURES=$home" "EBB_IRIS=$home/iris.onnx" "BIONIC_KEEPS=${bionic_keeps:-}" "${@:2}"
}

# plugin_as PROGRAM SCENARIO ARGUMENT...: with the plugin in $folder.
plugin_as() {
    run "${folder:-plugin}" "EBB_PLUGIN=$home/${folder:-plugin}/libebb.so" "$home/bin/$1" "${@:2}"
}

plugin() {
    plugin_as plugin "$@"
}

# client FOLDER SCENARIO ARGUMENT...
client() {
    local quiet=()
    [[ $1 != plain ]] || quiet=(ORT_DISABLE_TELEMETRY=1)
    run "$1" "${quiet[@]}" "CLIENT_LIBRARY=$home/$1/libonnxruntime.so" "$home/bin/client" "${@:2}"
}

# prints TEXT COMMAND...: it succeeds, and prints just that.
prints() {
    local output
    output=$("${@:2}") && diff <(echo "$1") <(echo "$output")
}

# judged THREADS COMMAND...: its scenario may leave what Bionic alone does after that many threads, and no more.
judged() {
    local bionic_keeps
    bionic_keeps=$(plugin bionic_alone "$home/empty/libandroid.so" "$1") && "${@:2}"
}

quantized_for_clients() {
    checksum=$(client plain quantized) && prints "$checksum" client drop-in quantized
}

quantized() {
    judged 1 plugin quantized_with_a_worker_and_a_limit "$checksum"
}

from_a_package() {
    local folder="base.apk!/lib/$abi"
    judged 1 plugin from_a_package "$home/base.apk" "${model_in_package% *}" "${model_in_package#* }" "$checksum"
}

drop_in_from_a_package() {
    judged 1 client "drop-in.apk!/lib/$abi" cycles 1
}

linked_client() {
    prints 1.29.0 run drop-in "$home/bin/linked"
}

an_operator_throws() {
    local of_plain
    of_plain=$(client plain an_operator_throws "$home/models/custom.onnx") &&
        prints "$of_plain" client drop-in an_operator_throws "$home/models/custom.onnx"
}

refusals() {
    judged 0 plugin refusals "$home/bad.apk!/compressed.so" "is compressed" "$home/bad.apk!/unaligned.so" zipalign \
        "$home/bad.apk!/truncated.so" truncated "$home/bad.apk!/missing.so" "no such entry" \
        "$home/cut.apk!/truncated.so" "is damaged" "$home/drop-in.apk!/lib/$abi/libonnxruntime.so" "is Ebb's drop-in"
}

nothing_is_printed() {
    local output
    output=$(judged 1 plugin all_output_goes_to_the_callback "$home/libprinter.so" 2>&1) && ! grep -vE 'libc heap|^WARNING: linker' <<<"$output" && return
    echo "$output" >&2
    return 1
}

replacements_agree() {
    local of_libc
    of_libc=$(run plain "$home/bin/libc_user") && prints "$of_libc" plugin output_of_a_library "$home/liblibc_user.so"
}

from_a_snapshot() {
    prints made plugin from_a_snapshot "$home/cache" && prints found judged 2 plugin from_a_snapshot "$home/cache"
}

an_abort_is_explained() {
    [[ $(plugin_as app an_abort "$home/libaborter.so") == *"called abort"*"Assertion \`!options' failed." ]]
}

two_runtimes_in_a_package() {
    plugin a_shared_engine_knows_its_runtime "$home/base.apk!/lib/"{"$abi",armeabi-v7a}/libonnxruntime.so
}

rust_host() {
    run plugin "$home/bin/ebb-android-host"
}

large_pages() {
    local page_size=16384
    prints $page_size plugin page_size && from_a_package
}
