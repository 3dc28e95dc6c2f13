//! Operations: the loads, runs and copies of one engine that can be stopped.

use crate::cancel::{CancelSlot, CancelSlots, Deadline, RunFlag, Stop};
use crate::error::Result;
use crate::gate::Gate;
use crate::timer::{Reminder, Timer};
use crate::token::{Link, StopFlag, Token};
use ebb_capsule::{Request, Shortage, Watcher};
use ebb_guest::{Context, PerContext, lock};
use ebb_ort::{Code, Refusals, Runner, Runtime, SessionOptions};
use std::sync::{Arc, Mutex, OnceLock};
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

/// A thread that is doing something for a tenant.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    /// The thread's.
    pub context: &'a Context,
    /// The tenant's. Once it is closed, what the caller does is stopped.
    pub gate: &'a Gate,
}

pub type Slot = Arc<CancelSlot<Runner>>;

pub struct Operations {
    /// First, so that its thread is joined before the slots go, and so is not the one to release them.
    timer: OnceLock<Timer>,
    starting_timer: Mutex<()>,
    slot_of_context: PerContext<Slot>,
    slots: Arc<CancelSlots<Runner>>,
    runtime: Arc<Runtime>,
}

/// A slot for runs that have a runner of their own.
pub struct OwnSlot {
    slot: Slot,
    slots: Arc<CancelSlots<Runner>>,
}

impl std::ops::Deref for OwnSlot {
    type Target = Slot;

    #[inline]
    fn deref(&self) -> &Slot {
        &self.slot
    }
}

impl Drop for OwnSlot {
    fn drop(&mut self) {
        self.slots.remove(&self.slot);
    }
}

impl Operations {
    pub fn new(runtime: &Arc<Runtime>) -> Self {
        Self {
            timer: OnceLock::new(),
            starting_timer: Mutex::default(),
            slot_of_context: PerContext::default(),
            slots: Arc::new(CancelSlots::new()),
            runtime: runtime.clone(),
        }
    }

    pub fn add_slot(&self, runner: Runner) -> OwnSlot {
        OwnSlot { slot: self.slots.add(runner), slots: self.slots.clone() }
    }

    /// The slot that a context has for work without settings.
    #[inline]
    pub fn slot_of<'a>(&'a self, context: &'a Context) -> Result<&'a Slot> {
        let new_slot = || Runner::new(&self.runtime).map(|runner| self.slots.add(runner));
        Ok(self.slot_of_context.get_or_try_init(context, new_slot)?)
    }

    /// Starts it, unless it is running. That must happen on a host's thread.
    pub fn timer(&self, context: &Context) -> Result<&Timer> {
        if let Some(timer) = self.timer.get() {
            return Ok(timer);
        }
        let _alone = lock(&self.starting_timer);
        match self.timer.get() {
            Some(timer) => Ok(timer),
            None => {
                let timer = Timer::start(context, self.runtime.capsule(), &self.slots)?;
                Ok(self.timer.get_or_init(|| timer))
            }
        }
    }

    /// Begins one that has no timeout, in the context's slot.
    pub fn begin<'a>(
        &'a self,
        caller: Caller<'a>,
        code: Code,
        token: Option<&Arc<Token>>,
    ) -> Result<Operation<'a>> {
        self.begin_in(self.slot_of(caller.context)?, caller, code, token, None)
    }

    /// A slot has one operation at a time.
    #[inline]
    pub fn begin_in<'a>(
        &'a self,
        slot: &'a Slot,
        caller: Caller,
        code: Code,
        token: Option<&Arc<Token>>,
        timeout: Option<Duration>,
    ) -> Result<Operation<'a>> {
        let deadline = timeout.map(|timeout| Deadline { at: Instant::now() + timeout, timeout });
        slot.begin(caller.gate, deadline)?;
        let link = token.map(|token| token.link(slot.clone()));
        let mut operation =
            Operation { slot, link, _reminder: None, refusals: Refusals::new(&self.runtime, code) };
        operation.check_token()?;
        if let Some(deadline) = deadline {
            operation._reminder = Some(self.timer(caller.context)?.remind_at(deadline.at));
        }
        Ok(operation)
    }

    /// Stops the operations of a tenant whose gate has been closed.
    pub fn stop_behind(&self, gate: &Gate) {
        self.slots.stop_behind(gate);
    }
}

/// Work that can be stopped. Once it has dropped, no token has its slot, and that can begin other work.
pub struct Operation<'a> {
    slot: &'a CancelSlot<Runner>,
    /// From the caller's token to the slot.
    link: Option<Link>,
    _reminder: Option<Reminder<'a>>,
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
        struct Forget<'a>(&'a CancelSlot<Runner>);

        impl Drop for Forget<'_> {
            fn drop(&mut self) {
                self.0.set_load_flag(None);
            }
        }

        let options = Arc::new(options);
        let _link = self.link.as_ref().map(|link| link.token().link(options.clone()));
        self.slot.set_load_flag(Some(options.clone()));
        let _forget = Forget(self.slot);
        self.check().and_then(|()| load(&options))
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
