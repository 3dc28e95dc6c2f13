//! Where a caller submits a binding's runs, and learns how they ended.

use crate::cancel::Stop;
use crate::crew::{Bell, Turn};
use crate::error::{Error, Result, Status};
use ebb_guest::{lock, write};
use ebb_sys::wake::Flag;
use std::os::fd::RawFd;
use std::sync::{Arc, Condvar, Mutex, PoisonError, RwLock};

/// A status and a message that need no memory.
type Refusal = (Status, &'static str);

pub const UNDER_WAY: &str = "the run that was submitted last has not ended yet";

/// The part of a background binding that may be used from anywhere.
pub struct Mailbox {
    pub(super) turn: Turn,
    bell: Arc<Bell>,
    /// That of the last run. It is locked for writing only before that run's turn ends.
    failure: RwLock<Option<Error>>,
    /// It is raised after a turn ends, and lowered before the turn is looked at. So no end is missed.
    has_ended: Flag,
    waiting: Mutex<()>,
    ended: Condvar,
}

impl Mailbox {
    pub(super) fn new(bell: &Arc<Bell>) -> Result<Self> {
        let refused = |cause| {
            crate::error!(Busy, "cannot make the descriptor that a background binding needs: {cause}")
        };
        Ok(Self {
            turn: Turn::default(),
            bell: bell.clone(),
            failure: RwLock::default(),
            has_ended: Flag::new().map_err(refused)?,
            waiting: Mutex::default(),
            ended: Condvar::new(),
        })
    }

    /// Has the crew run the binding. It is async-signal-safe.
    pub fn submit(&self) -> std::result::Result<(), Refusal> {
        if self.bell.submit(&self.turn) {
            Ok(())
        } else if self.turn.is_closed() {
            Err((Status::Cancelled, "the binding is being released, or its engine is shutting down"))
        } else {
            Err((Status::Busy, UNDER_WAY))
        }
    }

    /// Shows `answer` how the last run ended, or that it has not. It is async-signal-safe.
    pub fn poll<R>(&self, answer: impl FnOnce(std::result::Result<(), (Status, &str)>) -> R) -> R {
        self.has_ended.lower();
        // The lock is refused only if another thread has submitted a run meanwhile.
        match self.turn.is_idle().then(|| self.failure.try_read().ok()).flatten() {
            Some(failure) => {
                answer(failure.as_ref().map_or(Ok(()), |error| Err((error.status(), error.message()))))
            }
            None => answer(Err((Status::Pending, UNDER_WAY))),
        }
    }

    /// Waits for the last run to end, and says how it did.
    pub fn wait(&self) -> Result<()> {
        let mut waiting = lock(&self.waiting);
        while !self.turn.is_idle() {
            waiting = self.ended.wait(waiting).unwrap_or_else(PoisonError::into_inner);
        }
        self.has_ended.lower();
        ebb_guest::read(&self.failure).clone().map_or(Ok(()), Err)
    }

    /// What becomes readable when a run ends.
    pub fn descriptor(&self) -> RawFd {
        self.has_ended.descriptor()
    }

    /// Ends the turn, which the caller has taken.
    pub(super) fn finish(&self, outcome: Result<()>) {
        let waiting = lock(&self.waiting);
        *write(&self.failure) = outcome.err();
        self.turn.end();
        self.has_ended.raise();
        drop(waiting);
        self.ended.notify_all();
    }

    pub(super) fn turn_away(&self) {
        self.finish(Err(Stop::Cancelled.into()));
    }
}
