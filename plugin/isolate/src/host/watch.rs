//! Why a call may stop waiting for the helper.
//!
//! | Request | Its watch | Is stopped by | Is given up after |
//! |---|---|---|---|
//! | A load or a run | [`Watch::of_work`] | Shutdown, and the call's token and timeout | |
//! | A small one that a call needs: figures, a channel, a mapping | [`Watch::for_chore`] | The same | [`PATIENCE`] |
//! | Starting a helper, loading a model again, and whatever moves values, adapters, bindings or profiles | [`Watch::for_long_chore`] | Shutdown and the token | [`LONG_PATIENCE`], or more for a model |
//! | Releasing objects, and shutting down | [`Watch::of_chore`] | | What the caller says |
//!
//! A stop gives `EBB_CANCELLED` or `EBB_TIMED_OUT`, and ends the helper only if that goes on for [`GRACE`] longer. Giving
//! up ends the helper at once, and gives `EBB_CRASHED`.
#![forbid(unsafe_code)]

use ebb_engine::{Caller, Gate, Progress, Result, Stop, Token};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;

/// How often a call that waits looks at its reasons to stop, and at the helper's memory. Nothing has to wake it, so
/// `cancel` stays safe in a signal handler.
pub const TICK: Duration = Duration::from_millis(4);

/// How long a helper has to end a call that was stopped, before it is ended itself.
pub const GRACE: Duration = Duration::from_secs(1);

/// How long it has for a request that runs no model's code.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// The same if the request may read gigabytes from a slow disk.
pub const LONG_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Default)]
pub struct Watch<'a> {
    pub gate: Option<&'a Gate>,
    pub token: Option<&'a Token>,
    /// That of a binding.
    pub is_closed: Option<&'a AtomicBool>,
    /// For each request, from when that is made.
    pub timeout: Option<Duration>,
    /// The same, for one that must never take so long. Whoever waits is told that the helper has crashed.
    pub patience: Option<Duration>,
    pub progress: Option<&'a dyn Fn(Progress)>,
    /// Whether the request is a load, a run or a copy, and so may be why the helper runs out of memory.
    pub takes_memory: bool,
}

impl<'a> Watch<'a> {
    pub fn of_work(caller: Caller<'a>) -> Self {
        Self { gate: Some(caller.gate), takes_memory: true, ..Self::default() }
    }

    pub fn of_chore(patience: Duration) -> Self {
        Self { patience: Some(patience), ..Self::default() }
    }

    pub fn for_chore(self) -> Self {
        Self { patience: Some(PATIENCE), progress: None, takes_memory: false, ..self }
    }

    /// It has no timeout. Otherwise a model that loads more slowly than it runs could never come back.
    pub fn for_long_chore(self) -> Self {
        Self { timeout: None, patience: Some(LONG_PATIENCE), progress: None, takes_memory: true, ..self }
    }

    /// A stop that has come before a call begins always ends it.
    pub fn check_not_stopped(&self) -> Result<()> {
        self.stop(Duration::ZERO).map_or(Ok(()), |stop| Err(stop.into()))
    }

    /// The reason to stop, if there is one after this long.
    pub fn stop(&self, waited: Duration) -> Option<Stop> {
        if self.gate.is_some_and(Gate::is_closed) {
            return Some(Stop::Shutdown);
        }
        if self.token.is_some_and(Token::is_cancelled) || self.is_closed.is_some_and(|flag| flag.load(SeqCst))
        {
            return Some(Stop::Cancelled);
        }
        self.timeout.filter(|&timeout| waited >= timeout).map(Stop::TimedOut)
    }

    /// Takes a lock that another thread may hold while it waits for the helper.
    pub fn lock<'m, T>(&self, mutex: &'m Mutex<T>) -> Result<MutexGuard<'m, T>> {
        /// Mostly its holder only reads it.
        const QUICK_TRIES: usize = 100;
        let mut tries = 0;
        loop {
            match mutex.try_lock() {
                Ok(guard) => return Ok(guard),
                Err(TryLockError::Poisoned(guard)) => return Ok(guard.into_inner()),
                Err(TryLockError::WouldBlock) if tries < QUICK_TRIES => std::thread::yield_now(),
                Err(TryLockError::WouldBlock) => {
                    self.check_not_stopped().map(|()| std::thread::sleep(TICK / 4))?
                }
            }
            tries += 1;
        }
    }
}
