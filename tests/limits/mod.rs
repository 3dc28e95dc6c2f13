//! Runs the scenarios of `greedy.cpp` on several runtimes, and with several numbers of threads.

use std::time::Duration;

use ebb_tests::{RUNTIME_VERSIONS, command};

use crate::harness::{Case, case, engine_host, exhaustive, generated, run_in_scratch, show};

pub const CASES: &[Case] = &[
    case!(greedy_models_are_stopped_near_their_limit),
    case!(greedy_models_survive_passing_their_limit_inside_a_parallel_loop),
    case!(greedy_models_survive_any_limit),
    case!(a_cancelled_load_stops_folding_constants),
];

#[track_caller]
fn run(scenario: &str) {
    let oldest = RUNTIME_VERSIONS[0];
    let newest = RUNTIME_VERSIONS[RUNTIME_VERSIONS.len() - 1];
    let every_pair =
        RUNTIME_VERSIONS.into_iter().flat_map(|version| [1, 2, 4].map(|threads| (version, threads)));
    let pairs = if exhaustive() { every_pair.collect() } else { vec![(oldest, 2), (newest, 1), (newest, 4)] };
    for (version, threads) in pairs {
        let mut host = command(engine_host("limits/greedy.cpp"));
        host.args([scenario, version, &threads.to_string()]).env("EBB_GENERATED", generated("greedy"));
        let output = run_in_scratch(&mut host, &format!("limits/{scenario}"), Duration::from_secs(900));
        show(&format!("runtime {version}, {threads} threads\n{output}"));
    }
}

fn greedy_models_are_stopped_near_their_limit() {
    run("are_stopped_near_their_limit");
}

fn greedy_models_survive_passing_their_limit_inside_a_parallel_loop() {
    run("survive_passing_their_limit_inside_a_parallel_loop");
}

fn greedy_models_survive_any_limit() {
    run("survive_any_limit");
}

fn a_cancelled_load_stops_folding_constants() {
    run("stop_folding_when_cancelled");
}
