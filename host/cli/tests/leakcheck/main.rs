//! `ebb leakcheck`, as its users run it.

mod libraries;
mod models;

use std::process::Command;

use ebb_tests::{Run, command};
use serde_json::Value;

fn leakcheck() -> Command {
    let mut ebb = command(env!("CARGO_BIN_EXE_ebb"));
    ebb.arg("leakcheck");
    ebb
}

/// The JSON report, after checking that the exit status agrees with it.
#[track_caller]
fn report(command: &mut Command) -> Value {
    let finished = command.arg("--json").finishes();
    let report: Value = serde_json::from_str(&finished.stdout).unwrap_or_else(|_| panic!("{finished:?}"));
    assert_eq!(finished.status.code(), Some(i32::from(report["passed"] != true)), "{finished:?}");
    report
}

/// One field of each element of a list.
#[track_caller]
fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|element| element[field].as_str().unwrap()).collect()
}

#[track_caller]
fn assert_refused(command: &mut Command, status: i32, words: &str) {
    let finished = command.finishes();
    assert_eq!(finished.status.code(), Some(status), "{finished:?}");
    assert!(finished.stderr.contains(words), "{finished:?}");
}
