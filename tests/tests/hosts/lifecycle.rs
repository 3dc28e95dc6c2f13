//! Threads, shutdowns, exits and forks at awkward moments.

use std::os::unix::fs::symlink;

use ebb_tests::{Build, Run, plugin, scratch};

use crate::{case, source};

#[test]
fn callers_outlive_the_plugin() {
    case("threads", "callers_outlive_plugin").succeeds();
}

#[test]
fn callers_exit_during_dlclose() {
    case("threads", "callers_exit_during_dlclose").arg("2000").succeeds();
}

#[test]
fn each_call_comes_from_another_thread() {
    case("threads", "each_call_on_another_thread").succeeds();
}

#[test]
fn five_thousand_short_lived_callers_keep_memory_flat() {
    case("threads", "short_lived_callers").succeeds();
}

#[test]
fn pthread_cancel_waits_for_the_call_to_end() {
    case("threads", "cancellation_waits_for_the_call").succeeds();
}

/// `docs/guarantees.md` states this size.
#[test]
fn caller_has_the_minimum_stack() {
    case("threads", "small_stack").args(["128", "piper", "kokoro"]).succeeds();
}

#[test]
fn shutdown_during_long_runs() {
    case("shutdown", "during_runs").args(["2", "512"]).succeeds();
}

#[test]
fn shutdown_during_short_runs() {
    case("shutdown", "during_runs").args(["50", "0"]).succeeds();
}

#[test]
fn shutdown_during_a_load() {
    case("shutdown", "during_a_load").succeeds();
}

#[test]
fn shutdown_twice_then_start_again() {
    case("shutdown", "twice_and_start_again").succeeds();
}

#[test]
fn dlclose_without_shutdown() {
    case("shutdown", "dlclose_first").succeeds();
}

#[test]
fn exit_without_shutdown() {
    for state in ["idle", "closed", "running"] {
        case("shutdown", "exit_first").arg(state).succeeds();
    }
}

#[test]
fn shutdown_from_an_exit_handler() {
    assert_eq!(case("shutdown", "exit_first").arg("handler").succeeds(), "shut down\n");
}

#[test]
fn shutdown_from_a_static_destructor() {
    // Built without libstdc++, which would itself stay loaded.
    let opens = Build::library(source("user.cpp")).compiler("gcc").flag("-fno-exceptions").with_support();
    let links = opens.clone().flag("-Wl,--no-as-needed").flag(plugin());
    let folder = scratch("static_destructor");
    symlink(plugin(), folder.join("libebb.so.1")).unwrap();
    for user in [opens.compile(), links.compile()] {
        for end in ["dlclose", "exit"] {
            let mut host = case("shutdown", "from_a_static_destructor");
            host.env("LD_LIBRARY_PATH", &folder);
            assert_eq!(host.arg(&user).arg(end).succeeds(), "shut down\n");
        }
    }
}

#[test]
fn log_callback_allocates() {
    case("logging", "allocating").succeeds();
}

#[test]
fn log_callback_calls_back_in() {
    case("logging", "reentrant").succeeds();
}

#[test]
fn worker_logs_a_system_error_in_a_host_with_a_locale() {
    case("logging", "worker_warning_in_a_locale").succeeds();
}

#[test]
fn fork_after_start() {
    case("fork", "after_start").succeeds();
}

#[test]
fn fork_during_runs() {
    for tokens in ["0", "64"] {
        case("fork", "during_runs").arg(tokens).succeeds();
    }
}

#[test]
fn fork_before_start_after_shutdown_and_after_unload() {
    case("fork", "with_no_engine").succeeds();
}
