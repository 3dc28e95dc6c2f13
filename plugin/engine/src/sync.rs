//! What the modules that have loom models synchronize with. In this crate's unit tests these are loom's, so whatever
//! uses them is tested inside `model`.

#[cfg(test)]
use loom::sync;
#[cfg(not(test))]
use std::sync;

pub use sync::atomic::{AtomicBool, AtomicUsize, fence};
pub use sync::{Condvar, Mutex};

/// Poisoning is ignored, since shutting down must still work after a panic.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Runs `scenario` under every schedule that has at most three preemptions, which takes seconds.
/// `LOOM_MAX_PREEMPTIONS` sets another number.
#[cfg(test)]
pub(crate) fn model(scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(scenario);
}
