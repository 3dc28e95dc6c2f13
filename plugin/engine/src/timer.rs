//! The thread that stops runs when their time is up. It is started by the first run or binding that has a timeout.
//!
//! It sleeps on a timer of the kernel's, which runs set as they begin and end. So it wakes only if one is overdue.

use crate::cancel::CancelSlots;
use crate::error::Result;
use ebb_capsule::{Capsule, Thread};
use ebb_guest::{Context, lock};
use ebb_ort::Runner;
use ebb_sys::wake::Alarm;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub struct Timer {
    clock: Arc<Clock>,
    /// It is joined as this drops, after the timer has told it to end.
    _thread: Thread,
}

struct Clock {
    /// It is set for the earliest of the deadlines.
    alarm: Alarm,
    deadlines: Mutex<Vec<Instant>>,
    is_ending: AtomicBool,
}

/// Has the timer look at the slots at a deadline, unless this drops first.
#[must_use]
pub struct Reminder<'a> {
    clock: &'a Clock,
    deadline: Instant,
}

impl Timer {
    pub fn start(
        context: &Context,
        capsule: &Arc<Capsule>,
        slots: &Arc<CancelSlots<Runner>>,
    ) -> Result<Self> {
        let refused = |step, cause| crate::error!(Busy, "cannot {step} that a timeout needs: {cause}");
        let alarm = Alarm::new().map_err(|cause| refused("make the descriptor", cause))?;
        let clock = Arc::new(Clock { alarm, deadlines: Mutex::default(), is_ending: false.into() });
        let (own_clock, slots) = (clock.clone(), slots.clone());
        let thread = capsule.spawn(context, c"ebb-timer", move |_| own_clock.keep_time(&slots));
        Ok(Self { clock, _thread: thread.map_err(|cause| refused("start the thread", cause))? })
    }

    /// The work must have begun in its slot.
    pub fn remind_at(&self, deadline: Instant) -> Reminder<'_> {
        self.clock.change(|deadlines| deadlines.push(deadline));
        Reminder { clock: &self.clock, deadline }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // With the lock, this cannot fall between the thread's look at the flag and its setting of the alarm.
        let _deadlines = lock(&self.clock.deadlines);
        self.clock.is_ending.store(true, SeqCst);
        self.clock.alarm.set(Some(Duration::ZERO));
    }
}

impl Drop for Reminder<'_> {
    fn drop(&mut self) {
        self.clock.change(|deadlines| {
            if let Some(index) = deadlines.iter().position(|&listed| listed == self.deadline) {
                deadlines.swap_remove(index);
            }
        });
    }
}

impl Clock {
    fn change(&self, change: impl FnOnce(&mut Vec<Instant>)) {
        let mut deadlines = lock(&self.deadlines);
        let earliest = deadlines.iter().min().copied();
        change(&mut deadlines);
        if deadlines.iter().min() != earliest.as_ref() {
            self.set_alarm(&deadlines);
        }
    }

    fn set_alarm(&self, deadlines: &[Instant]) {
        self.alarm
            .set(deadlines.iter().min().map(|earliest| earliest.saturating_duration_since(Instant::now())));
    }

    fn keep_time(&self, slots: &CancelSlots<Runner>) {
        while self.alarm.wait() {
            // Locked first, so that each deadline which is dropped below is of work that has been looked at.
            let mut deadlines = lock(&self.deadlines);
            if self.is_ending.load(SeqCst) {
                return;
            }
            let now = Instant::now();
            slots.stop_overdue(now);
            deadlines.retain(|&deadline| deadline > now);
            self.set_alarm(&deadlines);
        }
    }
}
