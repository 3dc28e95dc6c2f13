//! Where the plugin and the fixtures are. `scripts/setup` makes the fixtures.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{Build, Need};

/// The official runtimes that are tested, oldest first.
pub const RUNTIME_VERSIONS: [&str; 4] = ["1.20.1", "1.22.1", "1.28.0", "1.32.0"];

/// More official runtimes, on which only the `runtimes` cases run. They import what no other does.
pub const MORE_RUNTIME_VERSIONS: [&str; 4] = ["1.29.0", "1.30.0", "1.31.0", "1.31.1"];

/// The top of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests crate is inside the repository")
}

/// The plugin under test: `$EBB_PLUGIN`, or the release build.
pub fn plugin() -> PathBuf {
    existing(
        variable("EBB_PLUGIN").unwrap_or_else(|| target().join("release/libebb.so")),
        "cargo build --release",
    )
}

/// The drop-in under test: `$EBB_DROP_IN`, or the release build.
pub fn drop_in() -> PathBuf {
    existing(
        variable("EBB_DROP_IN").unwrap_or_else(|| target().join("release/libebb_drop_in.so")),
        "cargo build --release",
    )
}

/// The folder of fixtures: `$EBB_FIXTURES`, or `target/fixtures`.
pub fn fixtures() -> PathBuf {
    existing(variable("EBB_FIXTURES").unwrap_or_else(|| target().join("fixtures")), "scripts/setup")
}

/// A file or folder among the fixtures, such as `include` or `models/vocab.txt`.
pub fn fixture(name: &str) -> PathBuf {
    existing(fixtures().join(name), "scripts/setup")
}

/// The runtime that tests use unless they choose one: `$EBB_RUNTIME`, or the newest.
pub fn runtime() -> PathBuf {
    variable("EBB_RUNTIME").unwrap_or_else(|| runtime_version(RUNTIME_VERSIONS[RUNTIME_VERSIONS.len() - 1]))
}

/// One of [`RUNTIME_VERSIONS`] or [`MORE_RUNTIME_VERSIONS`].
pub fn runtime_version(version: &str) -> PathBuf {
    fixture(&format!("runtime-{version}/libonnxruntime.so.{version}"))
}

/// Runtime 1.31.1, as npm's `onnxruntime-node` has it.
pub fn runtime_from_npm() -> PathBuf {
    fixture("npm-1.31.1/libonnxruntime.so.1")
}

/// Runtime 1.24.2, which brings a newer libstdc++ through its RPATH.
pub fn runtime_with_rpath() -> PathBuf {
    fixture("conda-1.24.2/lib/libonnxruntime.so.1.24.2")
}

/// Runtime 1.15.1, which the plugin must refuse. Without conda-forge's build, it is a library that only claims
/// that version.
pub fn runtime_too_old() -> PathBuf {
    if Need::Conda.is_missing() {
        return Build::library("tests/linking/impostor.c")
            .flag("-DENTRY")
            .flag(r#"-DVERSION="1.15.1""#)
            .compile();
    }
    fixture("conda-1.15.1/lib/libonnxruntime.so.1.15.1")
}

/// The iris classifier.
pub fn iris() -> PathBuf {
    root().join("host/cli/assets/iris.onnx")
}

/// A downloaded model: `minilm`, `minilm_q`, `kokoro` or `piper`.
pub fn model(name: &str) -> PathBuf {
    fixture(&format!("models/{name}.onnx"))
}

/// An empty folder for one test. It stays until that test's next run, so a failure can be inspected.
pub fn scratch(name: &str) -> PathBuf {
    let folder =
        target().join(if crate::is_isolated() { "tmp/scratch/isolated" } else { "tmp/scratch" }).join(name);
    if folder.exists() {
        fs::remove_dir_all(&folder).expect("cannot empty the scratch folder");
    }
    fs::create_dir_all(&folder).expect("cannot make the scratch folder");
    folder
}

pub(crate) fn target() -> PathBuf {
    variable("CARGO_TARGET_DIR").unwrap_or_else(|| root().join("target"))
}

/// Cargo runs tests in their crate's folder, so a relative path is taken from the top of the repository.
fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| root().join(value))
}

fn existing(path: PathBuf, remedy: &str) -> PathBuf {
    assert!(path.exists(), "{} is missing; run `{remedy}`", path.display());
    path
}
