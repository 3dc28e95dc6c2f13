//! A binding as its handle has it.

use super::bound::{Arguments, BindRequest, Bound};
use super::mailbox::{Mailbox, UNDER_WAY};
use crate::cancel::Stop;
use crate::crew::{Crew, Job, Turn};
use crate::error::Result;
use crate::model::Model;
use crate::operation::{Caller, OwnSlot};
use crate::outputs::Outputs;
use crate::tenant::Tenant;
use crate::token::Token;
use crate::{bail, error};
use ebb_guest::{Context, catch_panic, lock};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

/// A run whose arguments have been given once. Dropping it closes it.
pub struct Binding {
    runs: Arc<Runs>,
    background: Option<Background>,
}

struct Background {
    job: Arc<SubmittedRuns>,
    crew: Arc<Crew>,
}

/// All that a run needs, whichever thread makes it.
struct Runs {
    bound: Mutex<Bound>,
    slot: OwnSlot,
    token: Option<Arc<Token>>,
    timeout: Option<Duration>,
    is_closed: AtomicBool,
    /// After all that has memory of the model's.
    model: Model,
    tenant: Arc<Tenant>,
}

struct SubmittedRuns {
    runs: Arc<Runs>,
    mailbox: Arc<Mailbox>,
}

impl Binding {
    /// Checks the request against the model.
    pub fn new(context: &Context, tenant: &Arc<Tenant>, model: &Model, request: BindRequest) -> Result<Self> {
        let BindRequest { arguments, options, feedback, is_background } = request;
        let engine = &model.engine;
        let bound = Bound::new(model, arguments, &feedback, options.in_place)?;
        if options.timeout.is_some() {
            engine.operations.timer(context)?;
        }
        let runs = Arc::new(Runs {
            bound: Mutex::new(bound),
            slot: engine.operations.add_slot(options.runner(&engine.runtime)?),
            token: options.token,
            timeout: options.timeout,
            is_closed: false.into(),
            model: model.clone(),
            tenant: tenant.clone(),
        });
        let background = is_background.then(|| Background::new(context, &runs)).transpose()?;
        Ok(Self { runs, background })
    }

    /// `None` unless it can be submitted.
    pub fn mailbox(&self) -> Option<&Arc<Mailbox>> {
        self.background.as_ref().map(|background| &background.job.mailbox)
    }

    /// The arguments, unless a submitted run has them. Other callers wait for each other.
    #[inline]
    fn bound(&self) -> Result<MutexGuard<'_, Bound>> {
        if self.mailbox().is_some_and(|mailbox| !mailbox.turn.is_idle()) {
            bail!(Busy, "{UNDER_WAY}");
        }
        Ok(lock(&self.runs.bound))
    }

    /// Runs it on the calling thread.
    #[inline]
    pub fn run(&self, context: &Context) -> Result<()> {
        self.runs.run(context, &mut *self.bound()?)
    }

    /// Replaces the arguments of the same names.
    pub fn rebind(&self, arguments: Arguments) -> Result<()> {
        self.bound()?.replace(&self.runs.model, arguments)
    }

    /// Stops its runs, now and later, and waits for one that was submitted.
    pub fn close(&self) {
        // A run looks at the flag once it has begun in the slot. So one of the two stops it.
        self.runs.is_closed.store(true, SeqCst);
        self.runs.slot.stop(Stop::Cancelled);
        if let Some(Background { job, crew }) = &self.background {
            crew.turn_away_closed();
            let _stopped = job.mailbox.wait();
        }
    }

    /// What the last run that succeeded gave.
    pub fn outputs(&self) -> Result<Outputs> {
        self.bound()?.outputs(&self.runs.model)
    }
}

impl Background {
    fn new(context: &Context, runs: &Arc<Runs>) -> Result<Self> {
        let engine = &runs.model.engine;
        let mut shared = lock(&engine.crew);
        let crew = shared.upgrade().unwrap_or_else(|| Arc::new(Crew::new()));
        *shared = Arc::downgrade(&crew);
        drop(shared);
        let job =
            Arc::new(SubmittedRuns { runs: runs.clone(), mailbox: Arc::new(Mailbox::new(&crew.bell)?) });
        crew.add(context, engine.capsule(), engine.threads(), job.clone())?;
        Ok(Self { job, crew })
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        self.close();
        if let Some(Background { job, crew }) = &self.background {
            crew.remove(&(job.clone() as Arc<dyn Job>));
        }
    }
}

impl Runs {
    #[inline]
    fn run(&self, context: &Context, bound: &mut Bound) -> Result<()> {
        let Self { model, slot, token, timeout, .. } = self;
        let caller = Caller { context, gate: &self.tenant.gate };
        let operation =
            model.engine.operations.begin_in(slot, caller, model.loaded.code, token.as_ref(), *timeout)?;
        if self.is_closed.load(SeqCst) {
            return Err(Stop::Cancelled.into());
        }
        bound.run(context, model, &operation)
    }
}

impl Job for SubmittedRuns {
    fn turn(&self) -> &Turn {
        &self.mailbox.turn
    }

    fn serve(&self, context: &Context) {
        let runs = &self.runs;
        let _receiving = runs.tenant.receive_log(context);
        let run = || context.in_standard_modes(|| runs.run(context, &mut lock(&runs.bound)));
        let outcome = catch_panic(run)
            .unwrap_or_else(|_| Err(error!(Internal, "a bug in Ebb: a submitted run panicked")));
        self.mailbox.finish(outcome);
    }

    fn is_closed(&self) -> bool {
        self.runs.is_closed.load(SeqCst) || self.runs.tenant.gate.is_closed()
    }

    fn turn_away(&self) {
        self.mailbox.turn_away();
    }
}
