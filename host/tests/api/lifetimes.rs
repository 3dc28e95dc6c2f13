//! Dropping things in every order, and shutdown against everything that could still use the engine.

use crate::*;
use ebb_host::{CancelToken, DynRef, DynTensor, OnDemand, TensorRef, Unloaded, Value};
use ebb_tests::iris;
use std::any::Any;
use std::os::unix::thread::JoinHandleExt;
use std::sync::Barrier;
use std::thread;

fn open(path: &Path) -> (Plugin, Engine, Model) {
    let plugin = Plugin::open(path).unwrap();
    let engine = plugin.start_with(&engine_options()).unwrap();
    let model = engine.load(iris()).unwrap();
    (plugin, engine, model)
}

/// Checked by the compiler.
const _: fn() = || {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Plugin, Engine, Model, Outputs, Value, CancelToken, OnDemand, Error)>();
    shareable::<(DynTensor, DynRef<'_>, TensorRef<'_, f32>, ebb_host::Lease<'_>, ebb_host::Request<'_>)>();
};

#[test]
fn the_library_leaves_with_the_last_handle_in_any_order() {
    let path = own_plugin("orders");
    let mut random = random(1);
    for last in 0..12 {
        let (plugin, engine, model) = open(&path);
        let outputs = classify(&model).unwrap();
        let token = engine.cancel_token().unwrap();
        let value = outputs.value("output_label").unwrap();
        let mut handles: Vec<Box<dyn Any>> = vec![
            Box::new(plugin),
            Box::new(engine),
            Box::new(model),
            Box::new(outputs),
            Box::new(value),
            Box::new(token),
        ];
        let last = handles.remove(last % 6);
        while !handles.is_empty() {
            handles.remove(random(handles.len()));
        }
        assert!(is_mapped(&path));
        if let Some(model) = last.downcast_ref() {
            assert_labels(&classify(model).unwrap());
        } else if let Some(outputs) = last.downcast_ref() {
            assert_labels(outputs);
        } else if let Some(value) = last.downcast_ref::<Value>() {
            assert_eq!(value.tensor::<i64>().unwrap().data(), [1, 0, 2]);
        }
        drop(last);
        assert!(!is_mapped(&path));
    }
}

#[test]
fn handles_are_stale_after_unload() {
    let path = own_plugin("stale");
    let (plugin, engine, model) = open(&path);
    let outputs = classify(&model).unwrap();
    let token = engine.cancel_token().unwrap();
    let value = outputs.value("output_label").unwrap();
    let copy = value.tensor::<i64>().unwrap().to_tensor();
    assert_eq!(plugin.unload(), Ok(Unloaded::Gone));
    assert!(!is_mapped(&path));

    let stale = ErrorKind::InvalidHandle;
    assert_fails(classify(&model), stale, &["shut down"]);
    assert_fails(engine.load(iris()), stale, &[]);
    assert_fails(model.memory(), stale, &[]);
    assert_fails(outputs.dyn_tensor("output_label"), stale, &[]);
    assert_fails(value.to_owned_value(), stale, &[]);
    assert_eq!((token.cancel(), engine.shutdown()), (Ok(()), Ok(())));
    assert_eq!((copy.data(), &*model.info().inputs[0].name), (&[1, 0, 2][..], "input"));
}

#[test]
fn a_view_defers_unload_until_it_is_dropped() {
    let path = own_plugin("deferred");
    let (plugin, engine, model) = open(&path);
    let outputs = classify(&model).unwrap();
    let labels = outputs.tensor::<i64>("output_label").unwrap();
    assert_fails(engine.shutdown(), ErrorKind::Busy, &["still borrowed"]);
    assert_eq!(plugin.unload(), Ok(Unloaded::Deferred));
    assert!(is_mapped(&path));
    assert_eq!(labels.data(), [1, 0, 2]);
    drop(labels);
    assert!(!is_mapped(&path));
    assert_fails(classify(&model), ErrorKind::InvalidHandle, &[]);
}

