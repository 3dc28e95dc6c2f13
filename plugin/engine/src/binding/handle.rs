//! A binding as its handle has it.

use super::mailbox::{Mailbox, UNDER_WAY};
use super::request::{Arguments, BoundModel};
use crate::crew::{Crew, Job, Turn};
use crate::error::Result;
use crate::operation::Caller;
use crate::outputs::Outputs;
use crate::tenant::Tenant;
use crate::token::Token;
use crate::{bail, error};
use ebb_guest::{Context, catch_panic};
use std::sync::Arc;

/// A run whose arguments have been given once. Dropping it closes it.
pub struct Binding<M: BoundModel> {
    runs: Arc<Runs<M>>,
    background: Option<Background<M>>,
}

struct Background<M> {
    job: Arc<SubmittedRuns<M>>,
    crew: Arc<Crew>,
}

/// All that a run needs, whichever thread makes it.
struct Runs<M> {
    model: M,
    token: Option<Arc<Token>>,
    tenant: Arc<Tenant>,
}

struct SubmittedRuns<M> {
    runs: Arc<Runs<M>>,
    mailbox: Arc<Mailbox>,
}

impl<M: BoundModel> Binding<M> {
    /// One that only its callers run.
    pub fn new(tenant: &Arc<Tenant>, model: M, token: Option<Arc<Token>>) -> Self {
        Self { runs: Arc::new(Runs { model, token, tenant: tenant.clone() }), background: None }
    }

    /// Lets it be submitted too.
    pub fn in_background(mut self, context: &Context) -> Result<Self> {
        let tenant = &self.runs.tenant;
        let crew = tenant.crew();
        let mailbox = Arc::new(Mailbox::new(&crew.bell)?);
        let job = Arc::new(SubmittedRuns { runs: self.runs.clone(), mailbox });
        crew.add(context, &*tenant.leased(), job.clone())?;
        self.background = Some(Background { job, crew });
        Ok(self)
    }

    /// `None` unless it can be submitted.
    pub fn mailbox(&self) -> Option<&Arc<Mailbox>> {
        self.background.as_ref().map(|background| &background.job.mailbox)
    }

    /// Fails while a submitted run has the arguments.
    #[inline]
    fn check_idle(&self) -> Result<()> {
        if self.mailbox().is_some_and(|mailbox| !mailbox.turn.is_idle()) {
            bail!(Busy, "{UNDER_WAY}");
        }
        Ok(())
    }

    /// Runs it on the calling thread.
    #[inline]
    pub fn run(&self, context: &Context) -> Result<()> {
        self.check_idle()?;
        self.runs.run(context)
    }

    /// Replaces the arguments of the same names.
    pub fn rebind(&self, caller: Caller, arguments: Arguments<M::Value>) -> Result<()> {
        self.check_idle()?;
        self.runs.model.rebind(caller, arguments)
    }

    /// Stops its runs, now and later, and waits for one that was submitted.
    pub fn close(&self) {
        self.runs.model.close();
        if let Some(Background { job, crew }) = &self.background {
            crew.turn_away_closed();
            let _stopped = job.mailbox.wait();
        }
    }

    /// What the last run that succeeded gave.
    pub fn outputs(&self, caller: Caller) -> Result<Outputs<M::Value>> {
        self.check_idle()?;
        self.runs.model.outputs(caller)
    }
}

impl<M: BoundModel> Drop for Binding<M> {
    fn drop(&mut self) {
        self.close();
        if let Some(Background { job, crew }) = &self.background {
            crew.remove(&(job.clone() as Arc<dyn Job>));
        }
    }
}

impl<M: BoundModel> Runs<M> {
    #[inline]
    fn run(&self, context: &Context) -> Result<()> {
        self.model.run(Caller { context, gate: &self.tenant.gate }, self.token.as_ref())
    }
}

impl<M: BoundModel> Job for SubmittedRuns<M> {
    fn turn(&self) -> &Turn {
        &self.mailbox.turn
    }

    fn serve(&self, context: &Context) {
        let _receiving = self.runs.tenant.receive_log(context);
        let run = || context.in_standard_modes(|| self.runs.run(context));
        let outcome = catch_panic(run)
            .unwrap_or_else(|_| Err(error!(Internal, "a bug in Ebb: a submitted run panicked")));
        self.mailbox.finish(outcome);
    }

    fn is_closed(&self) -> bool {
        self.runs.model.is_closed() || self.runs.tenant.gate.is_closed()
    }

    fn turn_away(&self) {
        self.mailbox.turn_away();
    }
}
