//! Sources, options, metadata, progress and the prepared cache.

use crate::*;
use ebb_host::{CacheState, DType, Dimension, ModelOptions, Optimization, Stage, ValueType};
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};

fn mapped() -> ModelOptions {
    // SAFETY: the tests do not change the files that they map.
    unsafe { ModelOptions::new().map_weights() }
}

#[test]
fn every_source_gives_the_same_model() {
    let engine = engine();
    let path = small_model("double");
    let bytes = fs::read(&path).unwrap();
    let bundle = scratch("host-region").join("bundle");
    fs::write(&bundle, [&[7; 1001][..], &bytes, &[7; 99]].concat()).unwrap();
    for (options, maps) in [(ModelOptions::new(), false), (mapped(), true)] {
        let region = engine.loader(&options).region(File::open(&bundle).unwrap(), 1001, bytes.len() as u64);
        for model in
            [engine.load_with(&path, &options), region, engine.load_with(small_model("external"), &options)]
        {
            let model = model.unwrap();
            assert_eq!((factor(&model), model.memory().unwrap().mapped_bytes > 0), (2.0, maps));
        }
    }
    assert_eq!(factor(&engine.loader(&ModelOptions::new()).bytes(&bytes).unwrap()), 2.0);
    let beside = ModelOptions::new().data_dir(path.parent().unwrap());
    assert_eq!(
        factor(&engine.loader(&beside).bytes(&fs::read(small_model("external")).unwrap()).unwrap()),
        2.0
    );
}

#[test]
fn bad_models_are_refused_and_a_good_one_then_loads() {
    let engine = engine();
    let options = ModelOptions::new();
    assert_fails(engine.load("/no/such/model.onnx"), ErrorKind::Io, &["/no/such/model.onnx"]);
    assert_fails(engine.load("a\0b"), ErrorKind::InvalidArgument, &["NUL"]);
    assert_fails(engine.loader(&options).bytes(&[]), ErrorKind::InvalidModel, &["empty"]);
    assert_fails(engine.loader(&options).bytes(&[0xff; 100]), ErrorKind::InvalidModel, &[]);
    let library = options.operator_library("/no/such/operators.so");
    let error = engine.load_with(small_model("double"), &library).unwrap_err();
    assert!(error.message().contains("/no/such/operators.so"), "{error}");
    assert_eq!(factor(&engine.load(small_model("double")).unwrap()), 2.0);
}

#[test]
fn metadata_and_declared_types() {
    let engine = engine();
    let model = engine.load(small_model("arithmetic")).unwrap();
    let info = model.info();
    assert_eq!([&info.producer, &info.graph_name, &info.domain], ["tests", "test", "test.ebb"]);
    assert_eq!((&*info.description, info.version, info.prepared), ("Adds and multiplies.", 7, false));
    assert_eq!((info.opsets["ai.onnx"], &*info.metadata["colour"]), (21, "grün"));
    assert_eq!((&*info.graph_description, &*info.overridable), ("", &[][..]));
    let adaptable = engine.load(small_model("adaptable")).unwrap();
    assert_eq!([&adaptable.info().inputs[0].name, &adaptable.info().overridable[0].name], ["x", "shift"]);
    let shape = Some(vec![Dimension::Named("n".into())]);
    assert_eq!(info.input("a").unwrap().value_type, ValueType::Tensor { dtype: DType::Float32, shape });
    assert_eq!(info.input("b").unwrap().value_type.to_string(), "float32[?]");

    let declared =
        |path, name| engine.load(path).unwrap().info().output(name).unwrap().value_type.to_string();
    assert_eq!(declared(ebb_tests::iris(), "output_probability"), "sequence<map<int64, float32>>");
    assert_eq!(declared(small_model("optional"), "none"), "optional<float32[...]>");
}

#[test]
fn a_free_dimension_can_be_fixed() {
    let model =
        engine().load_with(small_model("arithmetic"), &ModelOptions::new().dimension("n", 3)).unwrap();
    assert_eq!(model.info().inputs[0].value_type.to_string(), "float32[3]");
    let two = floats(&[1.0, 2.0]);
    assert_fails(model.run([("a", &two), ("b", &two)]), ErrorKind::InvalidArgument, &["3", "2"]);
}

