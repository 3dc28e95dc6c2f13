//! When an engine may shut down and its library be closed. This module never calls the plugin itself.
//!
//! The plugin refuses stale handles, but there are two things that it cannot know of, so they are counted
//! here:
//! - *Calls*: threads that are about to enter it, or are just leaving. The library stays open for them.
//! - *Views*: Rust references into the engine's memory. Shutdown is deferred until there are none.
//!
//! Handles are not counted, so a forgotten model or result holds nothing back.
//!
//! Only the plugin knows whether it accepts a shutdown: it refuses one from a callback or after a fork. So an
//! *attempt* at shutdown changes nothing that another thread could take for a closed engine. Calls go on, and
//! new views wait until the plugin has decided.

#[cfg(test)]
mod model_check;

#[cfg(test)]
use loom::sync::{Condvar, Mutex, MutexGuard, atomic::AtomicUsize};
#[cfg(not(test))]
use std::sync::{Condvar, Mutex, MutexGuard, atomic::AtomicUsize};

use crate::{Error, ErrorKind, Result};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Set in either count to refuse increments.
const BLOCKED: usize = 1 << 63;
/// Set in the count of views: whoever brings it to zero must shut the engine down.
const SHUTDOWN_WANTED: usize = 1 << 62;
/// The bits of a count that are no flag.
const COUNT: usize = SHUTDOWN_WANTED - 1;

/// The life of one engine, which holds the library `L` open.
pub struct Lifecycle<L> {
    /// Blocked once the plugin has shut the engine down.
    calls: AtomicUsize,
    /// Blocked during attempts, and for good after one that succeeds. Its flags change only under `state`.
    views: AtomicUsize,
    /// Never locked during a call on the plugin, whose callbacks may come back here.
    state: Mutex<State<L>>,
    attempt_ended: Condvar,
    /// The process that it began in.
    process: u32,
}

struct State<L> {
    library: Option<L>,
    /// How many threads are trying to shut the engine down. The plugin lets at most one succeed.
    attempts: usize,
    /// The process that the first of those threads is in. The child of a fork has none of its parent's.
    attempting_process: u32,
    /// The engine is gone, and `library` has been taken.
    is_down: bool,
}

/// What became of a request to shut down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shutdown {
    /// The engine is gone. Except in the child of a fork, it no longer holds the library open.
    Done,
    /// A view still points into the engine, and the last one to go will shut it down.
    Deferred,
}

#[cold]
fn closed() -> Error {
    Error::new(ErrorKind::InvalidHandle, "the engine has shut down; start another and load the model again")
}

/// Adds one to a count unless it is blocked, and says whether it did. Adding first and taking it back would
/// let a thread that keeps trying hold up shutdown.
#[inline]
fn try_add(count: &AtomicUsize) -> bool {
    count.fetch_update(Acquire, Relaxed, |word| (word & BLOCKED == 0).then_some(word + 1)).is_ok()
}

/// Gives way to a thread that is a few instructions from the end of its step.
#[cold]
fn back_off() {
    #[cfg(test)]
    loom::thread::yield_now();
    #[cfg(not(test))]
    std::thread::sleep(std::time::Duration::from_micros(50));
}

