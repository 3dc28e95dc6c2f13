//! Which helper is an engine's present one, and starting the next when that has died.
#![forbid(unsafe_code)]

use super::ceiling::Ceiling;
use super::ending::Verdict;
use super::helper::Helper;
use super::keeper::Keeper;
use super::life::Life;
use super::paths::{c_path_for_helper, for_helper};
use super::program::Program;
use super::watch::{GRACE, Watch};
use crate::protocol::{Request, Start};
use ebb_engine::{Configuration, Log, Pool, Result, error};
use ebb_guest::{Context, lock};
use std::io;
use std::sync::{Arc, Mutex};
use tracing::Level;

pub struct Supervisor {
    /// It is locked while a helper starts.
    present: Mutex<Option<Arc<Helper>>>,
    options: Start,
    /// What a tenant has raised the runtime's log to.
    raised_level: Mutex<Option<Level>>,
    pub ceiling: Arc<Ceiling>,
    pub log: Arc<Log>,
    /// After the helper, whose end it has to see.
    keeper: Keeper,
}

/// Only the kind is shown: `strerror` can call libc's `malloc`, which would leave an arena on a thread of Ebb's.
fn cannot_start(cause: io::Error) -> ebb_engine::Error {
    match cause.kind() {
        io::ErrorKind::OutOfMemory => error!(OutOfMemory, "no memory to start the engine's helper"),
        kind => error!(
            Busy,
            "cannot start the engine's helper: {kind} (error {})",
            cause.raw_os_error().unwrap_or(0)
        ),
    }
}

impl Supervisor {
    /// It has no helper yet.
    pub fn new(context: &Context, configuration: &Configuration, log: Arc<Log>) -> Result<Self> {
        let options = Start {
            threads: configuration.threads as u32,
            runtime_path: for_helper(&configuration.runtime_path),
            memory_limit: configuration.memory_limit as u64,
            scheduling: configuration.scheduling.clone(),
            has_one_pool: configuration.pool == Pool::PerEngine,
            provider_libraries: configuration
                .provider_libraries
                .iter()
                .map(|path| c_path_for_helper(path))
                .collect(),
            log_level: log.level(),
            working_folder: std::env::current_dir().ok(),
        };
        Ok(Self {
            present: Mutex::default(),
            options,
            raised_level: Mutex::default(),
            ceiling: Arc::new(Ceiling::new(configuration.memory_limit)),
            log,
            keeper: Keeper::new(context, Program::new()?).map_err(cannot_start)?,
        })
    }

    /// The present helper, or a new one. If the last has died and no caller has been told, this is the one that is.
    pub fn helper(&self, watch: Watch) -> Result<Arc<Helper>> {
        let mut present = watch.lock(&self.present)?;
        if let Some(dead) = present.take_if(|helper| helper.life.is_over()) {
            dead.mourn()?;
        }
        match &*present {
            Some(helper) => Ok(helper.clone()),
            None => Ok(present.insert(Arc::new(self.start(watch)?)).clone()),
        }
    }

    fn start(&self, watch: Watch) -> Result<Helper> {
        let helper = Helper::new(
            Life::begin(&self.keeper, self.log.clone()).map_err(cannot_start)?,
            self.ceiling.clone(),
        );
        let watch = Watch { timeout: None, patience: None, progress: None, takes_memory: true, ..watch };
        helper.ask::<()>(watch, &Request::Start { options: self.options.clone() })?;
        let level = *lock(&self.raised_level);
        level.map_or(Ok(()), |level| helper.ask(watch, &Request::SetLogLevel { level }))?;
        Ok(helper)
    }

    /// The present helper, if it is alive. This starts none.
    pub fn living(&self) -> Option<Arc<Helper>> {
        lock(&self.present).clone().filter(|helper| !helper.life.is_over())
    }

    pub fn set_log_level(&self, level: Level) {
        *lock(&self.raised_level) = Some(level);
        self.living().inspect(|helper| helper.tell(Watch::of_chore(), &Request::SetLogLevel { level }));
    }

    /// Gives the helper a little time to finish its files, and ends it.
    pub fn shut_down(&self) {
        if let Some(helper) = lock(&self.present).take() {
            helper.tell(Watch { patience: Some(GRACE), ..Watch::default() }, &Request::Shutdown);
            helper.life.end(Verdict::Gone);
        }
    }
}
