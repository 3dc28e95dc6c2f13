//! Which helper is an engine's present one, and starting the next when that has died.
#![forbid(unsafe_code)]

use super::ceiling::Ceiling;
use super::ending::Verdict;
use super::helper::Helper;
use super::keeper::Keeper;
use super::life::Life;
use super::paths::{c_path_for_helper, for_helper};
use super::program::Program;
use super::watch::{GRACE, PATIENCE, Watch};
use crate::protocol::{Request, Start};
use ebb_engine::{Configuration, Log, Pool, Result, error};
use ebb_guest::{Context, lock};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use tracing::Level;

pub struct Supervisor {
    present: Mutex<Option<Arc<Helper>>>,
    /// Held by the thread that replaces it.
    replacing: Mutex<()>,
    /// Whether a model has been loaded whose profile the shutdown may have to write.
    pub has_profile: AtomicBool,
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
            replacing: Mutex::default(),
            has_profile: false.into(),
            options,
            raised_level: Mutex::default(),
            ceiling: Arc::new(Ceiling::new(configuration.memory_limit)),
            log,
            keeper: Keeper::new(context, Program::new()?).map_err(cannot_start)?,
        })
    }

    /// The present helper, or a new one. If the last has died and no caller has been told, this is the one that is.
    pub fn helper(&self, watch: Watch) -> Result<Arc<Helper>> {
        if let Some(helper) = self.living() {
            return Ok(helper);
        }
        let _replacing = watch.lock(&self.replacing)?;
        if let Some(helper) = self.living() {
            return Ok(helper);
        }
        let dead = lock(&self.present).take();
        dead.map_or(Ok(()), |dead| dead.mourn())?;
        let start =
            |helper: &Helper, options| helper.ask::<()>(watch.for_long_chore(), &Request::Start { options });
        Ok(self.start_helper(start)?.0)
    }

    /// Starts a process, which is the present helper once `start` has had it start its engine. There is no other.
    pub fn start_helper<R>(
        &self,
        start: impl FnOnce(&Helper, Start) -> Result<R>,
    ) -> Result<(Arc<Helper>, R)> {
        let life = Life::begin(&self.keeper, self.log.clone()).map_err(cannot_start)?;
        self.ceiling.note_new_helper();
        let helper = Arc::new(Helper::new(life, self.ceiling.clone()));
        let reply = start(&helper, self.options.clone())?;
        *lock(&self.present) = Some(helper.clone());
        self.tell_log_level();
        Ok((helper, reply))
    }

    /// The present helper, if it is alive. This starts none.
    pub fn living(&self) -> Option<Arc<Helper>> {
        lock(&self.present).clone().filter(|helper| !helper.life.is_over())
    }

    pub fn set_log_level(&self, level: Level) {
        *lock(&self.raised_level) = Some(level);
        self.tell_log_level();
    }

    fn tell_log_level(&self) {
        let level = *lock(&self.raised_level);
        if let Some((helper, level)) = self.living().zip(level) {
            helper.tell(Watch::of_chore(PATIENCE), &Request::SetLogLevel { level });
        }
    }

    /// Gives the helper some time to finish its files, and ends it.
    pub fn shut_down(&self) {
        let Some(helper) = lock(&self.present).take() else { return };
        let patience = if self.has_profile.load(Relaxed) { PATIENCE } else { GRACE };
        helper.tell(Watch::of_chore(patience), &Request::Shutdown);
        if matches!(helper.life.end(Verdict::Gone).verdict, Verdict::Unresponsive) {
            tracing::warn!(
                "the engine's helper had not shut down after {} s, and was ended",
                patience.as_secs()
            );
        }
    }
}
