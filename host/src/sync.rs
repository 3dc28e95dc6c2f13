//! Locking, for the whole crate.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison: no lock in this crate guards state that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