#[test]
fn the_profile_shows_the_graph_as_optimized() {
    let engine = engine();
    let folder = scratch("host-profile");
    let profile = |optimization| {
        let options =
            ModelOptions::new().optimization(optimization).profile(folder.join(format!("{optimization:?}")));
        let model = engine.load_with(small_model("chain"), &options).unwrap();
        model.run([("x", TensorView::scalar(&1f32))]).unwrap();
        fs::read_to_string(model.end_profiling().unwrap()).unwrap()
    };
    assert!(profile(Optimization::None).contains("Identity"));
    let optimized = profile(Optimization::Basic);
    assert!(optimized.contains("Neg") && !optimized.contains("Identity"));
}

#[test]
fn workers_have_the_chosen_priority_and_cpus() {
    // SAFETY: no preconditions.
    let cpu = unsafe { libc::sched_getcpu() } as u32;
    let engine = plugin().start_with(&engine_options().thread_nice(19).cpus([cpu])).unwrap();
    let model = engine.load_with(small_model("double"), &ModelOptions::new().threads(3)).unwrap();
    assert_eq!(model.memory().unwrap().threads, 2);
    let is_ours = |task: &PathBuf| {
        let read = |name| fs::read_to_string(task.join(name)).unwrap_or_default();
        read("comm") == "ebb-worker\n"
            && read("stat").split(' ').nth(18) == Some("19")
            && read("status").contains(&format!("Cpus_allowed_list:\t{cpu}\n"))
    };
    let process = engine.helper_pid().unwrap().unwrap_or(std::process::id());
    let tasks = || fs::read_dir(format!("/proc/{process}/task")).unwrap().flatten().map(|task| task.path());
    wait_until(|| tasks().filter(is_ours).count() == 2);
}

#[test]
fn progress_only_advances_and_can_cancel() {
    let engine = engine();
    let options = ModelOptions::new();
    let path = small_model("double");
    let mut events = Vec::new();
    engine.loader(&options).progress(|event| events.push(event)).file(&path).unwrap();
    assert!(events.is_sorted_by_key(|event| (event.stage, event.done_bytes)), "{events:?}");
    assert_eq!((events[0].stage, events[events.len() - 1].stage), (Stage::Scan, Stage::Ready));

    let token = engine.cancel_token().unwrap();
    let cancel = |_| {
        assert_fails(engine.trim(), ErrorKind::Busy, &[]);
        token.cancel().unwrap();
    };
    assert_fails(
        engine.loader(&options).token(&token).progress(cancel).file(&path),
        ErrorKind::Cancelled,
        &[],
    );
}

#[test]
fn a_panic_in_a_callback_reaches_the_caller_and_releases_the_model() {
    let engine = engine();
    let options = ModelOptions::new().threads(2);
    let load =
        || engine.loader(&options).progress(|_| panic!("from the callback")).file(small_model("double"));
    let panic = catch_unwind(AssertUnwindSafe(load)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"from the callback"));
    assert_eq!(engine.memory().unwrap().threads, 0);
    assert_eq!(factor(&engine.load(small_model("double")).unwrap()), 2.0);
}

#[test]
fn the_cache_is_written_listed_and_pruned() {
    let plugin = plugin();
    let engine = engine();
    let folder = scratch("host-cache").canonicalize().unwrap();
    let cache = folder.join("cache");
    assert_eq!(plugin.list_cache(&cache), Ok(Vec::new()));
    let options = ModelOptions::new().cache_dir(&cache);
    let [double, triple] = ["double", "triple"].map(|name| {
        let path = folder.join(name);
        fs::copy(small_model(name), &path).unwrap();
        engine.load_with(&path, &options).unwrap();
        path
    });
    let model = engine.load_with(&triple, &options).unwrap();
    assert!(model.info().prepared);

    fs::remove_file(&triple).unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| plugin.prune_cache(&cache, |_| panic!("undecided")))).is_err());
    let removed = plugin.prune_cache(&cache, |entry| entry.state == CacheState::Stale).unwrap();
    assert_eq!(removed.into_iter().map(|entry| entry.source).collect::<Vec<_>>(), [Some(triple)]);
    let [kept] = &plugin.list_cache(&cache).unwrap()[..] else { panic!("expected one entry") };
    assert_eq!((kept.state, &kept.source), (CacheState::Valid, &Some(double)));
    assert_eq!(kept.runtime_version.as_ref(), Some(&engine.info().runtime_version));
    assert!(kept.size_bytes >= 1 << 20 && kept.last_used.elapsed().unwrap() < Duration::from_secs(600));
    assert_eq!(factor(&model), 3.0);
}
