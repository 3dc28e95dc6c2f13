//! Engines, models, runs and values, in safe Rust.

mod lanes;
mod load;
mod locate;
mod machine;
mod model;
mod value;

pub use lanes::Token;
pub use load::LoadOptions;
pub use locate::locate;
pub use model::{Model, Outputs, RunRequest};
pub use value::Held;

use crate::capsule::log::Log;
use crate::capsule::process::Pin;
use crate::capsule::{Capsule, Lease, Policy, Shortage, Usage, sys};
use crate::error::{Error, Result, bail, error};
use crate::lock;
use crate::ort::Runtime;
use ebb_ffi::ebb_memory;
use lanes::Lanes;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

const MOST_THREADS: u32 = 1024;
/// The function through which an operator library is handed the runtime.
const OPERATOR_ENTRY: &CStr = c"RegisterCustomOps";

pub struct StartOptions<'a> {
    pub threads: u32,
    pub runtime_path: Option<&'a Path>,
    pub memory_limit: u64,
    pub policy: Policy,
    pub log: Arc<Log>,
}

pub struct Engine {
    lanes: Lanes,
    pub runtime: Arc<Runtime>,
    pub threads: usize,
    /// What the caller holds that no model made.
    own_bill: Arc<Bill>,
    bills: Mutex<Vec<Weak<Bill>>>,
    /// Every one that has been handed the runtime.
    operator_libraries: Mutex<BTreeSet<CString>>,
}

/// How a model's memory divides up. Its results share this, since they outlive it.
pub struct Bill {
    lease: Option<Lease>,
    /// What was live when the load ended; until then, everything is weights.
    weights: AtomicUsize,
    results: AtomicUsize,
}

impl Bill {
    fn new(lease: Option<Lease>) -> Arc<Self> {
        Arc::new(Self { lease, weights: usize::MAX.into(), results: 0.into() })
    }

    /// The bytes of scratch and of results.
    fn split(&self, live: usize) -> (usize, usize) {
        let results = self.results.load(Relaxed).min(live);
        ((live - results).saturating_sub(self.weights.load(Relaxed)), results)
    }
}

fn report(usage: &Usage, (scratch, results): (usize, usize)) -> ebb_memory {
    let results = results.min(usage.live);
    let scratch = scratch.min(usage.live - results);
    ebb_memory {
        threads: usage.threads as u32,
        live_bytes: usage.live as u64,
        peak_bytes: usage.peak.max(usage.live) as u64,
        mapped_bytes: usage.mapped as u64,
        weights_bytes: (usage.live - results - scratch) as u64,
        scratch_bytes: scratch as u64,
        result_bytes: results as u64,
        cached_bytes: usage.cached as u64,
        committed_bytes: usage.committed as u64,
        reserved_bytes: usage.reserved as u64,
        limit_bytes: usage.limit as u64,
        ..ebb_memory::default()
    }
}

fn check_threads(threads: u32) -> Result<Option<usize>> {
    if threads > MOST_THREADS {
        bail!(EBB_INVALID_ARGUMENT, "threads is {threads}, above the limit of {MOST_THREADS}");
    }
    Ok((threads != 0).then_some(threads as usize))
}

impl From<Shortage> for Error {
    fn from(Shortage { limit, of_lease, used, request }: Shortage) -> Self {
        let size = |bytes: usize| match bytes >> 20 {
            0 => format!("{bytes} bytes"),
            mebibytes => format!("{bytes} bytes ({mebibytes} MiB)"),
        };
        let (used, request, whose) = (size(used), size(request), if of_lease { "model" } else { "engine" });
        match limit.map(size) {
            Some(limit) => {
                error!(
                    EBB_OUT_OF_MEMORY,
                    "the {whose}'s memory limit is {limit}, with {used} in use and a request for {request} more"
                )
            }
            None => error!(
                EBB_OUT_OF_MEMORY,
                "out of memory: with {used} in use, a request for {request} more was refused"
            ),
        }
    }
}

