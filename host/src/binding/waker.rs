//! The thread that wakes a task when a submitted run ends.
//!
//! The plugin calls no code of ours on its threads, and a future cannot ask an unknown executor to watch a
//! descriptor. So a thread of our own does the waiting.

use crate::shared::Shared;
use crate::sync::lock;
use crate::{Error, ErrorKind, Result};
use ebb_ffi::ebb_binding;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::task::Waker;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// How long a drop waits for a wake to return.
const PATIENCE: Duration = Duration::from_millis(500);

pub struct Watcher {
    orders: Arc<Orders>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Default)]
struct Orders {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The task to wake when the run has ended.
    waker: Option<Waker>,
    /// Whether the thread is in the executor's code.
    is_waking: bool,
    is_ending: bool,
}

impl Watcher {
    pub fn start(shared: &Arc<Shared>, id: ebb_binding) -> Result<Self> {
        let shared = Arc::downgrade(shared);
        let orders = Arc::<Orders>::default();
        let own_orders = orders.clone();
        let thread =
            thread::Builder::new().name("ebb-waker".into()).spawn(move || watch(&own_orders, &shared, id));
        let refused = |cause| {
            Error::new(ErrorKind::Busy, format!("cannot start the thread that a future needs: {cause}"))
        };
        Ok(Self { orders, thread: Some(thread.map_err(refused)?) })
    }

    /// Wakes this task, and no earlier one, when no run is under way.
    pub fn wake_when_ended(&self, waker: &Waker) {
        let _earlier = lock(&self.orders.state).waker.replace(waker.clone());
        self.orders.changed.notify_all();
    }

    /// Wakes no task from now on.
    pub fn dismiss(&self) {
        let mut state = lock(&self.orders.state);
        state.is_ending = true;
        let _unwanted = state.waker.take();
        drop(state);
        self.orders.changed.notify_all();
    }
}

fn watch(orders: &Orders, shared: &Weak<Shared>, id: ebb_binding) {
    loop {
        let mut state = lock(&orders.state);
        state.is_waking = false;
        orders.changed.notify_all();
        let is_idle = |state: &mut State| state.waker.is_none() && !state.is_ending;
        if orders.changed.wait_while(state, is_idle).unwrap_or_else(PoisonError::into_inner).is_ending {
            return;
        }
        if let Some(shared) = shared.upgrade() {
            wait_for_end(&shared, id);
        }
        // If the task has submitted another run by now, it finds that pending and asks again.
        let mut state = lock(&orders.state);
        let Some(waker) = state.waker.take() else { continue };
        state.is_waking = true;
        drop(state);
        // The panic has been reported, and later tasks still need waking.
        let _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
    }
}

/// Whether the plugin has a run of the binding that has not ended. If not, this gives the outcome of the last.
#[inline]
pub fn poll(shared: &Shared, id: ebb_binding) -> std::task::Poll<Result<()>> {
    let mut is_pending = false;
    let outcome = shared.call(|api, error| {
        // SAFETY: the plugin checks the handle.
        let status = unsafe { (api.poll)(id, error) };
        is_pending = status == ebb_ffi::EBB_PENDING;
        if is_pending { ebb_ffi::EBB_OK } else { status }
    });
    if is_pending { std::task::Poll::Pending } else { std::task::Poll::Ready(outcome) }
}

/// Only `poll` is sure that a run has ended: `wait` is also refused in a callback, and during a shutdown.
pub fn wait_for_end(shared: &Shared, id: ebb_binding) {
    // SAFETY: the plugin checks the handle.
    while shared.call(|api, error| unsafe { (api.wait)(id, error) }).is_err() && poll(shared, id).is_pending()
    {
        thread::sleep(Duration::from_micros(200));
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.dismiss();
        // In the executor's code, the thread may be this one, or be waiting for a lock that this one holds. It then
        // ends by itself.
        let Some(thread) = self.thread.take().filter(|thread| thread.thread().id() != thread::current().id())
        else {
            return;
        };
        let waited = self
            .orders
            .changed
            .wait_timeout_while(lock(&self.orders.state), PATIENCE, |state| state.is_waking);
        let is_waking = waited.unwrap_or_else(PoisonError::into_inner).0.is_waking;
        if !is_waking {
            let _ = thread.join();
        }
    }
}
