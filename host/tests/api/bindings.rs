//! Bindings, state in place, adapters and run settings.

use crate::*;
use ebb_host::Buffer;
use std::os::fd::{AsRawFd, OwnedFd};
use std::task::Poll;

fn is_readable(descriptor: &OwnedFd, timeout_ms: i32) -> bool {
    let mut wanted = libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: there is one entry.
    unsafe { libc::poll(&mut wanted, 1, timeout_ms) == 1 }
}

#[test]
fn a_binding_owns_its_tensors_and_outlives_its_model() {
    let binder = |model: Model| {
        let binder = model.bind().input("a", floats(&[1., 2.])).input("b", floats(&[3., 4.]));
        binder.output_into("sum", floats(&[0.; 2])).output("product").build().unwrap()
    };
    let mut binding = binder(load("arithmetic"));
    assert_fails(binding.outputs(), ErrorKind::InvalidArgument, &["no result"]);
    binding.run().unwrap();
    let first = binding.outputs().unwrap();
    binding.data_mut("a").unwrap().fill(10f32);
    binding.run().unwrap();
    assert_eq!(binding.tensor::<f32>("sum").unwrap().data(), [13., 14.]);
    assert_eq!(first.tensor::<f32>("product").unwrap().data(), [3., 8.]);

    for name in ["a", "b", "sum"] {
        binding.replace(name, floats(&[5.])).unwrap();
    }
    assert_fails(
        binding.replace("a", Tensor::new([1], [1i64]).unwrap()),
        ErrorKind::InvalidArgument,
        &["int64"],
    );
    binding.run().unwrap();
    assert_eq!(binding.tensor::<f32>("sum").unwrap().data(), [10.]);
    assert_fails(binding.tensor::<i64>("sum"), ErrorKind::InvalidArgument, &["float32"]);
    assert_fails(binding.tensor::<f32>("product"), ErrorKind::InvalidArgument, &["no tensor"]);
    assert_fails(binding.submit(), ErrorKind::InvalidArgument, &["BACKGROUND"]);
}

#[test]
fn state_stays_in_place_in_a_request_and_in_a_binding() {
    let model = load("arithmetic");
    let (one, mut state) = (floats(&[1.]), [5f32]);
    let mut request = model.request();
    request.input("b", &one).in_place("a", "sum", Buffer::new(&[1], &mut state).unwrap());
    request.run().unwrap();
    request.run().unwrap();
    drop(request);
    assert_eq!(state, [7.]);

    let mut binding = model.bind().input("b", one).in_place("a", "sum", floats(&[0.])).build().unwrap();
    (0..3).for_each(|_| binding.run().unwrap());
    assert_eq!(binding.tensor::<f32>("a").unwrap().data(), [3.]);
}

#[test]
fn state_is_fed_back_and_starts_again() {
    let engine = engine();
    let model = engine.load(small_model("append")).unwrap();
    let binder = model.bind().input("past", floats(&[])).input("x", floats(&[2.]));
    let mut binding =
        binder.output_into("total", floats(&[0.])).feed_back("present", "past").build().unwrap();
    let total_of_three_runs = |binding: &mut Binding| {
        (0..3).for_each(|_| binding.run().unwrap());
        binding.tensor::<f32>("total").unwrap().data()[0]
    };
    assert_eq!(total_of_three_runs(&mut binding), 6.);
    assert_fails(binding.data_mut::<f32>("past"), ErrorKind::InvalidArgument, &["fed back"]);
    let saved = binding.outputs().unwrap().value("present").unwrap();
    binding.replace("past", floats(&[100.])).unwrap();
    assert_eq!(total_of_three_runs(&mut binding), 106.);
    binding.replace_value("past", &saved).unwrap();
    assert_eq!(total_of_three_runs(&mut binding), 12.);
}

#[test]
fn a_submitted_run_has_the_tensors_until_it_is_seen_to_end() {
    let mut binding = counting(&engine(), 1000);
    let descriptor = binding.descriptor().unwrap();
    binding.submit().unwrap();
    assert!(is_readable(&descriptor, 60_000));
    assert_fails(binding.tensor::<i64>("y"), ErrorKind::Busy, &["submitted"]);
    assert_fails(binding.data_mut::<i64>("n"), ErrorKind::Busy, &["submitted"]);
    assert_fails(binding.run(), ErrorKind::Busy, &["submitted"]);
    assert_eq!(binding.poll(), Poll::Ready(Ok(())));
    assert!(!is_readable(&descriptor, 0));
    assert_eq!(binding.tensor::<i64>("y").unwrap().data(), [1000]);
}

#[test]
fn dropping_or_unloading_stops_a_submitted_run() {
    let plugin = Plugin::open(own_plugin("submitted")).unwrap();
    let engine = plugin.start_with(&engine_options()).unwrap();
    let [mut dropped, mut kept] = [(); 2].map(|()| counting(&engine, i64::MAX));
    dropped.submit().unwrap();
    kept.submit().unwrap();
    drop(dropped);
    assert!(kept.poll().is_pending());
    assert!(plugin.unload().unwrap().is_gone());
    assert_fails(kept.wait(), ErrorKind::InvalidHandle, &[]);
    assert_eq!(kept.tensor::<i64>("n").unwrap().data(), [i64::MAX]);
}

#[test]
fn a_binding_has_a_timeout_and_a_token() {
    let engine = engine();
    let (model, token) = (engine.load(small_model("count")).unwrap(), engine.cancel_token().unwrap());
    let binder = model.bind().input("n", Tensor::new([], [i64::MAX]).unwrap());
    let mut binding = binder.timeout(Duration::from_millis(10)).token(&token).build().unwrap();
    assert_fails(binding.run(), ErrorKind::TimedOut, &[]);
    token.cancel().unwrap();
    assert_fails(binding.run(), ErrorKind::Cancelled, &[]);
}

#[test]
fn adapters_and_settings_hold_for_one_request_or_binding() {
    let engine = engine();
    let model = engine.load(small_model("adaptable")).unwrap();
    let path = small_model("ten").with_extension("onnx_adapter");
    let x = floats(&[1.]);
    let y = |outputs: Result<Outputs>| outputs.unwrap().tensor::<f32>("y").unwrap()[0];

    let adapter = engine.load_adapter(&path).unwrap();
    assert_eq!(y(model.request().input("x", &x).adapter(&adapter).run()), 11.);
    let wrong =
        model.request().input("x", &x).setting("memory.enable_memory_arena_shrinkage", "nowhere").run();
    assert_fails(wrong, ErrorKind::InvalidArgument, &["nowhere"]);
    assert_eq!(y(model.run([("x", &x)])), 1.);

    let adapter = engine.load_adapter_bytes(&std::fs::read(path).unwrap()).unwrap();
    let mut binding = model.bind().input("x", x).adapter(&adapter).build().unwrap();
    drop(adapter);
    binding.run().unwrap();
    assert_eq!(y(binding.outputs()), 11.);
    assert_fails(engine.load_adapter_bytes(b"no adapter"), ErrorKind::InvalidModel, &[".onnx_adapter"]);
}
