//! An engine: one private runtime, and what its models share.

use crate::bail;
use crate::error::{During, Error, Result};
use crate::locate::locate;
use crate::machine;
use crate::operation::Operations;
use crate::usage::{ModelUsage, Transient, report};
use ebb_capsule::{Capsule, Fault, Limit, Log, Module, Purpose, Scheduling, Shortage};
use ebb_ffi::ebb_memory;
use ebb_guest::{Context, SelfReference, lock};
use ebb_ort::{Driver, Runtime};
use ebb_weights::Stamp;
use std::ffi::CStr;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

/// What `ebb_engine_options` asks for. As there, zero means the default.
#[expect(missing_docs)]
pub struct StartOptions<'a> {
    /// The host, for the drop-in.
    pub driver: Driver,
    pub threads: u32,
    pub runtime_path: Option<&'a Path>,
    pub memory_limit: u64,
    pub scheduling: Scheduling,
    pub log: Arc<Log>,
}

/// One private runtime, and what its models share. It is ended with [`shut_down`](crate::shut_down).
pub struct Engine {
    pub(crate) operations: Operations,
    pub(crate) runtime: Arc<Runtime>,
    /// The state of the runtime's file when it was linked.
    pub(crate) runtime_stamp: Option<Stamp>,
    /// The bytes of the values that the caller holds and that no model made.
    pub(crate) own_result_bytes: Arc<AtomicUsize>,
    models: Mutex<Vec<Weak<ModelUsage>>>,
    threads: usize,
    /// Last, so that the plugin stays loaded until the rest is gone. A host that drives the runtime itself knows of
    /// no shutdown, so there it is unloading that ends the engine.
    _plugin: Option<SelfReference>,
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

impl Engine {
    /// Finds a runtime, links it and starts it.
    pub fn start(context: &Context, options: StartOptions) -> Result<Arc<Self>> {
        let driver = options.driver;
        let plugin = (driver == Driver::Ebb).then(|| SelfReference::new(context));
        let threads = machine::threads_asked_for(options.threads)?.unwrap_or_else(machine::cores);
        check_scheduling(&options.scheduling)?;
        let memory_limit =
            if options.memory_limit == 0 { machine::memory() } else { options.memory_limit } as usize;
        let path = locate(options.runtime_path)?.path;
        let runtime_stamp = Stamp::at(&path).ok();

        let options = ebb_capsule::Options {
            memory_limit,
            scheduling: options.scheduling,
            log: options.log,
            may_print: driver == Driver::Host,
        };
        let runtime = Runtime::start(context, &path, driver, options)
            .map_err(Error::of_runtime(During::Start))
            .map_err(|error| error.about(format_args!("cannot use {} as ONNX Runtime", path.display())))?;
        // The runtime cannot be refused memory while it starts, so the limit is checked afterwards.
        let needed = runtime.capsule().live_bytes();
        if needed > memory_limit {
            let shortage = Shortage { limit: Limit::Capsule(memory_limit), used: 0, request: needed };
            return Err(Error::from(shortage).about("cannot start ONNX Runtime"));
        }
        runtime.capsule().enter(|_| {
            tracing::info!(
                "started ONNX Runtime {} from {}",
                runtime.version().to_string_lossy(),
                path.display()
            );
        });
        Ok(Arc::new(Self {
            operations: Operations::new(&runtime),
            runtime,
            runtime_stamp,
            own_result_bytes: Arc::default(),
            models: Mutex::default(),
            threads,
            _plugin: plugin,
        }))
    }

    /// Its runtime.
    #[inline]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// The capsule of that.
    #[inline]
    pub fn capsule(&self) -> &Arc<Capsule> {
        self.runtime.capsule()
    }

    /// The number of threads of a model that does not choose its own.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Such as "1.32.0".
    pub fn runtime_version(&self) -> &CStr {
        self.runtime.version()
    }

    /// The runtime's library.
    pub fn library(&self) -> &Module {
        self.capsule().library()
    }

    /// That library, its private dependencies, and then the operator libraries that have been linked so far.
    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.capsule().modules()
    }

    /// Gives all free memory back to the system.
    pub fn trim(&self) {
        self.capsule().trim(&[Purpose::Lasting, Purpose::Scratch]);
    }

    /// Sets the peak to what is live now.
    pub fn reset_peak(&self) {
        self.capsule().reset_peak();
    }

    /// Opens the account of a new model.
    pub(crate) fn add_model(&self, context: &Context, limit: usize, fault: Fault) -> Result<Arc<ModelUsage>> {
        let model = Arc::new(ModelUsage::new(self.capsule().open_account(context, limit, fault)?));
        let mut models = lock(&self.models);
        models.retain(|model| model.strong_count() != 0);
        models.push(Arc::downgrade(&model));
        Ok(model)
    }

    /// What it uses, its models included.
    pub fn memory(&self) -> ebb_memory {
        let models: Vec<_> = lock(&self.models).iter().filter_map(Weak::upgrade).collect();
        let own = Transient { scratch: 0, results: self.own_result_bytes.load(Relaxed) };
        let transient = models.iter().fold(own, |sum, model| sum + model.transient(&model.account.usage()));
        report(&self.capsule().usage(), transient)
    }
}
