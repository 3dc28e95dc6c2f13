//! The options of an engine, and what those who share one must agree on.

use crate::error::Result;
use crate::locate::{has_provider_libraries, locate};
use crate::{bail, error, machine};
use ebb_capsule::{Log, OnOverrun, Scheduling};
use ebb_ort::Driver;
use ebb_sys::library_file::LibraryFile;
use ebb_weights::Stamp;
use std::ffi::{CStr, CString};
use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What an engine in process answers to any provider but the CPU's.
pub const NEEDS_ISOLATION: &str = "needs an isolated engine; start one with isolation = EBB_OWN_PROCESS";

/// Who has a pool of workers.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs)]
pub enum Pool {
    PerModel,
    PerEngine,
}

/// What `ebb_engine_options` asks for. As there, zero means the default.
#[expect(missing_docs)]
pub struct StartOptions<'a> {
    /// The host, for the drop-in.
    pub driver: Driver,
    pub threads: u32,
    pub runtime_path: Option<&'a Path>,
    pub memory_limit: u64,
    pub scheduling: Scheduling,
    pub pool: Option<Pool>,
    pub log: Arc<Log>,
    /// Set at both ends of an isolated engine.
    pub is_isolated: bool,
    pub provider_libraries: &'a [&'a CStr],
    /// In a helper, what makes the memory limits hard.
    pub on_overrun: Option<OnOverrun>,
}

/// The options that an engine was started with, each default filled in.
#[derive(Clone)]
#[expect(missing_docs)]
pub struct Configuration {
    pub threads: usize,
    pub runtime_path: PathBuf,
    /// The state of the runtime's file just before it was linked.
    pub runtime_stamp: Option<Stamp>,
    /// The runtime's size in bytes. In a package, the stamp has the package's.
    pub(crate) runtime_size: Option<u64>,
    /// Tells it from another library, even one in the same package.
    runtime_identity: Option<[u64; 3]>,
    pub memory_limit: usize,
    pub scheduling: Scheduling,
    pub pool: Pool,
    pub is_isolated: bool,
    pub provider_libraries: Vec<CString>,
}

fn check_scheduling(scheduling: &Scheduling) -> Result<()> {
    if !(-20..=19).contains(&scheduling.nice) {
        bail!(InvalidArgument, "thread_nice is {}; it must be from -20 to 19", scheduling.nice);
    }
    if let Some(cpu) = scheduling.cpus.iter().find(|&&cpu| cpu >= Scheduling::MAX_CPUS) {
        bail!(InvalidArgument, "cpus names CPU {cpu}; the highest allowed is {}", Scheduling::MAX_CPUS - 1);
    }
    Ok(())
}

fn conflict(option: &str, asked: impl Debug, in_force: impl Debug) -> crate::Error {
    error!(
        InvalidArgument,
        "{option} is {asked:?}, but the engine has {in_force:?}; leave it unset to accept that"
    )
}

fn agree<T: PartialEq + Debug>(option: &str, asked: Option<T>, in_force: T) -> Result<()> {
    asked.filter(|asked| *asked != in_force).map_or(Ok(()), |asked| Err(conflict(option, asked, in_force)))
}

fn as_set(cpus: &[u32]) -> std::collections::BTreeSet<u32> {
    cpus.iter().copied().collect()
}

impl Configuration {
    /// Checks the options, and finds the runtime.
    pub fn of(options: &StartOptions) -> Result<Self> {
        let threads = machine::threads_asked_for(options.threads)?.unwrap_or_else(machine::cores);
        check_scheduling(&options.scheduling)?;
        if !options.is_isolated && !options.provider_libraries.is_empty() {
            bail!(Unsupported, "provider_libraries {NEEDS_ISOLATION}");
        }
        let memory_limit = if options.memory_limit == 0 { machine::memory() } else { options.memory_limit };
        let runtime_path = locate(options.runtime_path)?.path;
        let runtime = LibraryFile::open(&runtime_path).ok();
        Ok(Self {
            threads,
            runtime_stamp: runtime.as_ref().and_then(|runtime| Stamp::of(&runtime.file).ok()),
            runtime_size: runtime.as_ref().map(|runtime| runtime.len),
            runtime_identity: runtime.as_ref().map(LibraryFile::identity),
            runtime_path,
            memory_limit: memory_limit as usize,
            scheduling: options.scheduling.clone(),
            pool: options.pool.unwrap_or(Pool::PerModel),
            is_isolated: options.is_isolated,
            provider_libraries: options.provider_libraries.iter().copied().map(CString::from).collect(),
        })
    }

    /// The number of threads in the engine's own pool.
    pub(crate) fn pool_workers(&self) -> usize {
        if self.pool == Pool::PerEngine { self.threads - 1 } else { 0 }
    }

    /// Whether there are providers in libraries of their own, which cannot work with a private runtime.
    pub(crate) fn needs_system_linker(&self) -> bool {
        self.is_isolated
            && (!self.provider_libraries.is_empty() || has_provider_libraries(&self.runtime_path))
    }

    /// The options of the runtime's capsule. `options` are those that this was made of.
    pub(crate) fn for_capsule(&self, options: &StartOptions) -> ebb_capsule::Options {
        ebb_capsule::Options {
            memory_limit: self.memory_limit,
            on_overrun: options.on_overrun,
            scheduling: self.scheduling.clone(),
            log: options.log.clone(),
            may_print: options.driver == Driver::Host,
        }
    }

    /// Fails if `options` sets anything to another value than this has.
    pub fn check_admits(&self, options: &StartOptions) -> Result<()> {
        let StartOptions { threads, memory_limit, scheduling: Scheduling { nice, cpus }, pool, .. } = options;
        agree("threads", machine::threads_asked_for(*threads)?, self.threads)?;
        agree("memory_limit", (*memory_limit != 0).then_some(*memory_limit), self.memory_limit as u64)?;
        agree("thread_nice", (*nice != 0).then_some(*nice), self.scheduling.nice)?;
        agree("cpus", (!cpus.is_empty()).then(|| as_set(cpus)), as_set(&self.scheduling.cpus))?;
        agree("pool", *pool, self.pool)?;
        agree("isolation", options.is_isolated.then_some(1), u32::from(self.is_isolated))?;
        let libraries: Vec<_> = self.provider_libraries.iter().map(CString::as_c_str).collect();
        agree(
            "provider_libraries",
            Some(options.provider_libraries).filter(|asked| !asked.is_empty()),
            &libraries,
        )?;
        if options.runtime_path.is_some() {
            let path = locate(options.runtime_path)?.path;
            let asked = LibraryFile::open(&path)
                .map_err(|cause| error!(RuntimeUnavailable, "cannot open {}: {cause}", path.display()))?;
            if Some(asked.identity()) != self.runtime_identity {
                return Err(conflict("runtime_path", path, &self.runtime_path));
            }
        }
        Ok(())
    }
}
