//! Generated suites of models, loaded in each way, against the answers of ONNX Runtime's Python package.

use std::path::Path;
use std::time::Duration;

use ebb_tests::{Run, command, scratch};

use crate::{exhaustive, generated, host};

/// Every source with every mode. Bytes are always copied.
const WAYS: [[&str; 2]; 8] = [
    ["file", "copy"],
    ["file", "map"],
    ["file", "prepared"],
    ["fd", "copy"],
    ["fd", "map"],
    ["fd", "prepared"],
    ["bytes", "copy"],
    ["bytes", "prepared"],
];

/// Runs a suite in a fresh process that must end at its baseline. Returns how many cases ran, and how many of
/// those came from the cache.
fn run(test: &str, suite: &Path, way: [&str; 2], more: &[&str]) -> (usize, usize) {
    let name = suite.file_name().unwrap().to_string_lossy();
    let folder = scratch(&format!("models/{name}-{}", way.join("-")));
    let mut command = command(host("suites"));
    command.current_dir(&folder).arg(test).arg(suite).args(way).args(more);
    let finished = command.finishes_within(Duration::from_secs(600));
    assert!(finished.status.success(), "{command:?}\n{}\n{}", finished.status, finished.stderr);
    std::fs::remove_dir_all(folder).unwrap();
    print!("{name} {way:?} {more:?}: {}", finished.stdout);
    let mut numbers = finished.stdout.split_whitespace().filter_map(|word| word.parse().ok());
    (numbers.next().unwrap(), numbers.next().unwrap())
}

#[test]
fn onnx_operator_cases() {
    let folder = generated("operators");
    let (plain, _) = run("run_suite", &folder.join("fed"), WAYS[0], &[]);
    let (with_locale, _) = run("run_suite_with_locale", &folder.join("locale"), WAYS[0], &[]);
    // Some kernels are missing on some processors.
    assert!(plain + with_locale >= 1690, "only {plain} + {with_locale} cases");
}

/// The sample is a third of the cases for each way of loading, and fewer where each one waits for the disk.
#[test]
fn onnx_operator_cases_with_inputs_as_weights() {
    let suite = generated("operators").join("embedded");
    for (index, way) in WAYS.into_iter().enumerate() {
        let sample = if way[1] == "prepared" { 24 } else { 3 };
        let stride = if exhaustive() { 1 } else { sample };
        let (cases, prepared) =
            run("run_suite", &suite, way, &["0", &stride.to_string(), &(index % stride).to_string()]);
        assert!(cases >= 1680 / stride);
        assert_eq!(prepared > cases * 9 / 10, way[1] == "prepared");
    }
}

#[test]
fn every_type_and_kind_of_value() {
    for way in [WAYS[0], WAYS[2]] {
        assert!(run("run_suite", &generated("kinds"), way, &[]).0 > 200);
    }
}

#[test]
fn every_way_to_store_weights() {
    for way in WAYS {
        for threshold in ["0", "default"] {
            assert!(run("run_suite", &generated("storage"), way, &[threshold]).0 > 30);
        }
    }
}

#[test]
fn external_data_in_the_hugging_face_cache() {
    for &way in &WAYS[..3] {
        assert_eq!(run("run_suite", &generated("storage").join("hub"), way, &[]).0, 1);
    }
}

#[test]
fn real_models() {
    let sample = [WAYS[0], WAYS[2], WAYS[4], WAYS[6]];
    for &way in if exhaustive() { &WAYS[..] } else { &sample[..] } {
        let prepared = if way[1] == "prepared" { 6 } else { 0 };
        assert_eq!(run("run_suite", &generated("real"), way, &[]), (6, prepared));
    }
}
