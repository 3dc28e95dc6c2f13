//! Engines that come with a model, and snapshots of them.

use crate::*;
use ebb_host::{CacheState, ModelOptions, OnDemand, Stage};

fn snapshotted(cache: &Path) -> ModelOptions {
    ModelOptions::new().cache_dir(cache).snapshot(true)
}

#[test]
fn the_first_start_makes_what_later_ones_map() {
    let cache = scratch("host-snapshot").join("cache");
    let path = own_plugin("snapshot-plugin");
    for is_first in [true, false] {
        let plugin = Plugin::open(&path).unwrap();
        let mut stages = Vec::new();
        let (engine, model) = plugin
            .start_model_with_progress(
                &engine_options(),
                small_model("double"),
                &snapshotted(&cache),
                |progress| {
                    stages.push(progress.stage);
                },
            )
            .unwrap();
        assert_eq!((model.info().snapshot, factor(&model), stages != [Stage::Ready]), (true, 2.0, is_first));
        let further = engine.load(small_model("triple")).unwrap();
        assert_eq!((further.info().snapshot, factor(&further)), (false, 3.0));

        let entries = plugin.list_cache(&cache).unwrap();
        let snapshots = entries.iter().filter(|entry| entry.snapshot);
        assert_eq!(snapshots.map(|entry| entry.state).collect::<Vec<_>>(), [CacheState::Valid]);
        assert!(plugin.unload().unwrap().is_gone());
    }
}

#[test]
fn a_start_that_fails_or_panics_leaves_no_engine() {
    let path = own_plugin("snapshot-failure");
    let options = snapshotted(&path.with_file_name("cache"));
    let plugin = Plugin::open(&path).unwrap();
    assert_fails(
        plugin.start_model(&engine_options(), "missing.onnx", &options),
        ErrorKind::Io,
        &["missing.onnx"],
    );
    let start =
        || plugin.start_model_with_progress(&engine_options(), ebb_tests::iris(), &options, |_| panic!());
    assert!(std::panic::catch_unwind(start).is_err());
    drop(plugin);
    assert!(!is_mapped(&path));
}

#[test]
fn an_on_demand_model_comes_back_from_one() {
    let plugin = own_plugin("snapshot-on-demand");
    let builder = OnDemand::builder(small_model("double")).plugin(&plugin).engine_options(engine_options());
    let model = builder.model_options(snapshotted(&plugin.with_file_name("cache"))).build().unwrap();
    for expected in [2.0, 3.0] {
        let lease = model.get().unwrap();
        assert_eq!((lease.info().snapshot, factor(&lease)), (true, expected));
        model.swap(small_model("triple")).unwrap();
        drop(lease);
        assert!(model.unload_if_idle(Duration::ZERO) && !is_mapped(&plugin));
    }
}
