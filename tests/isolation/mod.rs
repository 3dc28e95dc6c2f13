//! What only isolated engines do. The cases of this folder run in that mode alone.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ebb_tests::{Build, Need, Run, command, set_isolated};

use crate::harness::{
    Case, case, engine_host, exhaustive, generated, run_in_scratch, scenario, show, source,
};

const HEADERS: &[Need] = &[Need::Conda];

pub const CASES: &[Case] = &[
    case!(last_words_are_in_the_error),
    case!(a_model_that_crashes_its_second_load_is_not_tried_again),
    case!(damaged_models_on_the_oldest_runtime),
    case!(damaged_models_on_the_newest_runtime),
    case!(a_helper_that_runs_wild_does_no_harm),
    case!(a_provider_in_process_is_refused_by_the_options_name),
    case!(a_plugin_library_brings_a_provider).needs(HEADERS),
    case!(state_that_is_fed_back_stays_on_the_device).needs(HEADERS),
];

fn host(file: &str, scenario: &str) -> Command {
    let mut host = command(engine_host(&format!("isolation/{file}")));
    host.arg(scenario).env("EBB_GENERATED", generated("small"));
    host
}

#[track_caller]
fn run(host: &mut Command, folder: &str) {
    show(&run_in_scratch(
        host,
        &format!("isolation/{folder}"),
        Duration::from_secs(if exhaustive() { 3600 } else { 300 }),
    ));
}

fn library(file: &str) -> PathBuf {
    Build::library(source(&format!("isolation/{file}"))).compile()
}

fn last_words_are_in_the_error() {
    let library = Build::library(source("logging/talking_runtime.cpp")).compile();
    for (act, ending) in [
        ("throw", "(SIGABRT)"),
        ("assert", "(SIGABRT)"),
        ("raise", "(SIGABRT)"),
        ("constructor", "(SIGABRT)"),
        ("worker", "(SIGABRT)"),
        ("workers", "(SIGABRT)"),
        ("exit", "exited with status 3"),
    ] {
        let mut host = scenario("logging/last_words.c", "survive");
        let finished = host.arg("none").env("EBB_RUNTIME", &library).env("EBB_TEST_ACT", act).finishes();
        let words = finished.stdout.split_once("its last words: ");
        assert!(
            words.is_some_and(|(how, why)| how.contains(ending) && why.contains("the reason")),
            "{act}: {finished:?}"
        );
        assert!(finished.status.success() && finished.stderr.is_empty(), "{act}: {finished:?}");
    }
}

fn a_model_that_crashes_its_second_load_is_not_tried_again() {
    run(host("crashes.cpp", "a_model_that_crashes_its_second_load").arg(library("vandal.c")), "second_load");
}

fn sweep_damaged_models(version: &str) {
    let count = if exhaustive() { "50000" } else { "5000" };
    let suite = generated("operators").join("embedded");
    run(host("damaged.cpp", "sweep").arg(suite).args([version, count]), &format!("damaged-{version}"));
}

fn damaged_models_on_the_oldest_runtime() {
    sweep_damaged_models("1.20.1");
}

fn damaged_models_on_the_newest_runtime() {
    sweep_damaged_models("1.32.0");
}

fn a_helper_that_runs_wild_does_no_harm() {
    run(host("corrupted.cpp", "vandalize").arg(library("vandal.c")), "vandalize");
}

fn a_provider_in_process_is_refused_by_the_options_name() {
    set_isolated(false);
    run(&mut host("providers.cpp", "in_process"), "in_process");
}

#[track_caller]
fn run_with_device(scenario: &str) {
    for version in ["1.28.0", "1.32.0"] {
        run(host("providers.cpp", scenario).arg(library("device.c")).arg(version), scenario);
    }
}

fn a_plugin_library_brings_a_provider() {
    run_with_device("plugin_library");
}

fn state_that_is_fed_back_stays_on_the_device() {
    run_with_device("state_on_a_device");
}
