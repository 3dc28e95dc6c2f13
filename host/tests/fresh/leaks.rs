//! After unload, the process is as it was before the first `dlopen`.

use crate::classify;
use ebb_host::measure::{Difference, Metric, Snapshot, Thresholds};
use ebb_host::{EngineOptions, ErrorKind, OnDemand, Plugin, Tensor, Unloaded};
use std::time::Duration;

fn left_by(work: impl FnOnce()) -> Difference {
    let before = Snapshot::take().unwrap();
    work();
    Snapshot::take().unwrap().since(&before).unwrap()
}

fn assert_clean(work: impl FnOnce()) {
    let left = left_by(work);
    assert!(left.is_within(&Thresholds::default()), "{left}");
    let [anonymous, heap] = [Metric::AnonymousMemory, Metric::LibcHeap].map(|m| m.amount(left.change[m]));
    println!("(anonymous memory {anonymous:+}, libc heap {heap:+})");
}

fn two_threads() -> EngineOptions {
    EngineOptions::new().threads(2)
}

fn cycle(plugin: Plugin) {
    classify(&plugin.start_with(&two_threads()).unwrap().load(ebb_tests::iris()).unwrap());
    assert_eq!(plugin.unload(), Ok(Unloaded::Gone));
}

pub fn iris() {
    assert_clean(|| cycle(Plugin::load().unwrap()));
}

pub fn a_thousand_cycles() {
    // More than the 1,024 pthread keys that a process has.
    assert_clean(|| (0..1100).for_each(|_| cycle(Plugin::load().unwrap())));
}

#[cfg(feature = "bundled")]
pub fn bundled() {
    assert_clean(|| (0..20).for_each(|_| cycle(Plugin::bundled().unwrap())));
}

pub fn minilm_with_two_threads() {
    assert_clean(|| {
        let plugin = Plugin::load().unwrap();
        let model = plugin.start_with(&two_threads()).unwrap().load(ebb_tests::model("minilm")).unwrap();
        let [ids, mask, types] = [2000i64, 1, 0].map(|x| Tensor::new([1, 128], [x; 128]).unwrap());
        let outputs =
            model.run([("input_ids", &ids), ("attention_mask", &mask), ("token_type_ids", &types)]).unwrap();
        assert_eq!(outputs.tensor::<f32>("last_hidden_state").unwrap().shape(), [1, 128, 384]);
        assert_eq!(model.memory().unwrap().threads, 1);
        assert_eq!(plugin.unload(), Ok(Unloaded::Gone));
    });
}

pub fn forgotten_handles() {
    assert_clean(|| {
        let plugin = Plugin::load().unwrap();
        let engine = plugin.start_with(&two_threads()).unwrap();
        let model = engine.load(ebb_tests::iris()).unwrap();
        let outputs = classify(&model);
        let value = outputs.value("output_probability").unwrap();
        let token = engine.cancel_token().unwrap();
        std::mem::forget((model.clone(), outputs, value, token));
        engine.shutdown().unwrap();
        assert_eq!(model.memory().unwrap_err().kind(), ErrorKind::InvalidHandle);
        assert_eq!(plugin.unload(), Ok(Unloaded::Gone));
    });
}

pub fn forty_pthread_keys() {
    for _ in 0..40 {
        // SAFETY: the key is written to a valid place.
        assert_eq!(unsafe { libc::pthread_key_create(&mut 0, None) }, 0);
    }
    iris();
}

/// As `ulimit -v 100000` does.
pub fn small_address_space() {
    let limit = libc::rlimit { rlim_cur: 100_000 << 10, rlim_max: 100_000 << 10 };
    // SAFETY: the limit lives for the call.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    iris();
}

pub fn bad_input() {
    assert_clean(|| {
        let text = ebb_tests::root().join("Cargo.toml");
        Plugin::open(&text).unwrap_err();
        let plugin = Plugin::load().unwrap();
        for runtime in [&text, &ebb_tests::runtime_too_old(), &ebb_tests::plugin()] {
            plugin.start_with(&two_threads().runtime(runtime)).unwrap_err();
        }
        let engine = plugin.start().unwrap();
        engine.load(&text).unwrap_err();
        engine.load(ebb_tests::iris()).unwrap().run([("input", &Tensor::scalar(0u8))]).unwrap_err();
        cycle(plugin);
    });
}

pub fn on_demand_with_swaps() {
    assert_clean(|| {
        let model = OnDemand::builder(ebb_tests::iris()).engine_options(two_threads()).build().unwrap();
        for _ in 0..5 {
            classify(&model.get().unwrap());
            model.swap(ebb_tests::iris()).unwrap();
            classify(&model.get().unwrap());
            assert!(model.unload_if_idle(Duration::ZERO));
        }
        std::mem::forget(model);
    });
}

pub fn plain_dlopen_fails_the_same_measurement() {
    // SAFETY: the runtime's initializers are sound to run.
    let left =
        left_by(|| unsafe { libloading::Library::new(ebb_tests::runtime()) }.unwrap().close().unwrap());
    assert!(!left.is_within(&Thresholds::default()), "{left}");
}
