//! The gate that every call on an engine passes, so that shutdown can wait for those that are inside.

use crate::sync::{AtomicUsize, Condvar, Mutex, lock};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Added to the count once the gate is closed.
const CLOSED: usize = 1 << 63;

/// Counts the calls that are inside an engine, until it is closed.
#[derive(Default)]
pub struct Gate {
    /// The flag and the count share a word, so a call and a shutdown cannot both miss each other.
    state: AtomicUsize,
    waiting: Mutex<()>,
    emptied: Condvar,
}

/// A call's place inside a gate. Whatever the call holds of the engine must drop before this does.
#[must_use]
pub struct Pass<'a>(&'a Gate);

/// The right and the duty to shut the engine down, which exactly one caller gets.
#[must_use]
pub struct ClosedGate<'a>(&'a Gate);

impl Gate {
    /// `None` once it is closed.
    #[inline]
    pub fn enter(&self) -> Option<Pass<'_>> {
        // A refused call is never counted, so one that keeps trying cannot hold up shutdown.
        let admit = |state: usize| (state & CLOSED == 0).then_some(state + 1);
        self.state.fetch_update(Acquire, Relaxed, admit).ok()?;
        Some(Pass(self))
    }

    /// `None` if it was closed before.
    pub fn close(&self) -> Option<ClosedGate<'_>> {
        let was_open = self.state.fetch_or(CLOSED, AcqRel) & CLOSED == 0;
        was_open.then_some(ClosedGate(self))
    }

    /// Whether it was closed a moment ago.
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.state.load(Relaxed) & CLOSED != 0
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        let was_last_of_closed = self.0.state.fetch_sub(1, AcqRel) == CLOSED + 1;
        if was_last_of_closed {
            // With the lock, this cannot fall between the waiter's look at the count and its sleep.
            let _waiting = lock(&self.0.waiting);
            self.0.emptied.notify_all();
        }
    }
}

impl ClosedGate<'_> {
    pub(crate) fn wait_until_empty(self) {
        let mut waiting = lock(&self.0.waiting);
        while self.0.state.load(Acquire) != CLOSED {
            waiting = self.0.emptied.wait(waiting).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model;
    use loom::sync::Arc;
    use loom::thread::spawn;

    #[derive(Default)]
    struct Engine {
        gate: Gate,
        /// Each caller's own. Shutdown must find the last value that the caller will ever give it.
        touched: [AtomicUsize; 2],
    }

    #[test]
    fn shutdown_sees_all_that_admitted_calls_did_and_never_sleeps_for_good() {
        model(|| {
            let engine = Arc::new(Engine::default());
            let callers = [0, 1].map(|caller| {
                let engine = engine.clone();
                spawn(move || {
                    let pass = engine.gate.enter();
                    if pass.is_some() {
                        engine.touched[caller].store(1, Relaxed);
                    }
                    usize::from(pass.is_some())
                })
            });
            engine.gate.close().unwrap().wait_until_empty();
            let seen = [0, 1].map(|caller| engine.touched[caller].load(Relaxed));
            assert!(engine.gate.enter().is_none());
            assert_eq!(seen, callers.map(|caller| caller.join().unwrap()));
        });
    }

    #[test]
    fn only_one_of_two_shutdowns_closes_the_gate() {
        model(|| {
            let gate = Arc::new(Gate::default());
            let other = gate.clone();
            let other = spawn(move || other.close().is_some());
            assert_ne!(gate.close().is_some(), other.join().unwrap());
        });
    }
}
