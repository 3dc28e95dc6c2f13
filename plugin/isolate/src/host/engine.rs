//! An isolated engine, as its tenants see it.
#![forbid(unsafe_code)]

use super::original::Originals;
use super::region::Regions;
use super::supervisor::Supervisor;
use super::watch::{PATIENCE, Watch};
use crate::protocol::Request;
use ebb_capsule::Home;
use ebb_engine::{Configuration, Gate, Leased, Log, Result, StartOptions, Work};
use ebb_guest::{AtWork, Context, SelfReference, Thread};
use std::ffi::CStr;
use std::sync::Arc;
use std::{io, ptr};
use tracing::Level;

/// An engine whose runtime is in a helper process.
pub struct Isolated {
    pub(super) regions: Regions,
    pub(super) originals: Originals,
    pub(super) supervisor: Supervisor,
    configuration: Configuration,
    home: Arc<Home>,
    /// Last, so that the plugin stays loaded until the rest is gone.
    _plugin: SelfReference,
}

impl Isolated {
    /// Finds a runtime, and starts a helper on it.
    pub fn start(context: &Context, options: &StartOptions) -> Result<Arc<Self>> {
        let engine = Self::without_helper(context, options)?;
        engine.supervisor.helper(Watch::default())?;
        Ok(engine)
    }

    pub(super) fn without_helper(context: &Context, options: &StartOptions) -> Result<Arc<Self>> {
        let plugin = SelfReference::new(context);
        let configuration = Configuration::of(options)?;
        let supervisor = Supervisor::new(context, &configuration, options.log.clone())?;
        let home = Arc::new(Home::here());
        home.keep_from_children();
        Ok(Arc::new(Self {
            regions: Regions::default(),
            originals: Originals::default(),
            supervisor,
            configuration,
            home,
            _plugin: plugin,
        }))
    }

    /// Gives back what the host keeps for later calls.
    pub(super) fn trim_own(&self) {
        self.regions.trim();
        self.supervisor.living().inspect(|helper| helper.trim());
    }
}

impl Leased for Isolated {
    fn configuration(&self) -> &Configuration {
        &self.configuration
    }

    fn home(&self) -> &Arc<Home> {
        &self.home
    }

    fn log(&self) -> &Arc<Log> {
        &self.supervisor.log
    }

    fn set_log_level(&self, level: Level) -> Result<()> {
        self.supervisor.set_log_level(level);
        Ok(())
    }

    fn spawn(&self, context: &Context, name: &CStr, work: Work) -> io::Result<Box<dyn Send>> {
        // A thread takes locks of the allocator's as it starts, which a fork must not leave held.
        let starting = AtWork::begin(context);
        let work = |context: &Context| {
            drop(starting);
            work(context);
            ptr::null_mut()
        };
        Ok(Box::new(Thread::spawn(context, name, 0, work)?))
    }

    /// Each call that is waiting for the helper looks at its gate by itself.
    fn stop_behind(&self, _: &Gate) {}

    fn trim_after_tenant(&self) {
        self.trim_own();
        self.supervisor.living().inspect(|helper| _ = helper.tell(Watch::of_chore(PATIENCE), &Request::Trim));
    }

    fn prepare_to_end(&self) {
        self.supervisor.living().inspect(|helper| helper.prepare_to_leave());
    }

    fn end(self: Arc<Self>) {
        self.supervisor.shut_down();
    }
}
