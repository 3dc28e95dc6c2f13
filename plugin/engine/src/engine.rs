//! An engine: one private runtime, and what its models share.

use crate::description::{EngineDescription, ModuleDescription};
use crate::error::{During, Error, Result};
use crate::loaded::Loaded;
use crate::model_key::ModelKey;
use crate::operation::Operations;
use crate::registry::Registry;
use crate::start_options::{Configuration, StartOptions};
use crate::usage::{ModelUsage, Transient, TrimOnDrop, report};
use ebb_capsule::{Account, Capsule, Limit, Module, Purpose, Shortage};
use ebb_ffi::ebb_memory;
use ebb_guest::{Context, SelfReference, lock};
use ebb_ort::{CPU_PROVIDER, Driver, Linker, Runtime, providers_of, register_provider_library};
use std::ffi::{CStr, CString};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};

/// One private runtime, and what its models share. It ends with the last [`Tenant`](crate::Tenant).
pub struct Engine {
    pub(crate) operations: Operations,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) configuration: Configuration,
    /// The models that a later load can share.
    pub(crate) loaded: Registry<ModelKey, Loaded>,
    /// The bytes of the values that the caller holds and that no model made.
    pub(crate) own_result_bytes: Arc<AtomicUsize>,
    models: Mutex<Vec<Weak<ModelUsage>>>,
    /// Last, so that the plugin stays loaded until the rest is gone. A host that drives the runtime itself knows of
    /// no shutdown, so there it is unloading that ends the engine.
    _plugin: Option<SelfReference>,
}

impl Engine {
    /// Finds a runtime, links it and starts it.
    pub fn start(context: &Context, options: &StartOptions) -> Result<Arc<Self>> {
        let driver = options.driver;
        let plugin = (driver == Driver::Ebb).then(|| SelfReference::new(context));
        let configuration = Configuration::of(options)?;
        let Configuration { runtime_path: ref path, memory_limit, .. } = configuration;
        let linker = if configuration.needs_system_linker() { Linker::System } else { Linker::Private };
        let (pool_workers, for_capsule) = (configuration.pool_workers(), configuration.for_capsule(options));
        let runtime = Runtime::start(context, path, driver, linker, pool_workers, for_capsule)
            .map_err(Error::of_runtime(During::Start))
            .map_err(|error| error.about(format_args!("cannot use {} as ONNX Runtime", path.display())))?;
        for library in &configuration.provider_libraries {
            let registered = register_provider_library(&runtime, library)
                .map_err(Error::of_runtime(During::AddingProvider));
            registered.map_err(|error| error.about(format_args!("provider library {library:?}")))?;
        }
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
        Ok(Self::of_runtime(runtime, configuration, plugin))
    }

    /// The engine of a runtime that has been started as `configuration` says.
    pub(crate) fn of_runtime(
        runtime: Arc<Runtime>,
        configuration: Configuration,
        plugin: Option<SelfReference>,
    ) -> Arc<Self> {
        runtime.capsule().wait_for_threads_to_start();
        Arc::new(Self {
            operations: Operations::new(&runtime),
            runtime,
            configuration,
            loaded: Registry::default(),
            own_result_bytes: Arc::default(),
            models: Mutex::default(),
            _plugin: plugin,
        })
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
        self.configuration.threads
    }

    /// Such as "1.32.0".
    pub fn runtime_version(&self) -> &CStr {
        self.runtime.version()
    }

    /// The runtime's library. Panics if the system linker has that.
    pub fn library(&self) -> &Module {
        self.capsule().library()
    }

    /// What `ebb_engine_info` tells.
    pub fn describe(&self) -> Result<EngineDescription> {
        let describe = |module: &Module| ModuleDescription {
            path: module.c_path().into(),
            build_id: module.build_id().into(),
            base: module.range().start as u64,
            size: module.range().len() as u64,
        };
        let modules: Vec<_> = self.capsule().modules().map(describe).collect();
        let as_configured =
            || CString::new(self.configuration.runtime_path.as_os_str().as_bytes()).unwrap_or_default();
        let is_isolated = self.configuration.is_isolated;
        Ok(EngineDescription {
            threads: self.threads() as u32,
            runtime_version: self.runtime_version().into(),
            runtime_path: modules.first().map_or_else(as_configured, |runtime| runtime.path.clone()),
            modules,
            providers: if is_isolated { providers_of(&self.runtime)? } else { vec![CPU_PROVIDER.into()] },
            helper_pid: 0,
        })
    }

    /// Gives all free memory back to the system.
    pub fn trim(&self) {
        self.capsule().trim(&[Purpose::Lasting, Purpose::Scratch]);
    }

    /// Counts the account of a new model among its own.
    pub(crate) fn add_model(&self, account: Account) -> Arc<TrimOnDrop> {
        let model = Arc::new(ModelUsage::new(account));
        let mut models = lock(&self.models);
        models.retain(|model| model.strong_count() != 0);
        models.push(Arc::downgrade(&model));
        Arc::new(TrimOnDrop(model))
    }

    /// What it uses, its models included.
    pub fn memory(&self) -> ebb_memory {
        let models: Vec<_> = lock(&self.models).iter().filter_map(Weak::upgrade).collect();
        let own = Transient { scratch: 0, results: self.own_result_bytes.load(Relaxed) };
        let transient = models.iter().fold(own, |sum, model| sum + model.transient(&model.account.usage()));
        let mut usage = self.capsule().usage();
        usage.add_uncounted(self.uncounted_bytes());
        report(&usage, transient)
    }

    /// What a runtime that the system linker has loaded, and its providers, have taken of libc's heap and the like.
    pub(crate) fn uncounted_bytes(&self) -> usize {
        let capsule = self.capsule();
        let of_process =
            (!capsule.is_private()).then(|| ebb_sys::process::anonymous_bytes(std::process::id())).flatten();
        of_process.map_or(0, |bytes| bytes.saturating_sub(capsule.usage().committed))
    }
}
