//! Submitted runs as futures, on executors that know nothing of Ebb.

use crate::*;
use std::pin::pin;
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};

struct OnWake<F>(F);

impl<F: Fn() + Send + Sync + 'static> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    Arc::new(OnWake(on_wake)).into()
}

/// It polls only when it is woken.
fn block_on<T>(future: impl Future<Output = T> + Send) -> T {
    let (sender, wakes) = mpsc::channel();
    let waker = waker(move || _ = sender.send(()));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => wakes.recv_timeout(Duration::from_secs(60)).expect("it was never woken"),
        }
    }
}

/// A binding whose endless run is under way, and has a task that waits with `waker`.
fn waiting(engine: &Engine, token: &ebb_host::CancelToken, waker: &Waker) -> Binding {
    let model = engine.load(small_model("count")).unwrap();
    let binder = model.bind().input("n", Tensor::new([], [i64::MAX]).unwrap());
    let mut binding = binder.token(token).background().build().unwrap();
    assert!(pin!(binding.run_async()).poll(&mut Context::from_waker(waker)).is_pending());
    binding
}

#[test]
fn a_task_awaits_one_run_after_another() {
    let mut binding = counting(&engine(), 0);
    block_on(async {
        for steps in 0..500 {
            binding.data_mut("n").unwrap()[0] = steps;
            binding.run_async().await.unwrap();
            assert_eq!(binding.tensor::<i64>("y").unwrap().data(), [steps]);
        }
    });
}

#[test]
fn unloading_wakes_the_task() {
    let plugin = Plugin::open(own_plugin("future")).unwrap();
    let mut binding = counting(&plugin.start_with(&engine_options()).unwrap(), i64::MAX);
    binding.submit().unwrap();
    let unloading = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(50));
        plugin.unload().unwrap()
    });
    let kind = block_on(binding.finished()).unwrap_err().kind();
    assert!(matches!(kind, ErrorKind::Cancelled | ErrorKind::InvalidHandle), "{kind:?}");
    assert!(unloading.join().unwrap().is_gone());
}

#[test]
fn a_binding_is_dropped_under_the_lock_that_waking_takes() {
    let engine = engine();
    for is_being_woken in [false, true] {
        let (token, queue) = (engine.cancel_token().unwrap(), Arc::new(Mutex::new(())));
        let (sender, wakes) = mpsc::channel();
        let own_queue = queue.clone();
        let binding = waiting(
            &engine,
            &token,
            &waker(move || {
                let _ = sender.send(());
                drop(own_queue.lock());
            }),
        );
        let _locked = queue.lock().unwrap();
        if is_being_woken {
            token.cancel().unwrap();
            wakes.recv().unwrap();
        }
        drop(binding);
        assert!(wakes.try_recv().is_err());
    }
}
