//! The cases on snapshots that need other libraries, hosts or file systems.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ebb_tests::{Build, Need, Run, command, plugin, runtime, scratch};

use crate::harness::{Case, case, engine_host, generated, run_in_scratch, scenario, source};

pub const CASES: &[Case] = &[
    case!(an_upgrade_of_any_library_makes_a_new_one),
    case!(another_processor_has_its_own).needs(&[Need::Qemu]),
    case!(a_later_plugin_prunes_what_the_earlier_has_left),
    case!(an_operator_library_needs_a_load).needs(&[Need::Conda]),
    case!(a_host_with_a_sanitizer_goes_without).needs(&[Need::Asan]),
    case!(a_preloaded_allocator_restores_what_another_host_has_made).needs(&[Need::Jemalloc]),
    case!(a_copied_cache_serves_read_only_but_not_where_code_is_forbidden).needs(&[Need::Namespaces]),
];

const HOST: &str = "snapshots/one_start.c";

fn start_in(folder: &Path) -> Command {
    let mut host = scenario(HOST, "one_start");
    host.arg("cache").current_dir(folder);
    host
}

#[track_caller]
fn assert_makes(host: &mut Command, reason: &str) {
    let log = host.succeeds();
    assert!(
        log.contains("a snapshot is needed") && log.contains(reason) && log.contains("snapshot: 1"),
        "{log}"
    );
}

#[track_caller]
fn assert_restores(host: &mut Command) {
    let log = host.succeeds();
    assert!(!log.contains("a snapshot is needed") && log.contains("snapshot: 1"), "{log}");
}

#[track_caller]
fn assert_goes_without(host: &mut Command, reason: &str) {
    let log = host.succeeds();
    assert!(log.contains(reason) && log.contains("snapshot: 0"), "{log}");
}

fn copy_into(folder: &Path, library: &Path) -> PathBuf {
    let copy = folder.join(library.file_name().unwrap());
    fs::copy(library, &copy).unwrap();
    copy
}

fn of_the_system(library: &str) -> PathBuf {
    command("gcc").arg(format!("-print-file-name={library}")).succeeds().trim().into()
}

/// Replaces a library with one of another build id, and of the same size and time.
fn upgrade(library: &Path) {
    /// A note's type, and its name.
    const BUILD_ID: &[u8] = b"\x03\0\0\0GNU\0";
    let modified = library.metadata().unwrap().modified().unwrap();
    let mut bytes = fs::read(library).unwrap();
    let note = bytes.windows(BUILD_ID.len()).position(|bytes| bytes == BUILD_ID).unwrap();
    bytes[note + BUILD_ID.len()] ^= 1;
    fs::remove_file(library).unwrap();
    fs::write(library, bytes).unwrap();
    fs::File::open(library).unwrap().set_modified(modified).unwrap();
}

fn snapshots_in(folder: &Path) -> usize {
    let names = fs::read_dir(folder.join("cache")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with("snapshot-")).count()
}

fn an_upgrade_of_any_library_makes_a_new_one() {
    let folder = scratch("snapshots/upgrade");
    let [plugin, runtime] = [plugin(), runtime()].map(|library| copy_into(&folder, &library));
    let [cxx, unwinder, libc, libm] = ["libstdc++.so.6", "libgcc_s.so.1", "libc.so.6", "libm.so.6"]
        .map(|name| copy_into(&folder, &of_the_system(name)));
    let mut host = start_in(&folder);
    host.env("EBB_PLUGIN", &plugin).env("EBB_RUNTIME", &runtime).env("LD_LIBRARY_PATH", &folder);
    assert_makes(&mut host, "there is none");
    for (library, reason) in [
        (plugin, "another build of Ebb"),
        (runtime, "libonnxruntime"),
        (cxx, "libstdc++"),
        (unwinder, "libgcc_s"),
        (libc, "the C library"),
        (libm, "the C library"),
    ] {
        assert_restores(&mut host);
        upgrade(&library);
        assert_makes(&mut host, reason);
        assert_eq!(snapshots_in(&folder), 1);
    }
}

/// The runtime has chosen its kernels for AVX by the time that it is saved, and the emulated processor has none.
fn another_processor_has_its_own() {
    let folder = scratch("snapshots/processor");
    assert_makes(&mut start_in(&folder), "");
    let mut emulated = command("qemu-x86_64");
    emulated.args(["-cpu", "Nehalem"]).arg(Build::host(source(HOST)).compile());
    assert_makes(emulated.args(["one_start", "cache"]).current_dir(&folder), "there is none");
    assert_restores(&mut emulated);
    assert_restores(&mut start_in(&folder));
    assert_eq!(snapshots_in(&folder), 2);
}

fn a_later_plugin_prunes_what_the_earlier_has_left() {
    let folder = scratch("snapshots/pruned");
    let copy = copy_into(&folder, &plugin());
    let other_runtime = ebb_tests::runtime_version("1.22.1");
    upgrade(&copy);
    assert_makes(start_in(&folder).env("EBB_PLUGIN", &copy).env("EBB_RUNTIME", other_runtime), "");
    // While the other plugin is installed, its snapshot may still be wanted.
    assert_makes(&mut start_in(&folder), "");
    assert_eq!(snapshots_in(&folder), 2);
    fs::remove_file(copy).unwrap();
    assert_makes(start_in(&folder).env("EBB_RUNTIME", ebb_tests::runtime_version("1.20.1")), "");
    assert_eq!(snapshots_in(&folder), 2);
    assert_restores(&mut start_in(&folder));
}

fn an_operator_library_needs_a_load() {
    let mut host = command(engine_host("snapshots/fallbacks.cpp"));
    host.arg("with_an_operator_library").arg(Build::library(source("custom_operators/triple.c")).compile());
    run_in_scratch(
        host.env("EBB_GENERATED", generated("small")),
        "snapshots/library",
        Duration::from_secs(180),
    );
}

fn a_host_with_a_sanitizer_goes_without() {
    let folder = scratch("snapshots/sanitizer");
    assert_makes(&mut start_in(&folder), "");
    let mut host = command(Build::host(source(HOST)).flag("-fsanitize=address").compile());
    assert_goes_without(host.args(["one_start", "cache"]).current_dir(&folder), "has a sanitizer");
}

fn a_preloaded_allocator_restores_what_another_host_has_made() {
    let folder = scratch("snapshots/preloaded");
    assert_makes(&mut start_in(&folder), "");
    assert_restores(start_in(&folder).env("LD_PRELOAD", "libjemalloc.so.2"));
}

fn a_copied_cache_serves_read_only_but_not_where_code_is_forbidden() {
    const SCRIPT: &str = r#"
        mkdir -p copy
        mount -t tmpfs -o mode=755 none copy
        cp -r cache/. copy
        mount -o "remount,$1" copy
        "$0" one_start copy
    "#;
    let folder = scratch("snapshots/copied");
    assert_makes(&mut start_in(&folder), "");
    let in_copy = |flag: &str| {
        let mut shell = command("unshare");
        shell.args(["--map-root-user", "--mount", "sh", "-ec", SCRIPT]);
        shell.arg(Build::host(source(HOST)).compile()).arg(flag).current_dir(&folder);
        shell
    };
    assert_restores(&mut in_copy("ro"));
    assert_goes_without(&mut in_copy("noexec"), "does not let code be mapped");
}
