//! Crashes, providers and regions.

use crate::*;
use ebb_host::{ModelOptions, Provider, Unloaded};

fn isolated() -> EngineOptions {
    engine_options().isolation(Isolation::OwnProcess)
}

fn divide(model: &Model, a: i64, b: i64) -> Result<Outputs> {
    model.run([("a", TensorView::scalar(&a)), ("b", TensorView::scalar(&b))])
}

#[test]
fn a_crash_is_an_error_and_the_model_goes_on() {
    let engine = plugin().start_with(&isolated()).unwrap();
    let model = engine.load(small_model("divide")).unwrap();
    let (earlier, first_helper) = (divide(&model, 6, 3).unwrap(), engine.helper_pid().unwrap());
    assert_fails(divide(&model, i64::MIN, -1), ErrorKind::Crashed, &["SIGFPE"]);
    assert_eq!(earlier.tensor::<i64>("y").unwrap().data(), [2]);
    assert_eq!(divide(&model, 8, 2).unwrap().tensor::<i64>("y").unwrap().data(), [4]);
    assert!(first_helper.is_some() && engine.helper_pid().unwrap() != first_helper);
}

#[test]
fn a_provider_needs_isolation_and_the_cpu_is_a_choice() {
    let absent = ModelOptions::new().provider(Provider::new("absent").option("device_id", "0"));
    let here = plugin().start_with(&engine_options().isolation(Isolation::InProcess)).unwrap();
    assert_eq!(here.helper_pid(), Ok(None));
    assert_fails(here.load_with(ebb_tests::iris(), &absent), ErrorKind::Unsupported, &["isolation"]);

    let engine = plugin().start_with(&isolated()).unwrap();
    assert_eq!(engine.info().providers.last().unwrap(), "CPUExecutionProvider");
    assert_fails(engine.load_with(ebb_tests::iris(), &absent), ErrorKind::Unsupported, &["absent", "CPU"]);
    let model = engine.load_with(ebb_tests::iris(), &absent.provider("cpu")).unwrap();
    assert_eq!(model.info().providers, ["CPUExecutionProvider"]);
    let missing = plugin().start_with(&isolated().provider_library("./missing.so"));
    assert!(missing.unwrap_err().message().contains("missing.so"));
}

#[test]
fn regions_serve_runs_and_bindings_and_hold_off_the_unload() {
    let path = own_plugin("regions");
    let plugin = Plugin::open(&path).unwrap();
    let engine = plugin.start_with(&engine_options()).unwrap();
    let model = engine.load(small_model("arithmetic")).unwrap();
    let region = || engine.create_region::<f32>([2]).unwrap();
    let (mut a, mut sum) = (region(), region());
    a.copy_from_slice(&[1.0, 2.0]);
    model
        .request()
        .input("a", a.view())
        .input("b", a.view())
        .output_into("sum", sum.as_buffer())
        .run()
        .unwrap();
    assert_eq!(*sum, [2.0, 4.0]);

    let binder = model.bind().input_region("a", a).input("b", floats(&[3.0, 4.0]));
    let mut binding = binder.output_into_region("product", region()).build().unwrap();
    binding.data_mut::<f32>("a").unwrap()[0] = 5.0;
    binding.run().unwrap();
    assert_eq!(binding.tensor::<f32>("product").unwrap().data(), [15.0, 8.0]);
    drop(binding);

    assert!(engine.create_region::<u8>([0]).unwrap().is_empty());
    assert_fails(engine.create_region::<bool>([1]), ErrorKind::InvalidArgument, &["bool"]);
    assert_fails(engine.create_region::<f32>([1 << 50]), ErrorKind::OutOfMemory, &[]);
    assert_eq!(plugin.unload(), Ok(Unloaded::Deferred));
    assert_eq!(*sum, [2.0, 4.0]);
    drop(sum);
    assert!(!is_mapped(&path));
}
