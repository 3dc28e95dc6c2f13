//! The `ebb` command as its users run it.

mod cache;
mod errors;
mod inputs;
mod isolation;
mod large_inputs;
mod reports;
mod runtime;
mod without_proc;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use ebb_tests::{Run, command, python, scratch};
use serde_json::Value;

/// The folder of the files from `make_files.py`, with the real models linked into it.
static FILES: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = scratch("command");
    let iris = ebb_tests::iris();
    let minilm = ebb_tests::model("minilm");
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/command/make_files.py");
    python().arg(script).args([&iris, &minilm]).current_dir(&folder).succeeds();
    for (model, name) in [(iris, "iris.onnx"), (minilm, "minilm.onnx")] {
        std::os::unix::fs::symlink(model, folder.join(name)).unwrap();
    }
    folder
});

/// `scripts/test` runs these tests a second time, with every engine isolated.
fn is_isolated() -> bool {
    std::env::var_os("EBB_TEST_ISOLATED").is_some()
}

/// The command with these words as its arguments, in the folder of the test files.
fn ebb(words: &str) -> Command {
    let mut ebb = command(env!("CARGO_BIN_EXE_ebb"));
    let mut words: Vec<_> = words.split_whitespace().collect();
    let has_engine =
        words.first().is_some_and(|first| ["bench", "inspect", "prepare", "run"].contains(first));
    if has_engine && is_isolated() && !words.contains(&"--isolate") {
        words.insert(1, "--isolate");
    }
    ebb.args(words).current_dir(&*FILES);
    ebb.env("EBB_PLUGIN", ebb_tests::plugin()).env("EBB_RUNTIME", ebb_tests::runtime());
    ebb.env("XDG_CACHE_HOME", FILES.join("user-cache")).env_remove("EBB_CACHE_DIR");
    ebb
}

fn report(ebb: &mut Command) -> Value {
    serde_json::from_str(&ebb.arg("--json").succeeds()).expect("stdout is one JSON value")
}

/// The data of each output of `ebb run`.
fn outputs(words: &str) -> Value {
    let report = report(&mut ebb(&format!("run {words}")));
    report["outputs"].as_array().unwrap().iter().map(|output| output["data"].clone()).collect()
}

#[track_caller]
fn assert_fails(ebb: &mut Command, status: i32, message: &str) {
    let run = ebb.finishes();
    assert!(
        run.status.code() == Some(status) && run.stderr.contains(message),
        "{ebb:?}: {}: {}",
        run.status,
        run.stderr
    );
    assert_eq!(run.stdout, "", "{ebb:?}");
}

fn write(name: &str, content: impl AsRef<[u8]>) {
    std::fs::write(FILES.join(name), content).unwrap();
}

fn dense_answer() -> Value {
    serde_json::from_slice(&std::fs::read(FILES.join("dense.json")).unwrap()).unwrap()
}
