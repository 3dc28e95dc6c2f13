//! What `run`, `inspect`, `bench` and `completions` print.

use serde_json::json;

use crate::*;

#[test]
fn with_no_arguments_the_built_in_plugin_classifies_flowers() {
    // A copy elsewhere has no plugin beside it.
    let alone = scratch("command-alone").join("ebb");
    command("cp").arg(env!("CARGO_BIN_EXE_ebb")).arg(&alone).succeeds();
    let mut ebb = command(alone);
    let text = ebb.arg("run").env_remove("EBB_PLUGIN").env("EBB_RUNTIME", ebb_tests::runtime()).succeeds();
    let species: Vec<&str> =
        text.lines().skip(1).take(3).filter_map(|line| line.split(' ').next_back()).collect();
    assert_eq!(species, ["versicolor", "setosa", "virginica"], "{text}");
    assert!(text.contains("after unload"), "{text}");
}

#[test]
fn run_shows_memory_rise_and_return() {
    let report = report(&mut ebb("run minilm.onnx -i sentence.npz --threads 2 --weights copy"));
    let rise = |moment: &str, key: &str| {
        report["memory"][moment][key].as_i64().unwrap() - report["memory"]["before"][key].as_i64().unwrap()
    };
    assert!(
        (rise("loaded", "anonymous_bytes") > 80 << 20) != is_isolated() && rise("loaded", "threads") == 1,
        "{}",
        report["memory"]
    );
    assert!(rise("after_unload", "anonymous_bytes") <= 256 << 10, "{}", report["memory"]);
    assert_eq!(["threads", "mappings", "descriptors"].map(|key| rise("after_unload", key)), [0; 3]);
    assert_eq!(report["unloaded"], true);
}

#[test]
fn run_writes_a_profile() {
    let report = report(&mut ebb("run --profile trace"));
    let trace = std::fs::read_to_string(FILES.join(report["profile"].as_str().unwrap())).unwrap();
    assert!(trace.contains("TreeEnsembleClassifier"), "{trace}");
}

/// The help and the headers say so. If a runtime learns to skip branches, they must change.
#[test]
fn the_whole_graph_runs_whichever_output_is_chosen() {
    let report = report(&mut ebb("run --output output_label --profile chosen"));
    assert_eq!(report["outputs"].as_array().unwrap().len(), 1);
    let trace = std::fs::read_to_string(FILES.join(report["profile"].as_str().unwrap())).unwrap();
    assert!(trace.contains("ZipMap"), "{trace}");
    assert!(ebb("run --help").succeeds().contains("whole graph"));
}

#[test]
fn inspect_shows_types_and_metadata() {
    let cube = report(&mut ebb("inspect cube.onnx"));
    assert_eq!([&cube["inputs"][0]["shape"], &cube["opsets"]["ai.onnx"]], [&json!(["n", 3, 4]), &json!(21)]);
    assert_eq!(cube["metadata"]["licence"], "free\x1b[2J");
    assert!(ebb("inspect cube.onnx").succeeds().contains("free\\u{1b}[2J"));
    assert!(
        ebb("inspect iris.onnx").succeeds().contains("output_probability  sequence<map<int64, float32>>")
    );
}

#[test]
fn inspect_memory_follows_the_shapes() {
    let cost = |batch: u64| {
        let words = format!("inspect minilm.onnx --memory --dim batch_size={batch} --dim sequence_length=64");
        let memory = &report(&mut ebb(&words))["memory"];
        assert!(memory["result_bytes"].as_u64().unwrap() >= batch * 64 * 384 * 4, "{memory}");
        assert!(memory["mapped_bytes"].as_u64().unwrap() > 40 << 20, "{memory}");
        memory["run_bytes"].as_u64().unwrap()
    };
    assert!(cost(8) > 4 * cost(1));
}

#[test]
fn bench_counts_the_runs_of_every_caller() {
    let report = report(&mut ebb("bench dense.onnx --runs 50 --callers 3 --shape x=2x256"));
    assert_eq!([&report["runs"], &report["inputs"][0]["type"]], [&json!(150), &json!("float32[2, 256]")]);
    let latency = ["min", "p50", "p90", "p99", "max"].map(|key| report["latency_ms"][key].as_f64().unwrap());
    assert!(latency[0] > 0.0 && latency.is_sorted(), "{latency:?}");
    assert!(ebb("bench iris.onnx --duration 10ms").succeeds().contains("runs/s"));
}

#[test]
fn bash_completes_an_option() {
    write("ebb.bash", ebb("completions bash").succeeds());
    let script = "source ebb.bash; COMP_WORDS=(ebb run --memory-l); COMP_CWORD=2; \
        _ebb ebb --memory-l run; echo $COMPREPLY";
    assert_eq!(command("bash").args(["-c", script]).current_dir(&*FILES).succeeds().trim(), "--memory-limit");
}
