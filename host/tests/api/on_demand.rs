//! The on-demand model, and hot swap.

use crate::*;
use ebb_host::{OnDemand, OnDemandBuilder};
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

fn builder(model: &Path, plugin: &Path) -> OnDemandBuilder {
    OnDemand::builder(model).plugin(plugin).engine_options(engine_options())
}

#[test]
fn concurrent_callers_share_one_load() {
    let plugin = own_plugin("one-load");
    let model = builder(&small_model("double"), &plugin).build().unwrap();
    assert!(!model.is_loaded() && !is_mapped(&plugin));
    let start = Barrier::new(8);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                start.wait();
                assert_eq!(factor(&model.get().unwrap()), 2.0);
            });
        }
    });
    assert_eq!(model.load_count(), 1);
    assert!(!model.unload_if_idle(Duration::from_secs(3600)) && is_mapped(&plugin));
    assert!(model.unload_if_idle(Duration::ZERO) && !is_mapped(&plugin));
}

#[test]
fn the_timer_unloads_everything_but_never_under_a_lease() {
    let plugin = own_plugin("idle");
    let model = builder(&small_model("double"), &plugin).idle_time(Duration::from_millis(5)).build().unwrap();
    for loads in 1..=3 {
        let lease = model.get().unwrap();
        thread::sleep(Duration::from_millis(40));
        assert!(model.is_loaded());
        assert_eq!((factor(&lease), model.load_count()), (2.0, loads));
        drop(lease);
        wait_until(|| !model.is_loaded());
        assert!(!is_mapped(&plugin));
    }
}

#[test]
fn outputs_outlast_an_unload_and_drop_does_not_wait_for_the_timer() {
    let plugin = own_plugin("kept");
    let model = builder(&ebb_tests::iris(), &plugin).idle_time(Duration::MAX).build().unwrap();
    let outputs = classify(&model.get().unwrap()).unwrap();
    assert!(model.unload_if_idle(Duration::ZERO));
    assert_labels(&outputs);
    model.get().unwrap();
    drop((model, outputs));
    assert!(!is_mapped(&plugin));
}

#[test]
fn a_failed_load_leaves_nothing_and_is_tried_again() {
    let plugin = own_plugin("retry");
    let path = plugin.with_file_name("late.onnx");
    let model = builder(&path, &plugin).build().unwrap();
    assert_fails(model.get(), ErrorKind::Io, &["late.onnx"]);
    assert!(!is_mapped(&plugin));
    std::fs::copy(small_model("triple"), path).unwrap();
    assert_eq!(factor(&model.get().unwrap()), 3.0);
}

#[test]
fn swaps_fail_no_request() {
    let model = builder(&small_model("double"), &ebb_tests::plugin()).build().unwrap();
    let done = AtomicBool::new(false);
    let served = AtomicUsize::new(0);
    let old = model.get().unwrap();
    let swaps = || {
        for (name, expected) in [("triple", 3.0), ("double", 2.0), ("triple", 3.0)] {
            let before = served.load(SeqCst);
            wait_until(|| served.load(SeqCst) > before);
            model.swap(small_model(name)).unwrap();
            assert_eq!(factor(&model.get().unwrap()), expected);
        }
    };
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(SeqCst) {
                    assert!([2.0, 3.0].contains(&factor(&model.get().unwrap())));
                    served.fetch_add(1, SeqCst);
                }
            });
        }
        let outcome = scope.spawn(swaps).join();
        done.store(true, SeqCst);
        outcome.unwrap();
    });
    assert_eq!(factor(&old), 2.0);
    drop(old);
    assert!(model.unload_if_idle(Duration::ZERO));
    assert_eq!((factor(&model.get().unwrap()), model.path()), (3.0, small_model("triple")));
}

#[test]
fn the_old_model_stays_if_the_new_one_is_bad() {
    let model = builder(&small_model("double"), &ebb_tests::plugin()).build().unwrap();
    model.get().unwrap();
    // What callers expect is remembered through an unload.
    assert!(model.unload_if_idle(Duration::ZERO));
    assert_fails(model.swap(root().join("Cargo.toml")), ErrorKind::InvalidModel, &[]);
    assert_fails(model.swap(small_model("gather")), ErrorKind::InvalidModel, &["further input", "\"i\""]);
    assert_fails(
        model.swap(small_model("half")),
        ErrorKind::InvalidModel,
        &["float16[2]", "float32[1, 512]"],
    );
    let doubles =
        |new: &Model| (factor(new) == 2.0).then_some(()).ok_or(Error::new(ErrorKind::InvalidModel, "wrong"));
    assert_fails(model.swap_with(small_model("triple"), doubles), ErrorKind::InvalidModel, &["wrong"]);
    assert_eq!((factor(&model.get().unwrap()), model.path()), (2.0, small_model("double")));
}
