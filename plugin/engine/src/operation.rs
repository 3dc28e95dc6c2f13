//! Operations: the loads, runs and copies of one engine that can be stopped.

use crate::cancel::{CancelSlot, CancelSlots, Deadline, RunFlag, Stop};
use crate::error::Result;
use crate::timer::Timer;
use crate::token::{Link, StopFlag, Token};
use ebb_capsule::{Request, Shortage, Watcher};
use ebb_guest::{Context, PerContext};
use ebb_ort::{Code, Refusals, Runner, Runtime, SessionOptions};
use std::sync::Arc;
use std::time::{Duration, Instant};

impl StopFlag for Runner {
    fn raise(&self) {
        self.set_stopped(true);
    }
}

impl RunFlag for Runner {
    fn lower(&self) {
        self.set_stopped(false);
    }
}

impl StopFlag for SessionOptions {
    fn raise(&self) {
        self.cancel();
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
        code: Code,
        token: Option<&Arc<Token>>,
        timeout: Option<Duration>,
    ) -> Result<Operation<'a>> {
        let new_slot = || Runner::new(&self.runtime).map(|runner| self.slots.add(runner));
        let slot = self.slot_of_context.get_or_try_init(context, new_slot)?;
        let deadline = timeout.map(|timeout| Deadline { at: Instant::now() + timeout, timeout });
        self.slots.begin(slot, deadline)?;
        let link = token.map(|token| token.link(slot.clone()));
        let operation = Operation { slot, link, refusals: Refusals::new(&self.runtime, code) };
        operation.check_token()?;
        if let Some(deadline) = deadline {
            self.timer.wake_by(deadline.at, context, self.runtime.capsule(), &self.slots)?;
        }
        Ok(operation)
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
pub struct Operation<'a> {
    slot: &'a CancelSlot<Runner>,
    /// From the caller's token to the slot.
    link: Option<Link>,
    pub refusals: Refusals<'a>,
}

impl Operation<'_> {
    #[inline]
    pub fn runner(&self) -> &Runner {
        &self.slot.runner
    }

    /// Runs `load` so that a stop reaches it through its options.
    pub fn loading<T>(
        &self,
        options: SessionOptions,
        load: impl FnOnce(&SessionOptions) -> Result<T>,
    ) -> Result<T> {
        let options = Arc::new(options);
        let _link = self.link.as_ref().map(|link| link.token().link(options.clone()));
        self.slot.set_load_flag(Some(options.clone()));
        let outcome = self.check().and_then(|()| load(&options));
        self.slot.set_load_flag(None);
        outcome
    }

    /// Fails with the reason, if it has been stopped. That outranks whatever the runtime made of being stopped.
    #[inline]
    pub fn check(&self) -> Result<()> {
        self.slot.stopped_by().map_or_else(|| self.check_token(), |stop| Err(stop.into()))
    }

    #[inline]
    fn check_token(&self) -> Result<()> {
        let is_cancelled = self.link.as_ref().is_some_and(|link| link.token().is_cancelled());
        if is_cancelled { Err(Stop::Cancelled.into()) } else { Ok(()) }
    }
}

impl Watcher for Operation<'_> {
    fn short_of_memory(&self, shortage: Shortage) {
        self.slot.stop(Stop::Short(shortage));
    }

    fn is_stopped(&self) -> bool {
        self.slot.is_stopped()
    }

    fn refuses(&self, request: &Request) -> bool {
        self.refusals.refuses(request)
    }
}

impl Drop for Operation<'_> {
    #[inline]
    fn drop(&mut self) {
        // First, so that the token cannot stop the slot's next work.
        self.link = None;
        self.slot.end();
    }
}
