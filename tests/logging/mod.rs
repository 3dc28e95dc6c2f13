//! What the runtime prints becomes log events, and its reason for ending the process reaches the user.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use ebb_tests::{Build, Finished, Run, runtime_version};

use crate::harness::{Case, case, generated, scenario, source};

pub const CASES: &[Case] = &[
    case!(every_way_of_printing_gives_whole_lines),
    case!(the_callback_hears_the_queue_and_then_the_reason),
    case!(the_reason_is_an_error_whatever_the_level),
    case!(without_a_callback_the_reason_is_on_stderr),
    case!(other_threads_write_to_stderr_and_not_to_the_callback),
    case!(the_reason_is_not_lost_when_several_threads_throw_at_once),
    case!(a_callback_that_blocks_does_not_keep_the_process_alive),
    case!(the_real_runtime_is_heard_as_it_terminates),
];

const HOST: &str = "logging/last_words.c";
/// The ways of aborting on the calling thread, and what is said of each.
const ABORTS: [(&str, &str); 4] = [
    ("throw", "an instance of 'std::runtime_error' what():  the reason"),
    ("noexcept", "terminate called"),
    ("assert", "Assertion `!\"the reason\"' failed."),
    ("raise", "the reason"),
];

fn acting(act: &str, callback: &str) -> Command {
    let library = Build::library(source("logging/talking_runtime.cpp")).compile();
    let mut host = scenario(HOST, "start");
    host.arg(callback).env("EBB_RUNTIME", library).env("EBB_TEST_ACT", act);
    host
}

#[track_caller]
fn aborts(host: &mut Command) -> Finished {
    let finished = host.finishes_within(Duration::from_secs(120));
    assert_eq!(finished.status.signal(), Some(libc::SIGABRT), "{host:?}: {finished:?}");
    finished
}

#[track_caller]
fn assert_last_words(output: &str, prefix: &str, reason: &str) {
    let last = output.lines().last().unwrap_or_default();
    assert!(last.starts_with(&format!("{prefix}fatal: ")) && last.contains(reason), "{output}");
    assert_eq!(output.matches(reason).count(), 1, "{output}");
}

fn every_way_of_printing_gives_whole_lines() {
    let lines = [
        "printf 1 two 3.0",
        "cout 4",
        "in pieces",
        "dprintf 5",
        "writev",
        "perror: No such file or directory",
        "syslog 6",
        // The line before it names one place twice, which makes it detail.
        "Schema error: Trying to register schema with name Abs from file a.cc line 1, \
         but it is already registered from file a.cc line 2",
        "unfinished",
    ];
    let heard = acting("print", "prints").finishes();
    assert_eq!(heard.stdout, lines.map(|line| format!("2 onnxruntime: {line}\n")).concat(), "{heard:?}");
    let unheard = acting("print", "none").finishes();
    assert!(heard.status.success() && unheard.status.success(), "{heard:?} {unheard:?}");
    assert_eq!([heard.stderr, unheard.stdout, unheard.stderr], [""; 3]);
}

fn the_callback_hears_the_queue_and_then_the_reason() {
    for (act, reason) in ABORTS {
        let Finished { stdout, stderr, .. } = aborts(&mut acting(act, "prints"));
        assert!(stdout.starts_with("2 onnxruntime: queued 0\n"), "{stdout}");
        assert_eq!(stdout.matches("queued").count(), 20, "{stdout}");
        assert_last_words(&stdout, "1 onnxruntime: ", reason);
        assert_eq!(stderr, "");
    }
    let exited = acting("exit", "prints").finishes();
    assert_eq!(exited.status.code(), Some(3));
    assert_last_words(&exited.stdout, "1 onnxruntime: ", "called exit(3)");
}

fn the_reason_is_an_error_whatever_the_level() {
    let stdout = aborts(&mut acting("constructor", "errors")).stdout;
    assert_eq!(stdout.lines().count(), 1, "{stdout}");
    assert_last_words(&stdout, "1 onnxruntime: ", "the reason");
}

fn without_a_callback_the_reason_is_on_stderr() {
    for (act, reason) in ABORTS {
        assert_last_words(&aborts(&mut acting(act, "none")).stderr, "ebb: ", reason);
    }
}

fn other_threads_write_to_stderr_and_not_to_the_callback() {
    for act in ["worker", "foreign"] {
        let Finished { stdout, stderr, .. } = aborts(&mut acting(act, "prints"));
        assert!(stderr.starts_with("ebb: queued 0\n"), "{stderr}");
        assert_last_words(&stderr, "ebb: ", "the reason");
        assert_eq!(stdout, "");
    }
}

fn the_reason_is_not_lost_when_several_threads_throw_at_once() {
    let stderr = aborts(&mut acting("workers", "none")).stderr;
    assert!(stderr.starts_with("ebb: fatal: ") && stderr.contains("the reason"), "{stderr}");
}

fn a_callback_that_blocks_does_not_keep_the_process_alive() {
    assert_last_words(&aborts(&mut acting("throw", "blocks")).stderr, "ebb: ", "the reason");
}

fn the_real_runtime_is_heard_as_it_terminates() {
    let run = |callback| {
        let mut host = scenario(HOST, "run_no_steps");
        host.arg(callback).arg(generated("c_library").join("gru.onnx"));
        aborts(host.env("EBB_RUNTIME", runtime_version("1.32.0")))
    };
    assert_last_words(&run("prints").stdout, "1 onnxruntime: ", "terminate called");
    assert_last_words(&run("none").stderr, "ebb: ", "terminate called");
}
