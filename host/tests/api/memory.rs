//! Memory figures and limits.

use crate::*;
use ebb_host::ModelOptions;

const MIB: u64 = 1 << 20;

fn zeros(model: &Model, bytes: u64) -> Result<Outputs> {
    model.run([("shape", &Tensor::new([1], [bytes as i64 / 4])?)])
}

#[test]
fn figures_follow_results_peaks_and_trim() {
    let engine = plugin().start_with(&engine_options().memory_limit(u64::MAX)).unwrap();
    let model = engine.load(small_model("zeros")).unwrap();
    let both = || [engine.memory().unwrap(), model.memory().unwrap()];
    let outputs = zeros(&model, 32 * MIB).unwrap();
    for held in both() {
        assert!(held.result_bytes >= 32 * MIB && held.limit_bytes.is_none(), "{held:?}");
        assert_eq!(held.live_bytes, held.weights_bytes + held.scratch_bytes + held.result_bytes);
        assert!(
            held.reserved_bytes >= held.committed_bytes && held.committed_bytes >= held.live_bytes,
            "{held:?}"
        );
    }
    drop(outputs);
    assert!(both().iter().all(|now| now.result_bytes == 0 && now.peak_bytes >= 32 * MIB), "{:?}", both());
    engine.reset_peak().and(model.reset_peak()).and(engine.trim()).unwrap();
    assert!(both().iter().all(|now| now.cached_bytes == 0 && now.peak_bytes < 32 * MIB), "{:?}", both());
}

#[test]
fn limits_refuse_a_large_run_and_allow_the_next() {
    let limited = plugin().start_with(&engine_options().memory_limit(64 * MIB)).unwrap();
    let options = ModelOptions::new().memory_limit(64 * MIB);
    assert_eq!(limited.memory().unwrap().limit_bytes, Some(64 * MIB));
    for model in [limited.load(small_model("zeros")), engine().load_with(small_model("zeros"), &options)] {
        let model = model.unwrap();
        assert_fails(zeros(&model, 128 * MIB), ErrorKind::OutOfMemory, &["limit"]);
        assert_eq!(zeros(&model, 8).unwrap().tensor::<f32>("y").unwrap().data(), [0.0; 2]);
    }
    assert_fails(
        limited.load_with(small_model("double"), &options.memory_limit(0)),
        ErrorKind::OutOfMemory,
        &[],
    );
}

#[test]
fn settings_reach_the_plugin() {
    let options = ModelOptions::new().setting("ebb.fail_allocation", "1+");
    let outcome = engine().load_with(small_model("zeros"), &options).and_then(|model| zeros(&model, MIB));
    assert_fails(outcome, ErrorKind::OutOfMemory, &[]);
}
