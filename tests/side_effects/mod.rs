//! The plugin makes no socket, process or file, and changes no setting of the process.

pub mod locale;

use std::fs;

use ebb_tests::{Build, Need, Run, command, scratch};

use crate::harness::{Case, case, source};

pub const CASES: &[Case] = &[
    case!(no_socket_child_or_file_and_no_setting_changed).needs(&[Need::Namespaces, Need::Strace]),
    case!(the_trace_sees_a_socket_a_file_and_a_child).needs(&[Need::Namespaces, Need::Strace]),
];

/// Runs a scenario with no network and a bare environment, because CI's variables would switch the
/// runtime's telemetry off. Returns the system calls that make a socket, a process or a file.
fn side_effects(args: &[&str]) -> Vec<String> {
    let folder = scratch(&format!("side_effects/{}", args.join("-")));
    let home = folder.join("home");
    let trace = folder.join("trace");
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
    traced.arg(Build::host(source("side_effects/side_effects.c")).compile()).args(args).succeeds();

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
        "open" | "openat" => !call.contains("O_RDONLY") || call.contains("O_CREAT"),
        "access" | "faccessat" | "faccessat2" | "getcwd" | "readlink" | "readlinkat" => false,
        "stat" | "lstat" | "newfstatat" | "statx" | "statfs" => false,
        "exit" | "exit_group" | "wait4" => false,
        _ => true,
    }
}

fn no_socket_child_or_file_and_no_setting_changed() {
    for host in ["default", "audio"] {
        assert_eq!(side_effects(&["leaves_settings_alone", host]), [""; 0]);
    }
}

fn the_trace_sees_a_socket_a_file_and_a_child() {
    let seen = side_effects(&["noisy"]);
    assert_eq!(seen.len(), 3, "{seen:#?}");
}
