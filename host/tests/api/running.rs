//! Runs: values of every kind, chosen outputs, buffers, threads, cancel and timeouts.

use crate::*;
use ebb_host::{Buffer, DType, DynTensor, OwnedValue, ValueKind};
use std::thread;

#[test]
fn iris_gives_labels_and_a_sequence_of_maps() {
    let outputs = classify(&engine().load(ebb_tests::iris()).unwrap()).unwrap();
    assert_labels(&outputs);
    let probabilities = outputs.value("output_probability").unwrap();
    assert_eq!(probabilities.kind(), Ok(ValueKind::Sequence));
    let Ok(OwnedValue::Sequence(rows)) = probabilities.to_owned_value() else { panic!("not a sequence") };
    assert_eq!(rows.len(), 3);
    for (row, label) in rows.iter().zip([1, 0, 2]) {
        let OwnedValue::Map { keys, values } = row else { panic!("not a map") };
        assert_eq!(keys.typed::<i64>().unwrap().data(), [0, 1, 2]);
        assert!(values.typed::<f32>().unwrap().data()[label] > 0.5);
    }
    assert_fails(probabilities.entries(), ErrorKind::InvalidArgument, &["Map", "Sequence"]);
    assert_fails(
        outputs.tensor::<f32>("output_label"),
        ErrorKind::InvalidArgument,
        &["output_label", "int64", "float32"],
    );
    assert_fails(outputs.value("nothing"), ErrorKind::InvalidArgument, &["nothing"]);
}

#[test]
fn every_element_type_and_shape_comes_back_the_same() {
    let engine = engine();
    let mut random = random(2);
    // The runtime loads no model with complex numbers.
    for &dtype in DType::ALL.iter().filter(|dtype| !matches!(dtype, DType::Complex64 | DType::Complex128)) {
        let model = engine.load(small_model(&format!("echo{}", dtype.code()))).unwrap();
        let bound = if dtype == DType::Bool { 2 } else { 256 };
        let mut bytes = |count| (0..count).map(|_| random(bound) as u8).collect::<Vec<_>>();
        for shape in [&[][..], &[0], &[5], &[2, 0, 3], &[3, 1, 3]] {
            let tensor = match dtype.size_bytes(shape) {
                Ok(size) => DynTensor::from_bytes(dtype, shape, &bytes(size)).unwrap(),
                Err(_) => {
                    DynTensor::from_strings(shape, (0..shape.iter().product()).map(|i: usize| bytes(i * 9)))
                        .unwrap()
                }
            };
            let outputs = model.run([("x", &tensor)]).unwrap();
            let echo = outputs.dyn_tensor("x").unwrap();
            assert_eq!(echo.view(), tensor.view());
            let aliased =
                !echo.is_empty() && echo.bytes().is_some_and(|b| std::ptr::eq(b, tensor.bytes().unwrap()));
            assert!(!aliased, "the output points into the input, which may be freed first");
            assert_eq!(
                engine.create_tensor(&tensor).unwrap().to_owned_value(),
                Ok(OwnedValue::Tensor(tensor))
            );
        }
    }
}

#[test]
fn sequences_maps_and_optionals_go_in() {
    let engine = engine();
    let first = floats(&[1.0]);
    let second = floats(&[2.0, 3.0]);
    let model = engine.load(small_model("sequence")).unwrap();
    let element = engine.create_tensor(&first).unwrap();
    for elements in [vec![], vec![&element]] {
        let mut expected = vec![OwnedValue::Tensor(first.clone().into()); elements.len()];
        expected.push(OwnedValue::Tensor(second.clone().into()));
        let sequence = engine.create_sequence(DType::Float32, elements).unwrap();
        let outputs = model.request().input("s", &sequence).input("x", &second).run().unwrap();
        assert_eq!(outputs.value("longer").unwrap().to_owned_value(), Ok(OwnedValue::Sequence(expected)));
    }

    let map = engine.create_map(&DynTensor::from_strings([2], ["c", "a"]).unwrap(), &second).unwrap();
    let outputs = engine.load(small_model("map")).unwrap().run([("m", &map)]).unwrap();
    assert_eq!(outputs.tensor::<f32>("y").unwrap().data(), [3.0, 0.0, 2.0]);

    let model = engine.load(small_model("optional")).unwrap();
    for (outputs, has) in
        [(model.request().run().unwrap(), false), (model.run([("x", &first)]).unwrap(), true)]
    {
        assert_eq!(outputs.tensor::<bool>("has").unwrap().data(), [has]);
        assert_eq!(outputs.value("none").unwrap().to_owned_value(), Ok(OwnedValue::None));
    }
}

