//! Builds and runs the examples of `ffi/examples` that keep state from run to run.

use std::collections::BTreeSet;
use std::fs;

use ebb_tests::{Build, Need, Run, command, plugin, python, root, scratch};

use crate::harness::{Case, case, generated, source};

pub const CASES: &[Case] = &[
    case!(twenty_instances_of_the_lv2_effect_play_and_leave_nothing).needs(&[Need::Lilv]),
    case!(a_cache_in_place_generates_what_a_growing_one_does),
];

fn twenty_instances_of_the_lv2_effect_play_and_leave_nothing() {
    let files = generated("effect");
    let effect =
        Build::library("ffi/examples/lv2/effect.c").flag(format!("-DEBB_PLUGIN_PATH={:?}", plugin()));
    let bundles = scratch("examples/lv2");
    let bundle = bundles.join("ebb.lv2");
    fs::create_dir(&bundle).unwrap();
    fs::copy(effect.compile(), bundle.join("effect.so")).unwrap();
    fs::copy(root().join("ffi/examples/lv2/manifest.ttl"), bundle.join("manifest.ttl")).unwrap();
    fs::copy(files.join("model.onnx"), bundle.join("model.onnx")).unwrap();

    let host = Build::host(source("examples/lv2_host.c")).flag("-I/usr/include/lilv-0").flag("-llilv-0");
    command(host.compile()).arg("twenty_instances").arg(files).env("LV2_PATH", bundles).succeeds();
}

fn a_cache_in_place_generates_what_a_growing_one_does() {
    let decoder = generated("decoder").join("model.onnx");
    let count_and_prompt = ["100", "10", "11", "12", "13"];
    let expected = python().arg(source("examples/greedy.py")).arg(&decoder).args(count_and_prompt).succeeds();
    assert!(BTreeSet::from_iter(expected.lines()).len() > 40, "{expected}");
    let example = Build::program("ffi/examples/generate.cpp").flag("-O0").compile();
    assert_eq!(command(example).arg(plugin()).arg(decoder).args(count_and_prompt).succeeds(), expected);
}
