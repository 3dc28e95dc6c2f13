//! Builds the libraries of custom operators that `custom_operators.cpp` loads.

use std::time::Duration;

use ebb_tests::{Build, Need, command};

use crate::harness::{Case, case, engine_host, generated, run_in_scratch, source};

pub const CASES: &[Case] = &[
    case!(an_operator_runs_fails_and_unloads).needs(&[Need::Conda]),
    case!(a_library_that_cannot_unload_keeps_its_runtime).needs(&[Need::Conda]),
    case!(a_library_that_cannot_unload_keeps_its_runtime_after_failing_to_register).needs(&[Need::Conda]),
    case!(the_same_library_unloads_without_unique_symbols).needs(&[Need::Conda]),
];

#[track_caller]
fn run(scenario: &str, library: Build) {
    let mut host = command(engine_host("custom_operators/custom_operators.cpp"));
    host.arg(scenario).arg(library.compile()).env("EBB_GENERATED", generated("small"));
    run_in_scratch(&mut host, &format!("custom_operators/{scenario}"), Duration::from_secs(180));
}

fn pinned() -> Build {
    Build::library(source("custom_operators/pinned.cpp")).flag("-O0")
}

fn an_operator_runs_fails_and_unloads() {
    run("triple", Build::library(source("custom_operators/triple.c")));
}

fn a_library_that_cannot_unload_keeps_its_runtime() {
    run("keeps_its_runtime", pinned());
}

fn a_library_that_cannot_unload_keeps_its_runtime_after_failing_to_register() {
    run("keeps_its_runtime_after_failing_to_register", pinned());
}

fn the_same_library_unloads_without_unique_symbols() {
    run("unloads", pinned().flag("-fno-gnu-unique"));
}
