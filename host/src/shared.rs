//! What all handles of one engine share, and the two counts that make shutdown sound in safe code.
//!
//! The plugin itself refuses stale handles. It cannot know of two other things:
//! - A thread that is about to enter it, or is just leaving. *Calls* are counted, and the library is let go
//!   only when there are none.
//! - A Rust reference into its memory. *Pins* are counted, and the engine shuts down only when there are none.
//!
//! Handles are not counted, so a forgotten model or result holds nothing back.

use crate::library::Library;
use crate::{Error, ErrorKind, Result, raw};
use ebb_ffi::{EBB_INVALID_HANDLE, EBB_OK, ebb_api, ebb_engine, ebb_error, ebb_status, ebb_token};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// In either count: no more are admitted.
const CLOSED: usize = 1 << 63;
/// In the count of pins: shut down when it reaches zero.
const WANTED: usize = 1 << 62;

/// No lock in this crate guards state that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct Shared {
    pub id: ebb_engine,
    /// Callable only while a call is counted.
    api: ebb_api,
    /// Taken by whoever shuts the engine down.
    library: Mutex<Option<Arc<Library>>>,
    calls: AtomicUsize,
    pins: AtomicUsize,
}

#[cold]
fn closed() -> Error {
    Error::new(ErrorKind::InvalidHandle, "the engine has shut down; start another and load the model again")
}

impl Shared {
    pub fn new(library: Arc<Library>, id: ebb_engine) -> Self {
        let (calls, pins) = Default::default();
        Self { id, api: library.api, library: Mutex::new(Some(library)), calls, pins }
    }

    /// Makes a call of the ABI, with the library held open.
    #[inline]
    pub fn call(&self, call: impl FnOnce(&ebb_api, *mut ebb_error) -> ebb_status) -> Result<()> {
        // A refused call is never counted, or a thread that keeps trying could hold up shutdown.
        let admit = |calls| (calls & CLOSED == 0).then_some(calls + 1);
        self.calls.fetch_update(SeqCst, SeqCst, admit).map_err(|_| closed())?;
        let outcome = raw::checked(|error| call(&self.api, error));
        self.calls.fetch_sub(1, SeqCst);
        outcome
    }

    /// Makes a call that fills in a handle or a report.
    #[inline]
    pub fn get<T: Default>(
        &self,
        call: impl FnOnce(&ebb_api, &mut T, *mut ebb_error) -> ebb_status,
    ) -> Result<T> {
        let mut answer = T::default();
        self.call(|api, error| call(api, &mut answer, error))?;
        Ok(answer)
    }

    /// Releases a handle. After shutdown there is nothing to release, and a handle that is dropped inside a
    /// callback goes with its engine, so failure is no news.
    #[inline]
    pub fn release(&self, call: impl FnOnce(&ebb_api, *mut ebb_error) -> ebb_status) {
        let _ = self.call(call);
    }

    /// Runs `copy` while the engine's memory is sure to stay. It must not call the plugin.
    pub fn copy<T>(&self, copy: impl FnOnce() -> T) -> Result<T> {
        lock(&self.library).as_ref().map(|_| copy()).ok_or_else(closed)
    }

    #[inline]
    pub fn pin(&self) -> Result<Pin<'_>> {
        let admitted = self.pins.fetch_add(1, SeqCst) & CLOSED == 0;
        let pin = Pin(self);
        if admitted { Ok(pin) } else { Err(closed()) }
    }

    /// Shuts down now and gives true, or gives false and leaves that to the last pin.
    pub fn shut_down(&self) -> Result<bool> {
        // The flags of both counts change only under this lock.
        let mut slot = lock(&self.library);
        if slot.is_none() {
            return Ok(true);
        }
        // Other threads must not see an engine closed whose shutdown is then refused. The plugin refuses every
        // call from a callback or after a fork, so one that has no effect finds that out.
        if self.pins.load(SeqCst) & !WANTED == 0 {
            // SAFETY: `slot` holds the library open, and no token has the id zero.
            raw::checked(|error| match unsafe { (self.api.release_token)(ebb_token::default(), error) } {
                EBB_INVALID_HANDLE => EBB_OK,
                status => status,
            })?;
        }
        self.pins.fetch_or(WANTED, SeqCst);
        if self.pins.compare_exchange(WANTED, WANTED | CLOSED, SeqCst, SeqCst).is_err() {
            return Ok(false);
        }
        self.calls.fetch_or(CLOSED, SeqCst);
        let library = slot.take();
        drop(slot);
        // SAFETY: `library` is open, and no reference into the engine exists or can be made.
        if let Err(error) = raw::checked(|error| unsafe { (self.api.shutdown)(self.id, error) }) {
            // Too many threads are inside, memory ran out, or the last pin went just now and this is a
            // callback. The engine goes on, and the last handle tries again.
            let mut slot = lock(&self.library);
            *slot = library;
            self.pins.fetch_and(!(WANTED | CLOSED), SeqCst);
            self.calls.fetch_and(!CLOSED, SeqCst);
            return Err(error);
        }
        // The plugin has awaited its calls, so those still counted are a few instructions from their end.
        while self.calls.load(SeqCst) != CLOSED {
            std::thread::sleep(Duration::from_micros(50));
        }
        Ok(true)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // Pins borrow `self`, so any that are still counted were forgotten.
        *self.pins.get_mut() = 0;
        match self.shut_down() {
            // Another thread's fork-time locks may be held for good, so the child leaves the library alone.
            Err(error) if error.kind() == ErrorKind::Forked => std::mem::forget(lock(&self.library).take()),
            Err(error) => tracing::warn!(target: "ebb", "an engine was dropped but stays loaded: {error}"),
            Ok(_) => {}
        }
    }
}

/// Holds off shutdown while a reference points into the engine.
pub struct Pin<'a>(&'a Shared);

impl Drop for Pin<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.0.pins.fetch_sub(1, SeqCst) == WANTED | 1 {
            // If this fails, the last handle tries again.
            let _ = self.0.shut_down();
        }
    }
}
