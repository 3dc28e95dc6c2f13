//! The host's API against the real plugin. What needs a process of its own is in `fresh`.

mod bindings;
mod compatibility;
mod examples;
mod futures;
mod isolation;
mod lifetimes;
mod loading;
mod logs;
mod memory;
mod mock;
mod on_demand;
mod running;
mod sharing;
mod shutdown;
mod snapshots;
mod tensors;

use ebb_host::{
    Binding, Engine, EngineOptions, Error, ErrorKind, Isolation, Model, Outputs, Plugin, Result, Tensor,
    TensorView,
};
use ebb_tests::{Run, python, root, scratch};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

/// One of the models that `models.py` writes.
fn small_model(name: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = scratch("host-models");
        python().arg(root().join("host/tests/api/models.py")).arg(&folder).succeeds();
        folder
    });
    FOLDER.join(name).with_extension("onnx")
}

/// `scripts/test` runs these tests a second time, with every engine isolated.
fn is_isolated() -> bool {
    std::env::var_os("EBB_TEST_ISOLATED").is_some()
}

fn engine_options() -> EngineOptions {
    let isolation = if is_isolated() { Isolation::OwnProcess } else { Isolation::InProcess };
    EngineOptions::new().runtime(ebb_tests::runtime()).threads(1).isolation(isolation)
}

fn plugin() -> Plugin {
    Plugin::open(ebb_tests::plugin()).unwrap()
}

fn engine() -> Engine {
    plugin().start_with(&engine_options()).unwrap()
}

fn load(name: &str) -> Model {
    engine().load(small_model(name)).unwrap()
}

/// A copy of the plugin that no other test has open, so that it can leave the process.
fn own_plugin(test: &str) -> PathBuf {
    let path = scratch(&format!("host-{test}")).join("libebb.so");
    std::fs::copy(ebb_tests::plugin(), &path).unwrap();
    path.canonicalize().unwrap()
}

/// Only code counts: with RUST_BACKTRACE set, another test's panic maps libraries to read their symbols.
fn is_mapped(path: &Path) -> bool {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().any(|line| line.contains(" r-xp ") && line.contains(path.to_str().unwrap()))
}

fn classify(iris: &Model) -> Result<Outputs> {
    let flowers = [6.1f32, 2.8, 4.7, 1.2, 5.7, 3.8, 1.7, 0.3, 7.7, 2.6, 6.9, 2.3];
    iris.run([("input", TensorView::new(&[3, 4], &flowers)?)])
}

#[track_caller]
fn assert_labels(outputs: &Outputs) {
    assert_eq!(outputs.tensor::<i64>("output_label").unwrap().data(), [1, 0, 2]);
}

fn floats(data: &[f32]) -> Tensor<f32> {
    Tensor::new([data.len()], data).unwrap()
}

/// A background binding of the model `count`, whose run takes `steps` steps.
fn counting(engine: &Engine, steps: i64) -> Binding {
    let model = engine.load(small_model("count")).unwrap();
    let scalar = |value: i64| Tensor::new([], [value]).unwrap();
    model.bind().input("n", scalar(steps)).output_into("y", scalar(-1)).background().build().unwrap()
}

/// What the model `double`, `triple` or `external` multiplies by.
fn factor(model: &Model) -> f32 {
    let outputs = model.run([("x", &Tensor::new([1, 512], [1f32; 512]).unwrap())]).unwrap();
    let y = outputs.tensor::<f32>("y").unwrap();
    assert_eq!(y.data(), [y[0]; 512]);
    y[0]
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T, Error>, kind: ErrorKind, words: &[&str]) {
    let Err(error) = outcome else { panic!("expected {kind:?}, but the call succeeded") };
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.message().contains(word), "{word:?} is not in: {error}");
    }
}

/// The limit only turns a hang into a failure.
#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A seeded source of numbers below a bound.
fn random(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % bound
    }
}
