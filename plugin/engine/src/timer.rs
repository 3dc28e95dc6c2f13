//! The thread that stops runs when their time is up. It is started by the first run that has a timeout.

use crate::cancel::CancelSlots;
use crate::error::Result;
use ebb_capsule::{Capsule, Thread};
use ebb_guest::{Context, lock};
use ebb_ort::Runner;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Instant;

#[derive(Default)]
struct Alarm {
    /// When the thread next wakes by itself.
    at: Mutex<Option<Instant>>,
    rung: Condvar,
}

/// Before it drops, the slots must have been closed and `wake` called, or the thread would never end.
#[derive(Default)]
pub struct Timer {
    thread: Mutex<Option<Thread>>,
    alarm: Arc<Alarm>,
}

impl Timer {
    /// Makes sure that the thread looks at the slots again by `deadline`.
    pub fn wake_by(
        &self,
        deadline: Instant,
        context: &Context,
        capsule: &Arc<Capsule>,
        slots: &Arc<CancelSlots<Runner>>,
    ) -> Result<()> {
        let mut thread = lock(&self.thread);
        if thread.is_none() {
            let alarm = self.alarm.clone();
            let slots = slots.clone();
            let started = capsule.spawn(context, c"ebb-timer", move || keep_time(&alarm, &slots));
            let started = started.map_err(|cause| {
                crate::error!(Busy, "cannot start the thread that a timeout needs: {cause}")
            });
            *thread = Some(started?);
        }
        if lock(&self.alarm.at).is_none_or(|at| deadline < at) {
            self.alarm.rung.notify_one();
        }
        Ok(())
    }

    pub fn wake(&self) {
        // With the lock, this cannot fall between the thread's look at the slots and its sleep.
        let _at = lock(&self.alarm.at);
        self.alarm.rung.notify_one();
    }
}

fn keep_time(alarm: &Alarm, slots: &CancelSlots<Runner>) {
    let mut at = lock(&alarm.at);
    while !slots.is_closed() {
        let now = Instant::now();
        *at = slots.stop_overdue(now);
        at = match *at {
            Some(next) => alarm.rung.wait_timeout(at, next - now).unwrap_or_else(PoisonError::into_inner).0,
            None => alarm.rung.wait(at).unwrap_or_else(PoisonError::into_inner),
        };
    }
}
