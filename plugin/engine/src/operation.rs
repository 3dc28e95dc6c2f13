//! Operations: the loads, runs and copies of one engine that can be stopped.

use crate::cancel::{CancelSlot, CancelSlots, Deadline, Stop, StopFlag, Token};
use crate::error::Result;
use crate::timer::Timer;
use ebb_capsule::{Shortage, Watcher};
use ebb_guest::{Context, PerContext};
use ebb_ort::{Runner, Runtime, SessionOptions};
use std::sync::Arc;
use std::time::{Duration, Instant};

impl StopFlag for Runner {
    fn set_stopped(&self, is_stopped: bool) {
        Runner::set_stopped(self, is_stopped);
    }
}

pub struct Operations {
    /// First, so that its thread is joined before the slots go, and so is not the one to release them.
    timer: Timer,
    slot_of_context: PerContext<Arc<CancelSlot<Runner>>>,
    slots: Arc<CancelSlots<Runner>>,
    runtime: Arc<Runtime>,
}

impl Operations {
    pub fn new(runtime: &Arc<Runtime>) -> Self {
        Self {
            timer: Timer::default(),
            slot_of_context: PerContext::default(),
            slots: Arc::new(CancelSlots::new()),
            runtime: runtime.clone(),
        }
    }

    /// A context has one operation at a time.
    #[inline]
    pub fn begin<'a>(
        &'a self,
        context: &'a Context,
        token: Option<Arc<Token>>,
        timeout: Option<Duration>,
    ) -> Result<Operation<'a>> {
        let new_slot = || Runner::new(&self.runtime).map(|runner| self.slots.add(runner));
        let slot = self.slot_of_context.get_or_try_init(context, new_slot)?;
        let deadline = timeout.map(|timeout| Deadline { at: Instant::now() + timeout, timeout });
        self.slots.begin(slot, token, deadline)?;
        let operation = Operation(slot);
        if let Some(deadline) = deadline {
            self.timer.wake_by(deadline.at, context, self.runtime.capsule(), &self.slots)?;
        }
        Ok(operation)
    }

    pub fn cancel(&self, token: &Token) {
        self.slots.cancel(token);
    }

    /// Stops every operation under way, and any that has yet to begin.
    pub fn close(&self) {
        self.slots.close();
        self.timer.wake();
    }
}

impl Drop for Operations {
    fn drop(&mut self) {
        self.close();
    }
}

/// Work that can be stopped. It ends on drop.
pub struct Operation<'a>(&'a CancelSlot<Runner>);

impl Operation<'_> {
    #[inline]
    pub fn runner(&self) -> &Runner {
        &self.0.runner
    }

    /// Runs `load` so that a stop reaches it through its options.
    pub fn loading<T>(
        &self,
        options: SessionOptions,
        load: impl FnOnce(&SessionOptions) -> Result<T>,
    ) -> Result<T> {
        let options = Arc::new(options);
        self.0.set_load(Some(options.clone()));
        let outcome = self.check().and_then(|()| load(&options));
        self.0.set_load(None);
        outcome
    }

    /// Fails with the reason, if it has been stopped. That outranks whatever the runtime made of being stopped.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.0.stopped_by().map_or(Ok(()), |stop| Err(stop.into()))
    }
}

impl Watcher for Operation<'_> {
    fn short_of_memory(&self, shortage: Shortage) {
        self.0.stop(Stop::Short(shortage));
    }

    fn is_stopped(&self) -> bool {
        self.0.stopped_by().is_some()
    }
}

impl Drop for Operation<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.end();
    }
}
