//! Whatever a client leaves, unloading gives it back, and `exit` is clean.

use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use ebb_tests::{
    Build, Finished, Need, RUNTIME_VERSIONS, Run, command, drop_in, runtime, runtime_version, scratch,
};

use super::{Client, HEADERS, Library, as_on_plain};
use crate::harness::{Case, case, exhaustive, show, source};

pub const CASES: &[Case] = &[
    case!(a_client_that_leaks_its_env_leaves_nothing_in_1000_cycles).needs(HEADERS),
    case!(a_linked_plugin_leaves_nothing).needs(HEADERS),
    case!(plain_fails_the_same_measurements).needs(HEADERS),
    case!(a_client_may_leak_everything).needs(HEADERS),
    case!(memory_comes_back_without_unloading).needs(HEADERS),
    case!(exit_is_clean).needs(HEADERS),
    case!(exit_is_clean_after_a_start_before_main).needs(HEADERS),
    case!(two_threads_can_start_it_at_once).needs(HEADERS),
    case!(a_forked_child_goes_on).needs(HEADERS),
    case!(it_sends_no_telemetry).needs(&[Need::Conda, Need::Strace]),
];

/// Whether the process was at its baseline after the first cycle, and after the last.
const BOTH: &str = "11";
const NEITHER: &str = "00";

fn cycles(library: Library, count: &str) -> String {
    let finished = Client::new(library, "unloading.cpp", "cycles").with(|host| host.arg(count)).succeeds();
    show(&finished.stderr);
    finished.stdout
}

fn linked_plugin() -> PathBuf {
    // With default visibility, the header's statics would keep the plugin itself from ever being unloaded.
    Build::library(source("drop_in/linked.cpp")).flag("-fvisibility=hidden").flag(runtime()).compile()
}

/// A folder for `LD_LIBRARY_PATH`, in which `library` has the runtime's name.
fn folder_with(library: &Path, name: &str) -> PathBuf {
    let folder = scratch(&format!("drop_in/{name}"));
    symlink(library, folder.join("libonnxruntime.so.1")).unwrap();
    folder
}

fn cycles_of_linked_plugin(library: &Path, count: &str) -> Finished {
    let mut host = command(Build::host(source("drop_in/linked_host.cpp")).compile());
    host.env("LD_LIBRARY_PATH", folder_with(library, &format!("linked-{count}")));
    let finished = host.arg("cycles").arg(linked_plugin()).arg(count).finishes();
    show(&finished.stderr);
    finished
}

fn a_client_that_leaks_its_env_leaves_nothing_in_1000_cycles() {
    assert_eq!(cycles(Library::DropIn, "1000"), BOTH);
}

fn a_linked_plugin_leaves_nothing() {
    let finished = cycles_of_linked_plugin(&drop_in(), if exhaustive() { "1000" } else { "100" });
    assert!(finished.status.success() && finished.stdout == BOTH, "{finished:?}");
}

fn plain_fails_the_same_measurements() {
    assert_eq!(cycles(Library::Plain, "2"), NEITHER);
    // If the runtime does get unloaded, that is under the leaked session's worker, which may still be spinning.
    let linked = cycles_of_linked_plugin(&runtime(), "2");
    assert!(linked.stdout == NEITHER || linked.status.signal() == Some(libc::SIGSEGV), "{linked:?}");
}

fn a_client_may_leak_everything() {
    for runtime in RUNTIME_VERSIONS.map(runtime_version) {
        for scenario in ["leaks_everything", "nothing_is_logged_while_unloading"] {
            Client::on(&runtime, Library::DropIn, "unloading.cpp", scenario).succeeds();
        }
    }
}

fn memory_comes_back_without_unloading() {
    for scenario in ["releasing_a_model_returns_its_memory", "a_run_can_ask_for_its_memory_back"] {
        show(&Client::new(Library::DropIn, "unloading.cpp", scenario).succeeds().stdout);
    }
}

fn exit_is_clean() {
    let exit = |scenario| Client::new(Library::DropIn, "unloading.cpp", scenario).succeeds().stdout;
    for _ in 0..5 {
        assert_eq!(exit("exits_with_statics_and_runs_under_way"), "ran at exit\n");
    }
    assert_eq!(exit("unloads_in_an_exit_handler"), "unloaded\n");
}

fn exit_is_clean_after_a_start_before_main() {
    let mut host = command(Build::host(source("drop_in/linked_host.cpp")).compile());
    host.env("LD_LIBRARY_PATH", folder_with(&drop_in(), "before-main")).env("LD_PRELOAD", linked_plugin());
    assert_eq!(host.env("CLIENT_KEEPS_RUNNING", "1").arg("exits_while_running").succeeds(), "still running");
}

fn two_threads_can_start_it_at_once() {
    let library = Build::library(source("drop_in/constructor.c")).compile();
    let client =
        Client::new(Library::DropIn, "unloading.cpp", "starts_beside_a_constructor_that_starts_it_too");
    client.with(|host| host.arg(library)).succeeds();
}

fn a_forked_child_goes_on() {
    as_on_plain(|library| Client::new(library, "unloading.cpp", "goes_on_in_a_forked_child"));
    Client::new(Library::DropIn, "unloading.cpp", "forks_right_after_a_load").succeeds();
}

fn it_sends_no_telemetry() {
    let client = Client::new(Library::DropIn, "unloading.cpp", "cycles");
    let mut traced = command("strace");
    traced
        .args(["-f", "-qq", "-e", "trace=%network,%process,mkdir,mkdirat,openat"])
        .arg(client.command.get_program());
    for (name, value) in client.command.get_envs() {
        match value {
            Some(value) => traced.env(name, value),
            None => traced.env_remove(name),
        };
    }
    let finished = traced.args(["cycles", "1"]).env("HOME", &client.folder).finishes();
    assert!(finished.status.success() && finished.stderr.contains("iris.onnx"), "{}", finished.stderr);
    for sign in ["socket(", "connect(", "mkdir", "O_CREAT"] {
        assert!(!finished.stderr.contains(sign), "{sign} in {}", finished.stderr);
    }
}