#[test]
fn unload_tells_of_another_user_and_leaves_it_running() {
    let path = own_plugin("two-users");
    let (first, _, _) = open(&path);
    let (second, _, model) = open(&path);
    assert_eq!(first.unload(), Ok(Unloaded::InUseElsewhere));
    assert_labels(&classify(&model).unwrap());
    assert_eq!(second.unload(), Ok(Unloaded::Gone));
}

#[test]
fn shutdown_ends_one_engine_and_its_values_suit_no_other() {
    let plugin = plugin();
    let [first, second] = [(); 2].map(|()| plugin.start_with(&engine_options()).unwrap());
    let [doomed, model] = [&first, &second].map(|engine| engine.load(iris()).unwrap());
    let foreign = first.create_tensor(&Tensor::new([1, 4], [0f32; 4]).unwrap()).unwrap();
    assert_fails(model.run([("input", &foreign)]), ErrorKind::InvalidHandle, &[]);
    first.shutdown().unwrap();
    assert_fails(classify(&doomed), ErrorKind::InvalidHandle, &[]);
    assert_labels(&classify(&model).unwrap());
}

#[test]
fn unload_races_with_threads_that_run_and_read() {
    let path = own_plugin("race");
    for _ in 0..20 {
        let (plugin, _engine, model) = open(&path);
        let started = Barrier::new(4);
        let once = || {
            assert_eq!(classify(&model)?.tensor::<i64>("output_label")?.data(), [1, 0, 2]);
            Ok::<_, Error>(())
        };
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    let first = once();
                    started.wait();
                    first.unwrap();
                    let error = std::iter::repeat_with(once).find_map(Result::err).unwrap();
                    assert!(
                        matches!(error.kind(), ErrorKind::Cancelled | ErrorKind::InvalidHandle),
                        "{error}"
                    );
                });
            }
            started.wait();
            assert_ne!(plugin.unload().unwrap(), Unloaded::InUseElsewhere);
        });
        assert!(!is_mapped(&path));
    }
}

fn processor_time<T>(thread: &thread::JoinHandle<T>) -> Duration {
    let mut clock = 0;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the thread has not been joined, and both answers go to valid places.
    unsafe {
        assert_eq!(libc::pthread_getcpuclockid(thread.as_pthread_t(), &mut clock), 0);
        assert_eq!(libc::clock_gettime(clock, &mut time), 0);
    }
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[test]
fn unload_cancels_an_endless_run() {
    let plugin = Plugin::open(own_plugin("endless")).unwrap();
    let model = plugin.start_with(&engine_options()).unwrap().load(small_model("count")).unwrap();
    let run = thread::spawn(move || model.run([("n", TensorView::scalar(&i64::MAX))]));
    wait_until(|| processor_time(&run) > Duration::from_millis(20));
    assert_eq!(plugin.unload(), Ok(Unloaded::Gone));
    assert_fails(run.join().unwrap(), ErrorKind::Cancelled, &[]);
}

#[test]
fn unload_from_a_callback_is_refused_and_happens_later() {
    let path = own_plugin("from-callback");
    let (plugin, engine, model) = open(&path);
    let mut plugin = Some(plugin);
    let unload = |_| {
        if let Some(plugin) = plugin.take() {
            assert_fails(plugin.unload(), ErrorKind::Busy, &[]);
        }
    };
    let late = engine.loader(&Default::default()).progress(unload).file(iris());
    assert!(plugin.is_none() && is_mapped(&path));
    assert_eq!(classify(&model).unwrap().tensor::<i64>("output_label").unwrap().data(), [1, 0, 2]);
    drop((late, engine, model));
    assert!(!is_mapped(&path));
}

#[cfg(feature = "bundled")]
#[test]
fn bundled_copies_are_independent() {
    let [first, second] = [(); 2].map(|()| Plugin::bundled().unwrap());
    let model = second.start_with(&engine_options()).unwrap().load(iris()).unwrap();
    assert_eq!(first.unload(), Ok(Unloaded::Gone));
    assert_labels(&classify(&model).unwrap());
    assert_eq!(second.unload(), Ok(Unloaded::Gone));
}