#[test]
fn outputs_can_be_chosen_buffered_and_fed_back() {
    let model = load("arithmetic");
    let a = floats(&[1.0, 2.0]);
    let b = floats(&[3.0, 4.0]);
    let inputs = [("a", &a), ("b", &b)];
    let mut sum = floats(&[0.0; 2]);
    let outputs =
        model.request().inputs(inputs).output_into("sum", sum.as_buffer()).output("product").run().unwrap();
    assert_eq!((sum.data(), outputs.tensor("product").unwrap().data()), (&[4.0, 6.0][..], &[3f32, 8.0][..]));
    assert_fails(outputs.value("sum"), ErrorKind::InvalidArgument, &["sum"]);

    let buffered = model.request().inputs(inputs).output_into("product", sum.as_buffer()).run().unwrap();
    assert_eq!(sum.data(), [3.0, 8.0]);
    assert_fails(buffered.value("product"), ErrorKind::InvalidArgument, &["buffer"]);
    let short = model.request().inputs(inputs).output_into("sum", floats(&[0.0]).as_buffer()).run();
    assert!(short.is_err());

    let mut state = outputs.value("product").unwrap();
    drop(outputs);
    for _ in 0..3 {
        let outputs = model.request().input("a", &state).input("b", &a).run().unwrap();
        state = outputs.value("sum").unwrap();
    }
    let outputs = model.request().input("a", &state.tensor::<f32>().unwrap()).input("b", &a).run().unwrap();
    assert_eq!(outputs.tensor::<f32>("sum").unwrap().data(), [7.0, 16.0]);
}

#[test]
fn no_invalid_bool_reaches_rust() {
    let model = load("bool");
    let odd = DynTensor::from_bytes(DType::Bool, [3], &[0, 1, 7]).unwrap();
    assert_fails(odd.typed::<bool>(), ErrorKind::InvalidArgument, &["0 and 1"]);
    let mut y = Tensor::new([3], [false; 3]).unwrap();
    model.request().input("x", &odd).output_into("y", y.as_buffer()).run().unwrap();
    assert_eq!(ebb_host::DynView::from(&y).bytes().unwrap(), [0, 1, 1]);
}

#[test]
fn many_inputs_with_long_names() {
    let model = load("many");
    let one = Tensor::scalar(1f32);
    let outputs = model.run(model.info().inputs.iter().map(|port| (&*port.name, &one))).unwrap();
    assert_eq!(outputs.tensor::<f32>("y").unwrap().data(), [12.0]);
}

#[test]
fn wrong_inputs_are_named_and_the_model_goes_on() {
    let model = load("gather");
    let wrong = ErrorKind::InvalidArgument;
    assert_fails(model.run([("j", &Tensor::scalar(0i64))]), wrong, &["j"]);
    assert_fails(model.run([("i\0", &Tensor::scalar(0i64))]), wrong, &["NUL"]);
    assert_fails(model.run([("i", &Tensor::scalar(0f32))]), wrong, &["int64", "float32"]);
    assert_fails(model.request().run(), wrong, &["i"]);
    assert_fails(model.run([("i", &Tensor::scalar(5i64))]), ErrorKind::RunFailed, &["Gather"]);
    assert_eq!(model.run([("i", &Tensor::scalar(1i64))]).unwrap().tensor::<f32>("y").unwrap().data(), [20.0]);
}

#[test]
fn threads_share_one_model() {
    let model = load("arithmetic");
    let threads = [1f32, 2.0, 3.0, 4.0].map(|x| {
        let model = model.clone();
        thread::spawn(move || {
            for _ in 0..200 {
                let input = floats(&[x]);
                let mut product = [0f32];
                let buffer = Buffer::new(&[1], &mut product).unwrap();
                model
                    .request()
                    .inputs([("a", &input), ("b", &input)])
                    .output_into("product", buffer)
                    .run()
                    .unwrap();
                assert_eq!(product, [x * x]);
            }
        })
    });
    for thread in threads {
        thread.join().unwrap();
    }
}

#[test]
fn cancel_and_timeout_stop_a_run_and_the_model_goes_on() {
    let model = load("count");
    let endless = Tensor::scalar(i64::MAX);
    for timeout in [Duration::ZERO, Duration::from_millis(20)] {
        assert_fails(model.request().input("n", &endless).timeout(timeout).run(), ErrorKind::TimedOut, &[]);
    }
    let token = model.cancel_token().unwrap();
    thread::scope(|scope| {
        let run = scope.spawn(|| model.request().input("n", &endless).token(&token).run());
        thread::sleep(Duration::from_millis(20));
        token.cancel().unwrap();
        assert_fails(run.join().unwrap(), ErrorKind::Cancelled, &[]);
    });
    let outputs = model.request().input("n", &Tensor::scalar(9i64)).timeout(Duration::MAX).run().unwrap();
    assert_eq!(outputs.tensor::<i64>("y").unwrap().data(), [9]);
}

#[cfg(feature = "half")]
#[test]
fn half_precision_is_typed() {
    let halves = |values: [f32; 2]| Tensor::new([2], values.map(half::f16::from_f32)).unwrap();
    let outputs = load("half").run([("x", &halves([1.5, -2.0]))]).unwrap();
    assert_eq!(outputs.tensor("y").unwrap().to_tensor(), halves([-1.5, 2.0]));
}
