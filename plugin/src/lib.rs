//! The Ebb plugin: ONNX inference in a library that unloads without a trace.
//!
//! Each layer uses only those below it: `abi`, `engine`, `weights`, `ort`, `capsule`.
//! `docs/architecture.md` says what each is for.

mod abi;
mod capsule;
#[forbid(unsafe_code)]
mod engine;
#[forbid(unsafe_code)]
mod error;
mod ort;
#[forbid(unsafe_code)]
mod weights;

#[cfg(not(panic = "unwind"))]
compile_error!("Ebb never aborts its host, so it must be built with panic = \"unwind\"");

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. A panic has already been reported as `EBB_INTERNAL`, and shutdown must still work after it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