impl Engine {
    pub fn start(options: StartOptions, plugin: &Pin) -> Result<Arc<Self>> {
        let threads = check_threads(options.threads)?.unwrap_or_else(machine::cores);
        if !(-20..=19).contains(&options.policy.nice) {
            bail!(EBB_INVALID_ARGUMENT, "thread_nice is {}; it must be from -20 to 19", options.policy.nice);
        }
        if let Some(cpu) = options.policy.cpus.iter().find(|&&cpu| cpu >= Policy::MAX_CPUS) {
            bail!(
                EBB_INVALID_ARGUMENT,
                "cpus names CPU {cpu}; the highest allowed is {}",
                Policy::MAX_CPUS - 1
            );
        }
        let limit = if options.memory_limit == 0 { machine::memory() } else { options.memory_limit } as usize;
        let (path, _) = locate(options.runtime_path, plugin)?;
        let runtime = Runtime::start(&path, limit, options.policy, options.log).map_err(|error| {
            let status = if error.status == ebb_ffi::EBB_OUT_OF_MEMORY {
                error.status
            } else {
                ebb_ffi::EBB_RUNTIME_UNAVAILABLE
            };
            Error { status, ..error }.about(format_args!("cannot use {} as ONNX Runtime", path.display()))
        })?;
        let needed = runtime.capsule.live();
        if needed > limit {
            let shortage = Shortage { limit: Some(limit), of_lease: false, used: 0, request: needed };
            return Err(Error::from(shortage).about("cannot start ONNX Runtime"));
        }
        let inside = runtime.capsule.enter();
        tracing::info!("started ONNX Runtime {} from {}", runtime.version.to_string_lossy(), path.display());
        drop(inside);
        let lanes = Lanes::new(&runtime);
        Ok(Arc::new(Self {
            lanes,
            runtime,
            threads,
            own_bill: Bill::new(None),
            bills: Mutex::default(),
            operator_libraries: Mutex::default(),
        }))
    }

    pub fn capsule(&self) -> &Arc<Capsule> {
        &self.runtime.capsule
    }

    /// Stops every call under way, and any that has yet to begin.
    pub fn close(&self) {
        self.lanes.close();
    }

    pub fn cancel(&self, token: &Token) {
        self.lanes.cancel(token);
    }

    /// Called after each registration, since even one that failed may have kept pointers into the runtime.
    fn note_operator_library(&self, library: &CStr) {
        if sys::is_loaded(library, OPERATOR_ENTRY) {
            lock(&self.operator_libraries).insert(library.into());
        }
    }

    pub fn has_had_operator_libraries(&self) -> bool {
        !lock(&self.operator_libraries).is_empty()
    }

    /// An operator library that the system has not unloaded. It may keep pointers into the runtime, and use
    /// them in its destructors.
    pub fn lingering_library(&self) -> Option<CString> {
        let libraries = lock(&self.operator_libraries).clone();
        libraries.into_iter().find(|library| sys::is_loaded(library, OPERATOR_ENTRY))
    }

    fn open_bill(&self, lease: Lease) -> Arc<Bill> {
        let bill = Bill::new(Some(lease));
        let mut bills = lock(&self.bills);
        bills.retain(|bill| bill.strong_count() != 0);
        bills.push(Arc::downgrade(&bill));
        bill
    }

    pub fn memory(&self) -> ebb_memory {
        let bills: Vec<_> = lock(&self.bills).iter().filter_map(Weak::upgrade).collect();
        let splits = bills.iter().filter_map(|bill| Some(bill.split(bill.lease.as_ref()?.usage().live)));
        let own = (0, self.own_bill.results.load(Relaxed));
        report(&self.capsule().usage(), splits.fold(own, |sum, split| (sum.0 + split.0, sum.1 + split.1)))
    }
}
