//! Models that need 7 GB of disk, so that only `scripts/test-large` runs these cases.

use std::fs;
use std::time::Duration;

use ebb_tests::{Run, command, python, scratch};

use crate::harness::{Case, case, engine_host, run_in_scratch, show, source};

pub const CASES: &[Case] = &[case!(over_2_gib).ignored(), case!(ten_times_the_tensors).ignored()];

fn run(scenario: &str) {
    let models = scratch(&format!("large_models/{scenario}-models"));
    python().arg(source("generate/large.py")).arg(&models).arg(scenario).succeeds();
    let mut host = command(engine_host("large_models/large_models.cpp"));
    host.arg(scenario).env("EBB_GENERATED", &models);
    show(&run_in_scratch(&mut host, &format!("large_models/{scenario}"), Duration::from_secs(3600)));
    fs::remove_dir_all(models).unwrap();
}

fn over_2_gib() {
    run("over_2_gib");
}

fn ten_times_the_tensors() {
    run("ten_times_the_tensors");
}
