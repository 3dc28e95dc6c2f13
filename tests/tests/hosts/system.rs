//! What the plugin asks of the system, and what it does when the system refuses.

use std::fs;

use ebb_tests::{Build, Run, command, scratch};

use crate::{case, source};

/// Runs a case of `quiet.c` with no network and a bare environment, because CI's variables would switch the
/// runtime's telemetry off. Returns the system calls that make a socket, a process or a file.
fn side_effects(args: &[&str]) -> Vec<String> {
    let folder = scratch(&format!("quiet-{}", args.join("-")));
    let (home, trace) = (folder.join("home"), folder.join("trace"));
    fs::create_dir(&home).unwrap();

    let mut traced = command("unshare");
    let ours: Vec<_> = traced
        .get_envs()
        .filter(|(name, _)| name.to_string_lossy().starts_with("EBB_"))
        .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
        .collect();
    traced.env_clear().envs(ours).env("HOME", &home).env("TMPDIR", &home).current_dir(&home);
    traced.args(["--map-root-user", "--net", "strace", "--follow-forks", "--seccomp-bpf", "--quiet=all"]);
    traced.args(["--trace=%network,%process,%file,memfd_create", "--signal=none", "--output"]).arg(&trace);
    traced.arg(Build::host(source("quiet.c")).compile()).args(args).succeeds();

    let trace = fs::read_to_string(trace).unwrap();
    // The first line starts the host itself.
    trace.lines().skip(1).filter(|line| has_side_effect(line)).map(String::from).collect()
}

/// Any call that is not known to be harmless counts.
fn has_side_effect(line: &str) -> bool {
    let call = line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ');
    match call.split('(').next().unwrap() {
        name if name.starts_with("<... ") => false,
        "clone" | "clone3" => !call.contains("CLONE_THREAD"),
        // This names a thread.
        "openat" if call.contains("\"/proc/self/task/") && call.contains("/comm\"") => false,
        "open" | "openat" => !call.contains("O_RDONLY") || call.contains("O_CREAT"),
        "access" | "faccessat" | "faccessat2" | "getcwd" | "readlink" | "readlinkat" => false,
        "stat" | "lstat" | "newfstatat" | "statx" | "statfs" => false,
        "exit" | "exit_group" | "wait4" => false,
        _ => true,
    }
}

#[test]
fn no_socket_child_or_file_and_no_setting_changed() {
    for host in ["default", "audio"] {
        assert_eq!(side_effects(&["leaves_settings_alone", host]), [""; 0]);
    }
}

#[test]
fn the_trace_sees_a_socket_a_file_and_a_child() {
    let seen = side_effects(&["noisy"]);
    assert_eq!(seen.len(), 3, "{seen:#?}");
}

#[test]
fn workers_are_named_and_block_only_asynchronous_signals() {
    case("quiet", "workers_block_only_asynchronous_signals").succeeds();
}

#[track_caller]
fn fails_in_turn(function: &str) {
    command(Build::host(source("faults.c")).flag("-rdynamic").compile())
        .args(["in_turn", function])
        .succeeds();
}

#[test]
fn each_mmap_fails_in_turn() {
    fails_in_turn("mmap");
}

#[test]
fn each_open_fails_in_turn() {
    fails_in_turn("open");
}

#[test]
fn each_pthread_create_fails_in_turn() {
    fails_in_turn("pthread_create");
}
