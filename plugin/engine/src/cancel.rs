//! Stopping work: by token, timeout, memory limit or shutdown.
//!
//! Each context has a slot, where its work can be found by whoever wants to stop it, so callers share no lock.
//! The runtime looks at its flag only between nodes, so a stop takes effect at the next one.
//!
//! A stopper raises its flag and then visits every slot. Work looks at the flags under its slot's lock as it
//! begins. So one of the two always sees the other.

use crate::error::{Error, Result};
use crate::sync::{AtomicBool, Mutex, lock};
use ebb_capsule::Shortage;
use ebb_ort::SessionOptions;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Lets one thread stop the loads and runs of others, now and later.
#[derive(Default)]
pub struct Token {
    is_cancelled: AtomicBool,
}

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

/// What makes a slot's runs stop.
pub trait StopFlag {
    fn set_stopped(&self, is_stopped: bool);
}

/// What a slot's context is doing.
struct Work {
    token: Option<Arc<Token>>,
    deadline: Option<Deadline>,
    /// The options of the load under way, which have a flag of their own.
    load: Option<Arc<SessionOptions>>,
    stop: Option<Stop>,
}

pub struct CancelSlot<R> {
    /// `None` while idle.
    work: Mutex<Option<Work>>,
    pub runner: R,
}

impl<R: StopFlag> CancelSlot<R> {
    /// Stops the work, if there is any and `reason` gives a reason. The first reason stands.
    fn stop_if(&self, reason: impl FnOnce(&Work) -> Option<Stop>) {
        if let Some(work) = &mut *lock(&self.work)
            && work.stop.is_none()
            && let Some(stop) = reason(work)
        {
            work.stop = Some(stop);
            self.runner.set_stopped(true);
            if let Some(load) = &work.load {
                load.cancel();
            }
        }
    }

    pub fn stop(&self, stop: Stop) {
        self.stop_if(|_| Some(stop));
    }

    #[inline]
    pub fn stopped_by(&self) -> Option<Stop> {
        lock(&self.work).as_ref()?.stop
    }

    /// Names the options of the load under way, so that a stop reaches it. The caller keeps them alive until
    /// they are replaced: freeing them under the lock could report a shortage to this slot.
    pub fn set_load(&self, options: Option<Arc<SessionOptions>>) {
        if let Some(work) = &mut *lock(&self.work) {
            work.load = options;
        }
    }

    #[inline]
    pub fn end(&self) {
        let work = lock(&self.work).take();
        if work.is_some_and(|work| work.stop.is_some()) {
            self.runner.set_stopped(false);
        }
    }
}

/// The slots of one engine.
pub struct CancelSlots<R> {
    slots: Mutex<Vec<Arc<CancelSlot<R>>>>,
    is_closed: AtomicBool,
}

impl<R: StopFlag> CancelSlots<R> {
    pub fn new() -> Self {
        Self { slots: Mutex::default(), is_closed: AtomicBool::new(false) }
    }

    pub fn add(&self, runner: R) -> Arc<CancelSlot<R>> {
        let slot = Arc::new(CancelSlot { work: Mutex::default(), runner });
        lock(&self.slots).push(slot.clone());
        slot
    }

    /// Begins work in an idle slot of these, unless it is stopped already.
    #[inline]
    pub fn begin(
        &self,
        slot: &CancelSlot<R>,
        token: Option<Arc<Token>>,
        deadline: Option<Deadline>,
    ) -> Result<()> {
        let mut work = lock(&slot.work);
        if self.is_closed() {
            return Err(Stop::Shutdown.into());
        }
        if token.as_ref().is_some_and(|token| token.is_cancelled.load(Relaxed)) {
            return Err(Stop::Cancelled.into());
        }
        *work = Some(Work { token, deadline, load: None, stop: None });
        Ok(())
    }

    fn stop_each_if(&self, mut reason: impl FnMut(&Work) -> Option<Stop>) {
        for slot in lock(&self.slots).iter() {
            slot.stop_if(&mut reason);
        }
    }

    pub fn cancel(&self, token: &Token) {
        token.is_cancelled.store(true, Relaxed);
        let uses_it = |work: &Work| work.token.as_deref().is_some_and(|own| ptr::eq(own, token));
        self.stop_each_if(|work| uses_it(work).then_some(Stop::Cancelled));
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
    use loom::thread::spawn;

    impl StopFlag for AtomicBool {
        fn set_stopped(&self, is_stopped: bool) {
            self.store(is_stopped, Relaxed);
        }
    }

    type Slots = CancelSlots<AtomicBool>;

    /// Races `stop` against a context's first work, which makes its slot too.
    fn is_never_missed(stop: fn(&Slots, &Token)) {
        model(move || {
            let slots = Arc::new(Slots::new());
            let token = Arc::new(Token::default());
            let stopper = spawn({
                let slots = slots.clone();
                let token = token.clone();
                move || stop(&slots, &token)
            });
            let slot = slots.add(AtomicBool::new(false));
            let begun = slots.begin(&slot, Some(token), None);
            stopper.join().unwrap();
            match begun {
                Ok(()) => assert!(slot.stopped_by().is_some() && slot.runner.load(Relaxed)),
                Err(error) => assert_eq!(error.status(), Status::Cancelled),
            }
        });
    }

    #[test]
    fn work_that_begins_during_a_cancel_is_refused_or_stopped() {
        is_never_missed(|slots, token| slots.cancel(token));
    }

    #[test]
    fn work_that_begins_during_a_shutdown_is_refused_or_stopped() {
        is_never_missed(|slots, _| slots.close());
    }

    #[test]
    fn a_late_cancel_never_reaches_the_slots_next_work() {
        model(|| {
            let slots = Arc::new(Slots::new());
            let token = Arc::new(Token::default());
            let slot = slots.add(AtomicBool::new(false));
            slots.begin(&slot, Some(token.clone()), None).unwrap();
            let canceller = spawn({
                let slots = slots.clone();
                move || slots.cancel(&token)
            });
            slot.end();
            slots.begin(&slot, None, None).unwrap();
            canceller.join().unwrap();
            assert!(slot.stopped_by().is_none() && !slot.runner.load(Relaxed));
        });
    }

    #[test]
    fn only_overdue_work_times_out_and_the_earliest_other_deadline_is_next() {
        model(|| {
            let slots = Slots::new();
            let now = Instant::now();
            let work = [0, 9, 5].map(Duration::from_secs).map(|timeout| {
                let slot = slots.add(AtomicBool::new(false));
                slots.begin(&slot, None, Some(Deadline { at: now + timeout, timeout })).unwrap();
                slot
            });
            assert_eq!(slots.stop_overdue(now), Some(now + Duration::from_secs(5)));
            assert_eq!(work.map(|slot| slot.stopped_by().is_some()), [true, false, false]);
        });
    }
}