impl<L> Lifecycle<L> {
    pub fn new(library: L) -> Self {
        Self {
            calls: AtomicUsize::new(0),
            views: AtomicUsize::new(0),
            state: Mutex::new(State {
                library: Some(library),
                attempts: 0,
                attempting_process: 0,
                is_down: false,
            }),
            attempt_ended: Condvar::new(),
            process: std::process::id(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State<L>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `call` with the library held open, unless the engine has shut down.
    #[inline]
    pub fn call<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.call_if_open(call).unwrap_or_else(|| Err(closed()))
    }

    /// The same, but it allocates nothing and takes no lock.
    #[inline]
    pub fn call_if_open<T>(&self, call: impl FnOnce() -> T) -> Option<T> {
        if !try_add(&self.calls) {
            return None;
        }
        let outcome = call();
        self.calls.fetch_sub(1, Release);
        Some(outcome)
    }

    /// Counts a new view, which [`end_view`](Self::end_view) must end. For as long as an attempt blocks that,
    /// it repeats `ask`, a call on the engine, and gives up with its error.
    ///
    /// Waiting for the attempt instead could deadlock, because shutdown waits for callbacks, and this thread
    /// may be in one. `ask` fails in a callback, and also as soon as the plugin has accepted the attempt.
    #[inline]
    pub fn begin_view(&self, mut ask: impl FnMut() -> Result<()>) -> Result<()> {
        while !try_add(&self.views) {
            ask()?;
            back_off();
        }
        Ok(())
    }

    /// Says whether this was the last view of an engine that the caller must now shut down.
    #[inline]
    #[must_use]
    pub fn end_view(&self) -> bool {
        self.views.fetch_sub(1, Release) == SHUTDOWN_WANTED | 1
    }

    /// Gets a report that points into the engine, and copies it while no shutdown can begin. Unlike a view,
    /// this delays a shutdown rather than defers it. `copy` must not call the plugin.
    pub fn copy<R, T>(&self, mut get: impl FnMut() -> Result<R>, copy: impl FnOnce(&R) -> T) -> Result<T> {
        loop {
            let report = get()?;
            let state = self.state();
            if state.attempts == 0 && !state.is_down {
                return Ok(copy(&report));
            }
            drop(state);
            back_off();
        }
    }

    /// Shuts the engine down with `ask_plugin`, which runs only while there is no view. If another thread is
    /// already doing so, this waits until it is done. After an error, the engine goes on as before.
    pub fn shut_down(&self, ask_plugin: impl FnOnce() -> Result<()>) -> Result<Shutdown> {
        let mut state = self.state();
        if state.is_down {
            return Ok(Shutdown::Done);
        }
        if !self.block_views_or_defer() {
            return Ok(Shutdown::Deferred);
        }
        if state.attempts == 0 {
            state.attempting_process = std::process::id();
        }
        state.attempts += 1;
        drop(state);

        let answer = self.call(ask_plugin);
        if answer.is_ok() {
            self.close_library();
        }

        let mut state = self.state();
        state.attempts -= 1;
        state.is_down |= answer.is_ok();
        if state.attempts == 0 && !state.is_down {
            self.views.fetch_and(!BLOCKED, Release);
        }
        self.attempt_ended.notify_all();

        let Err(error) = answer else { return Ok(Shutdown::Done) };
        if error.kind() != ErrorKind::InvalidHandle {
            return Err(error);
        }
        // The parent's attempt had succeeded at the fork, and nobody in this process will say so. The
        // library is left open, as after any fork.
        if state.attempting_process != std::process::id() {
            state.is_down = true;
            std::mem::forget(state.library.take());
        }
        // Another attempt came first. It cannot be waiting for this thread, since the plugin would have
        // refused a callback with another error.
        while state.attempts > 0 && !state.is_down {
            state = self.attempt_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        if state.is_down { Ok(Shutdown::Done) } else { Err(error) }
    }

    /// Blocks new views and gives true if there is none. Otherwise it leaves shutdown to the last of them.
    fn block_views_or_defer(&self) -> bool {
        let has_no_view = |word: usize| word & COUNT == 0;
        let set_flag = |word| Some(word | if has_no_view(word) { BLOCKED } else { SHUTDOWN_WANTED });
        let (Ok(before) | Err(before)) = self.views.fetch_update(AcqRel, Acquire, set_flag);
        has_no_view(before)
    }

    fn close_library(&self) {
        self.calls.fetch_or(BLOCKED, Relaxed);
        // The plugin has awaited its calls and refuses new ones, so those still counted are about to end.
        while self.calls.load(Acquire) != BLOCKED {
            // Unless they are those of threads that a fork has left behind.
            if self.process != std::process::id() {
                return std::mem::forget(self.state().library.take());
            }
            back_off();
        }
        let library = self.state().library.take();
        // This may be the `dlclose`, so it comes after the lock has been released.
        drop(library);
    }

    /// Stops counting views that were leaked. The exclusive borrow shows that no other is left.
    pub fn forget_views(&mut self) {
        self.views.fetch_and(!COUNT, Relaxed);
    }

    /// Leaves the library open for good.
    pub fn leak_library(&mut self) {
        std::mem::forget(self.state().library.take());
    }
}
