//! Models, through Ebb and through plain ONNX Runtime.

use std::fs;

use ebb_tests::{command, iris, model, plugin, scratch};
use serde_json::json;

use crate::{assert_refused, each, leakcheck, report};

const PHASES: [&str; 7] = ["open", "start", "load", "run", "release", "shutdown", "unload"];

#[test]
fn the_built_in_model_passes() {
    let subject = report(&mut leakcheck())["subjects"][0].take();
    assert_eq!(subject["passed"], true, "{subject}");
    assert_eq!(subject["cycles"], 20);
    assert_eq!(subject["leftovers"], json!([]));
    assert_eq!(each(&subject["phases"], "phase"), PHASES);
}

#[test]
fn a_snapshot_passes() {
    let cache = scratch("leakcheck-snapshot").join("cache");
    let subject =
        report(leakcheck().args(["--snapshot", "-n", "200", "--cache-dir"]).arg(&cache))["subjects"][0]
            .take();
    assert_eq!([&subject["passed"], &subject["leftovers"]], [&json!(true), &json!([])], "{subject}");
    assert_refused(
        leakcheck().args(["--snapshot", "--cache-dir"]).arg(iris()).arg(iris()),
        10,
        "no snapshot",
    );
}

/// With a `realloc` in the search, what stays in `malloc`'s cache varies with the length of the folder's name.
/// The limit is below the promised one, so that a few lengths are enough to show that.
#[test]
fn a_plugin_beside_the_command_passes_in_any_folder() {
    for length in [1, 17, 33, 49] {
        let folder = scratch(&format!("leakcheck-{}", "x".repeat(length)));
        fs::hard_link(env!("CARGO_BIN_EXE_ebb"), folder.join("ebb")).unwrap();
        fs::copy(plugin(), folder.join("libebb.so")).unwrap();
        let mut ebb = command(folder.join("ebb"));
        let subject = report(ebb.env_remove("EBB_PLUGIN").args([
            "leakcheck",
            "-n",
            "100",
            "--max",
            "heap=22KiB",
        ]))["subjects"][0]
            .take();
        assert_eq!(subject["breaches"], json!([]), "in {folder:?}");
    }
}

#[test]
fn plain_onnx_runtime_fails_where_ebb_passes() {
    let plot = scratch("leakcheck-compare").join("plot.svg");
    let mut command = leakcheck();
    command.arg(model("minilm_q")).args(["--compare", "--threads", "2", "-n", "2", "--plot"]).arg(&plot);
    let report = report(&mut command);
    assert_eq!(report["passed"], true, "{report}");
    assert_eq!(each(&report["subjects"], "subject"), ["ebb", "plain", "plain_trimmed", "drop_in"]);
    assert_eq!(report["subjects"][3]["passed"], true, "{report}");
    for subject in report["subjects"].as_array().unwrap() {
        assert_eq!(each(&subject["phases"], "phase"), PHASES);
        assert_eq!(subject["phases"][3]["change"]["threads"], 1, "{subject}");
        assert!(fs::read_to_string(&plot).unwrap().contains(subject["title"].as_str().unwrap()));
    }
    for plain in &report["subjects"].as_array().unwrap()[1..3] {
        assert_eq!(plain["crash"], json!(null));
        assert!(each(&plain["breaches"], "metric").contains(&"anonymous_bytes"), "{plain}");
        let kinds = each(&plain["leftovers"], "kind");
        assert!(
            ["library", "malloc_arena", "cached_stack"].iter().all(|kind| kinds.contains(kind)),
            "{plain}"
        );
    }
}

#[test]
fn given_inputs_reach_every_subject() {
    let folder = scratch("leakcheck-inputs");
    fs::write(folder.join("many.csv"), "6.1,2.8,4.7,1.2\n".repeat(20_000)).unwrap();
    let mut command = leakcheck();
    let report = report(command.current_dir(&folder).arg(iris()).args([
        "--input",
        "many.csv",
        "-n",
        "1",
        "--compare",
    ]));
    assert_eq!(report["passed"], true, "{report}");
    for subject in report["subjects"].as_array().unwrap() {
        // Each row's result is a map of its own.
        let held = |phase: usize| subject["phases"][phase]["change"]["anonymous_bytes"].as_i64().unwrap();
        assert!(held(3) - held(2) > 2 << 20, "{subject}");
    }
}

#[test]
fn a_failure_keeps_its_cause() {
    let folder = scratch("leakcheck-failures");
    fs::write(folder.join("corrupt.onnx"), "not a model").unwrap();
    assert_refused(leakcheck().arg(folder.join("corrupt.onnx")), 4, "corrupt.onnx");
    assert_refused(leakcheck().arg(folder.join("absent.onnx")), 7, "absent.onnx");
    assert_refused(leakcheck().args(["--runtime", "./absent.so"]), 5, "absent.so");
    assert_refused(leakcheck().args(["--compare", "--drop-in", "no-drop-in.so"]), 7, "no-drop-in.so");
}
