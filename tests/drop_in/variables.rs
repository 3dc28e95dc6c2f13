//! Mapped weights, the cache, the limit and the report, for a program that cannot be changed.

use std::fs;

use ebb_tests::{iris, model, scratch};
use serde_json::Value;

use super::{Client, HEADERS, Library};
use crate::harness::{Case, case};

pub const CASES: &[Case] = &[
    case!(weights_are_copied_mapped_or_prepared).needs(HEADERS),
    case!(the_cache_changes_no_answer).needs(HEADERS),
    case!(the_report_has_each_model_however_it_ends).needs(HEADERS),
    case!(the_limit_fails_loads_and_runs_and_nothing_else).needs(HEADERS),
    case!(a_bad_value_is_named_and_ignored).needs(HEADERS),
];

const MIB: u64 = 1 << 20;

/// The lines of the report that `client` writes.
fn report_of(client: Client) -> Vec<Value> {
    let mut client = client.with(|host| host.env("EBB_MEMORY_REPORT", "report"));
    assert!(!client.succeeds().stderr.contains("ebb:"));
    let report = fs::read_to_string(client.folder.join("report")).unwrap();
    report.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn minilm() -> Client {
    Client::new(Library::DropIn, "variables.cpp", "minilm")
}

fn weights_are_copied_mapped_or_prepared() {
    let mebibytes = |line: &Value, figure: &str| line[figure].as_u64().unwrap() / MIB;
    let [loaded, released] = &report_of(minilm())[..] else { panic!("expected two lines") };
    assert_eq!(loaded["model"], model("minilm").to_str().unwrap());
    assert!(
        (85..95).contains(&mebibytes(loaded, "weights_bytes")) && loaded["mapped_bytes"] == 0,
        "{loaded}"
    );
    // A plain load holds the weights twice.
    assert!(mebibytes(loaded, "peak_bytes") < 100 && loaded["threads"] == 1, "{loaded}");
    assert!(released["peak_bytes"].as_u64() > released["live_bytes"].as_u64(), "{released}");

    let mapped = &report_of(minilm().with(|host| host.env("EBB_WEIGHTS", "map")))[0];
    assert!(mebibytes(mapped, "mapped_bytes") > 40 && mebibytes(mapped, "live_bytes") < 50, "{mapped}");

    let cache = scratch("drop_in/cache");
    for _ in 0..2 {
        let prepared = &report_of(minilm().with(|host| host.env("EBB_CACHE_DIR", &cache)))[0];
        assert!(prepared["prepared"] == true && mebibytes(prepared, "live_bytes") < 10, "{prepared}");
    }
    fs::remove_dir_all(cache).unwrap();
}

fn the_cache_changes_no_answer() {
    let cache = scratch("drop_in/cache_of_options");
    for _ in 0..2 {
        for (file, scenario, reason) in [
            ("api.cpp", "options_that_change_the_model", "its options need the runtime's own load"),
            ("operators.cpp", "a_kernel_can_use_the_whole_api", "the session has custom operators"),
            ("api.cpp", "errors", ""),
        ] {
            let plain = Client::new(Library::Plain, file, scenario).succeeds();
            let client = Client::new(Library::DropIn, file, scenario);
            let ours = client.with(|host| host.env("EBB_CACHE_DIR", &cache)).succeeds();
            assert!(ours.stdout == plain.stdout && ours.stderr.contains(reason), "{ours:?}");
        }
    }
}

fn the_report_has_each_model_however_it_ends() {
    let awkward = scratch("drop_in/awkward").join("a \"flower\"\n\\.onnx");
    fs::copy(iris(), &awkward).unwrap();
    let lines = report_of(
        Client::new(Library::DropIn, "variables.cpp", "three_ends").with(|host| host.arg(&awkward)),
    );
    let events: Vec<_> = lines.iter().map(|line| line["event"].as_str().unwrap()).collect();
    assert_eq!(events, ["loaded", "released", "loaded", "released", "loaded", "exit"]);
    assert_eq!(lines[0]["model"], awkward.to_str().unwrap());
    for pair in lines[2..].chunks(2) {
        assert!(pair[0]["session"] == pair[1]["session"] && pair[1]["threads"] == 2, "{pair:?}");
        assert!(pair[1]["live_bytes"].as_u64() > Some(MIB / 4), "{pair:?}");
    }
}

fn the_limit_fails_loads_and_runs_and_nothing_else() {
    for (pools, limit) in [("own", "64MiB"), ("global", " 64m")] {
        let client = Client::new(Library::DropIn, "variables.cpp", "over_the_limit");
        client.with(|host| host.arg(pools).env("EBB_MEMORY_LIMIT", limit)).succeeds();
    }
}

fn a_bad_value_is_named_and_ignored() {
    for (name, value, complaint) in [
        ("EBB_MEMORY_LIMIT", "plenty", "EBB_MEMORY_LIMIT is ignored: it is \"plenty\""),
        ("EBB_WEIGHTS", "lazy", "EBB_WEIGHTS is ignored"),
        ("EBB_MEMORY_REPORT", "no/such/folder", "cannot write EBB_MEMORY_REPORT"),
        ("EBB_CACHE_DIR", "/dev/null/cache", "loading without the cache in /dev/null/cache"),
    ] {
        let stderr = minilm().with(|host| host.env(name, value)).succeeds().stderr;
        assert!(stderr.starts_with("ebb: ") && stderr.contains(complaint), "{stderr}");
    }
}
