//! Generated suites of models, loaded in each way, give the very bits of ONNX Runtime's Python package.

use std::path::Path;
use std::time::Duration;

use ebb_tests::{Run, command, is_isolated, python, runtime_version, scratch};

use crate::harness::{
    Case, case, engine_host, exhaustive, generated, run_in_scratch, scenario, show, source,
};

pub const CASES: &[Case] = &[
    case!(outputs_equal_the_python_package),
    case!(onnx_operator_cases),
    case!(onnx_operator_cases_with_inputs_as_weights),
    case!(every_type_and_kind_of_value),
    case!(every_way_to_store_weights),
    case!(external_data_in_the_hugging_face_cache),
    case!(real_models),
    case!(restored_operator_cases),
    case!(restored_weights_of_every_storage),
    case!(restored_real_models),
];

/// Where a model is loaded from, and what is done with its weights.
#[derive(Clone, Copy)]
struct Way {
    source: &'static str,
    mode: &'static str,
}

const FILE_COPY: Way = Way { source: "file", mode: "copy" };
const FILE_MAP: Way = Way { source: "file", mode: "map" };
const FILE_PREPARED: Way = Way { source: "file", mode: "prepared" };
const FD_COPY: Way = Way { source: "fd", mode: "copy" };
const FD_MAP: Way = Way { source: "fd", mode: "map" };
const FD_PREPARED: Way = Way { source: "fd", mode: "prepared" };
const BYTES_COPY: Way = Way { source: "bytes", mode: "copy" };
const BYTES_PREPARED: Way = Way { source: "bytes", mode: "prepared" };

/// Every source with every mode. Bytes are always copied.
const WAYS: [Way; 8] =
    [FILE_COPY, FILE_MAP, FILE_PREPARED, FD_COPY, FD_MAP, FD_PREPARED, BYTES_COPY, BYTES_PREPARED];

impl Way {
    fn is_prepared(self) -> bool {
        self.mode == "prepared"
    }
}

#[derive(Debug, PartialEq)]
struct Counts {
    passed: usize,
    from_cache: usize,
}

/// Runs a suite in a fresh process that must end at its baseline. `suite.cpp` says what `more` can be.
fn run(scenario: &str, suite: &Path, way: Way, more: &[&str]) -> Counts {
    let name = format!("{}-{}-{}", suite.file_name().unwrap().display(), way.source, way.mode);
    let mut host = command(engine_host("outputs/suite.cpp"));
    host.arg(scenario).arg(suite).args([way.source, way.mode]).args(more);
    let output = run_in_scratch(&mut host, &format!("outputs/{name}"), Duration::from_secs(600));
    show(&format!("{name} {more:?}: {output}"));
    let mut numbers = output.split_whitespace().filter_map(|word| word.parse().ok());
    Counts { passed: numbers.next().unwrap(), from_cache: numbers.next().unwrap() }
}

fn outputs_equal_the_python_package() {
    let outputs = scratch("outputs/saved").join("outputs");
    scenario("outputs/save.c", "save_outputs").arg(&outputs).succeeds();
    python().arg(source("outputs/same_outputs.py")).arg(&outputs).succeeds();
}

fn onnx_operator_cases() {
    let folder = generated("operators");
    let plain = run("run_suite", &folder.join("fed"), FILE_COPY, &[]).passed;
    let with_locale = run("run_suite_with_locale", &folder.join("locale"), FILE_COPY, &[]).passed;
    // Some kernels are missing on some processors.
    assert!(plain + with_locale >= 1690, "only {plain} + {with_locale} cases");
}

/// The sample is a third of the cases for each way of loading, and fewer where each one waits for the disk.
fn onnx_operator_cases_with_inputs_as_weights() {
    let suite = generated("operators").join("embedded");
    for (index, way) in WAYS.into_iter().enumerate() {
        let sample = if way.is_prepared() { 24 } else { 3 };
        let stride = if exhaustive() { 1 } else { sample };
        let counts =
            run("run_suite", &suite, way, &["0", &stride.to_string(), &(index % stride).to_string()]);
        assert!(counts.passed >= 1680 / stride);
        assert_eq!(counts.from_cache > counts.passed * 9 / 10, way.is_prepared());
    }
}

fn every_type_and_kind_of_value() {
    for way in [FILE_COPY, FILE_PREPARED] {
        assert!(run("run_suite", &generated("kinds"), way, &[]).passed > 200);
    }
}

fn every_way_to_store_weights() {
    for way in WAYS {
        for threshold in ["0", "default"] {
            assert!(run("run_suite", &generated("storage"), way, &[threshold]).passed > 30);
        }
    }
}

fn external_data_in_the_hugging_face_cache() {
    for way in [FILE_COPY, FILE_MAP, FILE_PREPARED] {
        assert_eq!(run("run_suite", &generated("storage").join("hub"), way, &[]).passed, 1);
    }
}

fn real_models() {
    let sample = if is_isolated() { &[FD_MAP][..] } else { &[FILE_COPY, FILE_PREPARED, FD_MAP, BYTES_COPY] };
    for &way in if exhaustive() { &WAYS[..] } else { sample } {
        let from_cache = if way.is_prepared() { 6 } else { 0 };
        assert_eq!(run("run_suite", &generated("real"), way, &[]), Counts { passed: 6, from_cache });
    }
}

const RESTORING_RUNTIMES: [&str; 3] = ["1.32.0", "1.22.1", "1.20.1"];

/// How many of every `stride`th case were restored from a snapshot, and how many went without one.
fn restore_each(suite: &Path, version: &str, stride: usize, first: usize) -> [usize; 2] {
    let name = format!("restored-{}-{version}", suite.file_name().unwrap().display());
    let mut host = command(engine_host("outputs/restored.cpp"));
    host.arg("each_case").arg(suite).args([stride, first % stride].map(|number| number.to_string()));
    host.env("EBB_RUNTIME", runtime_version(version));
    let output = run_in_scratch(&mut host, &format!("outputs/{name}"), Duration::from_secs(3600));
    show(&format!("{name}: {output}"));
    let numbers = output.lines().last().unwrap().split_whitespace().filter_map(|word| word.parse().ok());
    numbers.collect::<Vec<_>>().try_into().unwrap()
}

/// Older runtimes cannot load the cases of newer operator sets.
fn restored_operator_cases() {
    let folder = generated("operators");
    let stride = if exhaustive() { 1 } else { 150 };
    for (index, version) in RESTORING_RUNTIMES.into_iter().enumerate() {
        for (suite, first) in [("fed", index * 50), ("embedded", index * 50 + 25)] {
            let [restored, without] = restore_each(&folder.join(suite), version, stride, first);
            assert!(
                restored >= 600 / stride && without <= restored / 50,
                "{restored} and {without} on {version}"
            );
        }
    }
    // Four of them change case, for which they open a locale as they load.
    assert_eq!(restore_each(&folder.join("locale"), RESTORING_RUNTIMES[0], 1, 0), [2, 4]);
}

fn restored_weights_of_every_storage() {
    let stride = if exhaustive() { 1 } else { 4 };
    for (index, version) in RESTORING_RUNTIMES.into_iter().enumerate() {
        let [restored, without] = restore_each(&generated("storage"), version, stride, index);
        assert!(restored >= 24 / stride && without == 0, "{restored} and {without} on {version}");
    }
}

/// Piper has random operators with no seed.
fn restored_real_models() {
    for version in &RESTORING_RUNTIMES[..if exhaustive() { 3 } else { 1 }] {
        assert_eq!(restore_each(&generated("real"), version, 1, 0), [5, 1], "on {version}");
    }
}
