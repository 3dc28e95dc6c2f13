//! Stopping work: by timeout, memory limit or shutdown, and through a `Token`.
//!
//! Each context has a slot, where its work can be found by whoever wants to stop it, so callers share no lock.
//! The runtime looks at its flag between nodes, and the heap at each allocation that could be refused.
//!
//! Shutdown closes its tenant's gate and then visits every slot. Work looks at that gate under its slot's lock as it
//! begins, unless the slot already names the gate. So one of the two always sees the other.

use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::sync::{AtomicBool, AtomicUsize, Mutex, lock};
use crate::token::StopFlag;
use ebb_capsule::Shortage;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Why work was stopped.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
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

/// What a slot's context is doing, or did last. To stop work that has ended does no harm, so an end takes no lock.
#[derive(Default)]
struct Work {
    /// The address of the gate that it came through, which tells whose it is.
    gate: usize,
    deadline: Option<Deadline>,
    /// That of the load under way.
    load_flag: Option<Arc<dyn StopFlag>>,
    stop: Option<Stop>,
}

pub struct CancelSlot<R> {
    work: Mutex<Work>,
    /// The gate of `work` if that has no deadline, and otherwise zero. Only whoever begins work uses it.
    plain_gate: AtomicUsize,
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
    /// Stops the work if `reason` gives a reason. The first reason stands.
    fn stop_if(&self, reason: impl FnOnce(&Work) -> Option<Stop>) {
        let work = &mut *lock(&self.work);
        if !self.is_stopped()
            && let Some(stop) = reason(work)
        {
            work.stop = Some(stop);
            self.raise();
            if let Some(load_flag) = &work.load_flag {
                load_flag.raise();
            }
        }
    }

    /// Begins work, unless the gate is closed. The slot must be idle, and no token may have it.
    #[inline]
    pub fn begin(&self, gate: &Gate, deadline: Option<Deadline>) -> Result<()> {
        let address = ptr::from_ref(gate).addr();
        // The last work stands for this one, since whatever would stop the one stops the other.
        if deadline.is_none() && self.plain_gate.load(Relaxed) == address && !self.is_stopped() {
            return Ok(());
        }
        let mut work = lock(&self.work);
        if gate.is_closed() {
            return Err(Stop::Shutdown.into());
        }
        *work = Work { gate: address, deadline, load_flag: None, stop: None };
        self.plain_gate.store(if deadline.is_none() { address } else { 0 }, Relaxed);
        if self.is_stopped() {
            self.is_stopped.store(false, Relaxed);
            self.runner.lower();
        }
        Ok(())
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
        if self.is_stopped() { lock(&self.work).stop } else { None }
    }

    /// Names the flag of the load under way, so that a stop reaches it. The caller keeps it alive until it is
    /// replaced: freeing it under the lock could report a shortage to this slot.
    pub fn set_load_flag(&self, flag: Option<Arc<dyn StopFlag>>) {
        lock(&self.work).load_flag = flag;
    }
}

/// The slots of one engine.
pub struct CancelSlots<R> {
    slots: Mutex<Vec<Arc<CancelSlot<R>>>>,
}

impl<R: RunFlag> CancelSlots<R> {
    pub fn new() -> Self {
        Self { slots: Mutex::default() }
    }

    pub fn add(&self, runner: R) -> Arc<CancelSlot<R>> {
        let slot = Arc::new(CancelSlot {
            work: Mutex::default(),
            plain_gate: AtomicUsize::new(0),
            is_stopped: AtomicBool::new(false),
            runner,
        });
        lock(&self.slots).push(slot.clone());
        slot
    }

    pub fn remove(&self, slot: &Arc<CancelSlot<R>>) {
        lock(&self.slots).retain(|listed| !Arc::ptr_eq(listed, slot));
    }

    fn stop_each_if(&self, reason: impl Fn(&Work) -> Option<Stop>) {
        for slot in lock(&self.slots).iter() {
            slot.stop_if(&reason);
        }
    }

    /// Stops the work that came through a gate which is now closed.
    pub fn stop_behind(&self, gate: &Gate) {
        self.stop_each_if(|work| (work.gate == ptr::from_ref(gate).addr()).then_some(Stop::Shutdown));
    }

    pub fn stop_overdue(&self, now: Instant) {
        self.stop_each_if(|work| {
            let passed = work.deadline.filter(|deadline| deadline.at <= now)?;
            Some(Stop::TimedOut(passed.timeout))
        });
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
    fn work_that_begins_during_its_shutdown_is_refused_or_stopped_and_another_tenants_goes_on() {
        [false, true].into_iter().for_each(begin_during_shutdown);
    }

    fn begin_during_shutdown(follows_other_work: bool) {
        model(move || {
            let slots = Arc::new(Slots::new());
            let gate = Arc::new(Gate::default());
            let closer = spawn({
                let (slots, gate) = (slots.clone(), gate.clone());
                move || {
                    assert!(gate.close().is_some());
                    slots.stop_behind(&gate);
                }
            });
            let other_gate = Gate::default();
            let [slot, others] = [(); 2].map(|()| slots.add(AtomicBool::new(false)));
            others.begin(&other_gate, None).unwrap();
            if follows_other_work {
                let _ = slot.begin(&gate, None);
            }
            let begun = slot.begin(&gate, None);
            closer.join().unwrap();
            match begun {
                Ok(()) => assert!(slot.stopped_by().is_some() && slot.runner.load(Relaxed)),
                Err(error) => assert_eq!(error.status(), Status::Cancelled),
            }
            assert!(!others.is_stopped());
        });
    }

    #[test]
    fn a_late_cancel_never_reaches_the_slots_next_work() {
        model(|| {
            let slots = Slots::new();
            let token = Arc::new(Token::default());
            let slot = slots.add(AtomicBool::new(false));
            slot.begin(&Gate::default(), None).unwrap();
            let link = token.link(slot.clone());
            let canceller = spawn(move || token.cancel());
            drop(link);
            slot.begin(&Gate::default(), None).unwrap();
            canceller.join().unwrap();
            assert!(!slot.is_stopped() && !slot.runner.load(Relaxed));
        });
    }

    #[test]
    fn only_overdue_work_times_out() {
        model(|| {
            let slots = Slots::new();
            let now = Instant::now();
            let work = [0, 9, 5].map(Duration::from_secs).map(|timeout| {
                let slot = slots.add(AtomicBool::new(false));
                slot.begin(&Gate::default(), Some(Deadline { at: now + timeout, timeout })).unwrap();
                slot
            });
            slots.stop_overdue(now);
            assert_eq!(work.map(|slot| slot.stopped_by().is_some()), [true, false, false]);
        });
    }
}
