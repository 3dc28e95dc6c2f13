//! Stopping work: by timeout, memory limit or shutdown, and through a `Token`.
//!
//! Each context has a slot, where its work can be found by whoever wants to stop it, so callers share no lock.
//! The runtime looks at its flag between nodes, and the heap at each allocation that could be refused.
//!
//! Shutdown raises its flag and then visits every slot. Work looks at that flag under its slot's lock as it
//! begins. So one of the two always sees the other.

use crate::error::{Error, Result};
use crate::sync::{AtomicBool, Mutex, lock};
use crate::token::StopFlag;
use ebb_capsule::Shortage;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Why work was stopped.
#[derive(Clone, Copy)]
pub enum Stop {
    Cancelled,
    Shutdown,
    TimedOut(Duration),
    Short(Shortage),
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => crate::error!(Cancelled, "the call was cancelled"),
            Stop::Shutdown => {
                crate::error!(Cancelled, "the call was cancelled, because the engine is shutting down")
            }
            Stop::TimedOut(timeout) => {
                crate::error!(TimedOut, "the run timed out after {} ms", timeout.as_millis())
            }
            Stop::Short(shortage) => shortage.into(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Deadline {
    pub at: Instant,
    pub timeout: Duration,
}

/// The flag of a slot's runs, which is lowered again for the next.
pub trait RunFlag: StopFlag {
    fn lower(&self);
}

/// What a slot's context is doing.
struct Work {
    deadline: Option<Deadline>,
    /// That of the load under way.
    load_flag: Option<Arc<dyn StopFlag>>,
    stop: Option<Stop>,
}

pub struct CancelSlot<R> {
    /// `None` while idle.
    work: Mutex<Option<Work>>,
    is_stopped: AtomicBool,
    pub runner: R,
}

/// A token raises this without the slot's lock, and so leaves no reason in it.
impl<R: RunFlag> StopFlag for CancelSlot<R> {
    fn raise(&self) {
        self.is_stopped.store(true, Relaxed);
        self.runner.raise();
    }
}

impl<R: RunFlag> CancelSlot<R> {
    /// Stops the work, if there is any and `reason` gives a reason. The first reason stands.
    fn stop_if(&self, reason: impl FnOnce(&Work) -> Option<Stop>) {
        if let Some(work) = &mut *lock(&self.work)
            && !self.is_stopped()
            && let Some(stop) = reason(work)
        {
            work.stop = Some(stop);
            self.raise();
            if let Some(load_flag) = &work.load_flag {
                load_flag.raise();
            }
        }
    }

    pub fn stop(&self, stop: Stop) {
        self.stop_if(|_| Some(stop));
    }

    /// Whether the work was stopped a moment ago, for any reason.
    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Relaxed)
    }

    /// The reason, unless that is a token.
    #[inline]
    pub fn stopped_by(&self) -> Option<Stop> {
        lock(&self.work).as_ref()?.stop
    }

    /// Names the flag of the load under way, so that a stop reaches it. The caller keeps it alive until it is
    /// replaced: freeing it under the lock could report a shortage to this slot.
    pub fn set_load_flag(&self, flag: Option<Arc<dyn StopFlag>>) {
        if let Some(work) = &mut *lock(&self.work) {
            work.load_flag = flag;
        }
    }

    /// No token may have the slot any more.
    #[inline]
    pub fn end(&self) {
        *lock(&self.work) = None;
        if self.is_stopped() {
            self.is_stopped.store(false, Relaxed);
            self.runner.lower();
        }
    }
}

/// The slots of one engine.
pub struct CancelSlots<R> {
    slots: Mutex<Vec<Arc<CancelSlot<R>>>>,
    is_closed: AtomicBool,
}

impl<R: RunFlag> CancelSlots<R> {
    pub fn new() -> Self {
        Self { slots: Mutex::default(), is_closed: AtomicBool::new(false) }
    }

    pub fn add(&self, runner: R) -> Arc<CancelSlot<R>> {
        let slot =
            Arc::new(CancelSlot { work: Mutex::default(), is_stopped: AtomicBool::new(false), runner });
        lock(&self.slots).push(slot.clone());
        slot
    }

    /// Begins work in an idle slot of these, unless they are closed.
    #[inline]
    pub fn begin(&self, slot: &CancelSlot<R>, deadline: Option<Deadline>) -> Result<()> {
        let mut work = lock(&slot.work);
        if self.is_closed() {
            return Err(Stop::Shutdown.into());
        }
        *work = Some(Work { deadline, load_flag: None, stop: None });
        Ok(())
    }

    fn stop_each_if(&self, mut reason: impl FnMut(&Work) -> Option<Stop>) {
        for slot in lock(&self.slots).iter() {
            slot.stop_if(&mut reason);
        }
    }

    /// Stops all work, and any that has yet to begin.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
        self.stop_each_if(|_| Some(Stop::Shutdown));
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Relaxed)
    }

    /// Stops the work whose deadline has passed, and gives the next deadline of the rest.
    pub fn stop_overdue(&self, now: Instant) -> Option<Instant> {
        let mut next: Option<Instant> = None;
        self.stop_each_if(|work| {
            let deadline = work.deadline?;
            if deadline.at <= now {
                return Some(Stop::TimedOut(deadline.timeout));
            }
            next = Some(next.map_or(deadline.at, |earlier| earlier.min(deadline.at)));
            None
        });
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Status;
    use crate::sync::model;
    use crate::token::Token;
    use loom::thread::spawn;

    impl RunFlag for AtomicBool {
        fn lower(&self) {
            self.store(false, Relaxed);
        }
    }

    type Slots = CancelSlots<AtomicBool>;

    #[test]
    fn work_that_begins_during_a_shutdown_is_refused_or_stopped() {
        model(|| {
            let slots = Arc::new(Slots::new());
            let closer = spawn({
                let slots = slots.clone();
                move || slots.close()
            });
            let slot = slots.add(AtomicBool::new(false));
            let begun = slots.begin(&slot, None);
            closer.join().unwrap();
            match begun {
                Ok(()) => assert!(slot.stopped_by().is_some() && slot.runner.load(Relaxed)),
                Err(error) => assert_eq!(error.status(), Status::Cancelled),
            }
        });
    }

    #[test]
    fn a_late_cancel_never_reaches_the_slots_next_work() {
        model(|| {
            let slots = Slots::new();
            let token = Arc::new(Token::default());
            let slot = slots.add(AtomicBool::new(false));
            slots.begin(&slot, None).unwrap();
            let link = token.link(slot.clone());
            let canceller = spawn(move || token.cancel());
            drop(link);
            slot.end();
            slots.begin(&slot, None).unwrap();
            canceller.join().unwrap();
            assert!(!slot.is_stopped() && !slot.runner.load(Relaxed));
        });
    }

    #[test]
    fn only_overdue_work_times_out_and_the_earliest_other_deadline_is_next() {
        model(|| {
            let slots = Slots::new();
            let now = Instant::now();
            let work = [0, 9, 5].map(Duration::from_secs).map(|timeout| {
                let slot = slots.add(AtomicBool::new(false));
                slots.begin(&slot, Some(Deadline { at: now + timeout, timeout })).unwrap();
                slot
            });
            assert_eq!(slots.stop_overdue(now), Some(now + Duration::from_secs(5)));
            assert_eq!(work.map(|slot| slot.stopped_by().is_some()), [true, false, false]);
        });
    }
}
