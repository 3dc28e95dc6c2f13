//! What `gate` and `cancel` synchronize with. In this crate's unit tests these are loom's, so whatever uses
//! them is tested inside `loom::model`.

#[cfg(test)]
use loom::sync;
#[cfg(not(test))]
use std::sync;

pub use sync::atomic::{AtomicBool, AtomicUsize};
pub use sync::{Condvar, Mutex};

/// Poisoning is ignored, since shutting down must still work after a panic.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
