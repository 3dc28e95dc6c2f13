//! Options of engines and models. They are plain data, so they can be kept and used again.

use crate::raw::CStrings;
use crate::{Result, log};
use ebb_ffi::*;
use std::path::PathBuf;
use tracing::level_filters::LevelFilter;

/// Zero means "default" in the ABI, but a limit of zero bytes must not turn into none.
fn raw_limit(limit: Option<u64>) -> u64 {
    limit.map_or(0, |bytes| bytes.max(1))
}

/// Who has a pool of worker threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Pool {
    /// Each model has workers of its own.
    PerModel = EBB_POOL_PER_MODEL,
    /// One pool serves all of the engine's models.
    PerEngine = EBB_POOL_PER_ENGINE,
}

/// Which process an engine's runtime is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Isolation {
    /// This one.
    #[default]
    InProcess = EBB_IN_PROCESS,
    /// A helper, whose death gives [`ErrorKind::Crashed`](crate::ErrorKind::Crashed). It makes limits and timeouts
    /// hard, and allows any [`Provider`]. It contains faults, and is no security sandbox.
    OwnProcess = EBB_OWN_PROCESS,
}

/// Options of [`Plugin::start_with`](crate::Plugin::start_with).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct EngineOptions {
    runtime: Option<PathBuf>,
    threads: u32,
    thread_nice: i32,
    cpus: Vec<u32>,
    memory_limit: Option<u64>,
    log_level: Option<LevelFilter>,
    share: Option<String>,
    pool: Option<Pool>,
    isolation: Isolation,
    provider_libraries: Vec<PathBuf>,
}

impl EngineOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The ONNX Runtime library, 1.20 or later. By default it is searched for, in the order of
    /// [`RuntimeOrigin`](crate::RuntimeOrigin).
    pub fn runtime(self, path: impl Into<PathBuf>) -> Self {
        Self { runtime: Some(path.into()), ..self }
    }

    /// Each model's threads, the caller included, so 1 starts none. At most 1,024. The default, 0, is the
    /// cores that this process may use.
    pub fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    /// How much nicer than the process the worker threads are, from -20 to 19. Below 0 needs privilege.
    pub fn thread_nice(self, thread_nice: i32) -> Self {
        Self { thread_nice, ..self }
    }

    /// The CPUs that worker threads may run on. By default, those of the thread that loads the model.
    pub fn cpus(self, cpus: impl IntoIterator<Item = u32>) -> Self {
        Self { cpus: cpus.into_iter().collect(), ..self }
    }

    /// Bytes of private heap; `u64::MAX` for no limit. By default, the machine's or the cgroup's memory.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// The most detailed `tracing` events to emit. By default, whatever a subscriber wants when the engine
    /// starts, and at least warnings.
    pub fn log_level(self, level: impl Into<LevelFilter>) -> Self {
        Self { log_level: Some(level.into()), ..self }
    }

    /// Joins the engine of this name, or starts it. Its runtime, its heap and any model that two users load are then
    /// in the process once. Each user's models and shutdown stay its own.
    ///
    /// The log level is each user's own too. Any other option is the first user's, and it is an error to set it to
    /// something else.
    pub fn share(self, name: impl Into<String>) -> Self {
        Self { share: Some(name.into()), ..self }
    }

    /// Who has workers. By default each model does, unless the engine is shared.
    pub fn pool(self, pool: Pool) -> Self {
        Self { pool: Some(pool), ..self }
    }

    /// Which process the runtime is in. Nothing else has to change with it.
    pub fn isolation(self, isolation: Isolation) -> Self {
        Self { isolation, ..self }
    }

    /// Adds a plugin library of execution providers. It needs [`Isolation::OwnProcess`], and runtime 1.23.
    pub fn provider_library(mut self, path: impl Into<PathBuf>) -> Self {
        self.provider_libraries.push(path.into());
        self
    }

    pub(crate) fn with_raw<T>(&self, call: impl FnOnce(&ebb_engine_options) -> Result<T>) -> Result<T> {
        let mut texts = CStrings::default();
        let log_level = log::level(self.log_level);
        let libraries = texts.add_all(&self.provider_libraries)?;
        call(&ebb_engine_options {
            threads: self.threads,
            runtime_path: texts.add_optional(self.runtime.as_ref())?,
            memory_limit: raw_limit(self.memory_limit),
            log: log_level.and(Some(log::forward as _)),
            log_level: log_level.unwrap_or(0),
            thread_nice: self.thread_nice,
            cpus: self.cpus.as_ptr(),
            cpu_count: self.cpus.len(),
            share: texts.add_optional(self.share.as_ref())?,
            pool: self.pool.map_or(0, |pool| pool as u32),
            isolation: self.isolation as u32,
            provider_libraries: libraries.as_ptr(),
            provider_library_count: libraries.len(),
            ..Default::default()
        })
    }
}

/// How far the runtime rewrites a graph.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum Optimization {
    /// Run the graph as written.
    None = EBB_OPTIMIZE_NONE,
    /// Fold constants and drop redundant nodes.
    Basic = EBB_OPTIMIZE_BASIC,
    /// Also fuse operators.
    Extended = EBB_OPTIMIZE_EXTENDED,
    /// Every optimization.
    #[default]
    All = EBB_OPTIMIZE_ALL,
}

/// An execution provider, for [`ModelOptions::provider`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Provider {
    name: String,
    options: Vec<(String, String)>,
}

impl Provider {
    /// One of [`EngineInfo::providers`](crate::EngineInfo::providers), in any case and with or without
    /// "ExecutionProvider": "cuda", say.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), options: Vec::new() }
    }

    /// Adds one of its own options. For one from a plugin library, "ebb.device" picks among its devices.
    pub fn option(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.options.push((key.into(), value.into()));
        self
    }
}

impl From<&str> for Provider {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// Options of [`Engine::load_with`](crate::Engine::load_with), [`Engine::loader`](crate::Engine::loader) and
/// [`Plugin::start_model`](crate::Plugin::start_model).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ModelOptions {
    map_weights: bool,
    cache_dir: Option<PathBuf>,
    snapshot: bool,
    data_dir: Option<PathBuf>,
    threads: u32,
    optimization: Optimization,
    memory_limit: Option<u64>,
    dimensions: Vec<(String, usize)>,
    settings: Vec<(String, String)>,
    operator_libraries: Vec<PathBuf>,
    providers: Vec<Provider>,
    profile_prefix: Option<PathBuf>,
}

impl ModelOptions {
    /// The defaults. Weights are read once into private memory, so the file may change after the load.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves the weights in the page cache, shared between engines and processes.
    ///
    /// # Safety
    /// While a model loaded with these options lives, nobody may truncate its file or its external data, or
    /// rewrite them in place. Truncation raises SIGBUS. Renaming another file over them is harmless.
    ///
    /// ```compile_fail,E0133
    /// let options = ebb_host::ModelOptions::new().map_weights();
    /// ```
    pub unsafe fn map_weights(self) -> Self {
        Self { map_weights: true, ..self }
    }

    /// Keeps the optimized model in this folder, and maps it from there on later loads. Only Ebb may change
    /// the files in it, though they may be deleted. If it cannot be used, the load warns and goes on.
    pub fn cache_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(folder.into()), ..self }
    }

    /// Has [`Plugin::start_model`](crate::Plugin::start_model) and [`OnDemand`](crate::OnDemand) keep a snapshot of
    /// the engine and the model in the [`cache_dir`](Self::cache_dir), and map that from then on. If they cannot, they
    /// warn and go on without. A snapshot is code, so nobody else may be able to write to that folder.
    pub fn snapshot(self, snapshot: bool) -> Self {
        Self { snapshot, ..self }
    }

    /// The folder of external data. By default, the model file's own; a region or bytes have none.
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { data_dir: Some(folder.into()), ..self }
    }

    /// Threads of one run, the caller included. The default, 0, is the engine's.
    pub fn threads(self, threads: u32) -> Self {
        Self { threads, ..self }
    }

    /// How far the graph is rewritten.
    pub fn optimization(self, optimization: Optimization) -> Self {
        Self { optimization, ..self }
    }

    /// Bytes for this model's load, runs and results. The engine's limit applies too.
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self { memory_limit: Some(bytes), ..self }
    }

    /// Fixes the size of a named free dimension.
    pub fn dimension(mut self, name: impl Into<String>, size: usize) -> Self {
        self.dimensions.push((name.into(), size));
        self
    }

    /// Adds one of the runtime's own session settings.
    pub fn setting(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    /// Adds a custom-operator library. The engine links a private copy of it where it can, which goes at shutdown.
    pub fn operator_library(mut self, path: impl Into<PathBuf>) -> Self {
        self.operator_libraries.push(path.into());
        self
    }

    /// Adds an execution provider, after those that are better. Any but the CPU's needs [`Isolation::OwnProcess`].
    ///
    /// Once there is one, no node runs on the CPU unless "cpu" is the last. One that cannot be had is passed over with
    /// a warning, if any is left.
    pub fn provider(mut self, provider: impl Into<Provider>) -> Self {
        self.providers.push(provider.into());
        self
    }

    /// Turns on the runtime's profiler, which writes a JSON file whose path starts with `prefix`.
    /// See [`Model::end_profiling`](crate::Model::end_profiling).
    pub fn profile(self, prefix: impl Into<PathBuf>) -> Self {
        Self { profile_prefix: Some(prefix.into()), ..self }
    }

    pub(crate) fn with_raw<T>(&self, call: impl FnOnce(ebb_model_options) -> Result<T>) -> Result<T> {
        let mut texts = CStrings::default();
        let mut dimensions = Vec::new();
        for (name, size) in &self.dimensions {
            // A size past `i64::MAX` turns negative, which the plugin refuses.
            dimensions.push(ebb_number { name: texts.add(name)?, value: *size as i64 });
        }
        let settings = texts.add_pairs(&self.settings)?;
        let libraries = texts.add_all(&self.operator_libraries)?;
        let (mut providers, mut their_options) = (Vec::new(), Vec::new());
        for Provider { name, options } in &self.providers {
            let pairs = texts.add_pairs(options)?;
            providers.push(ebb_provider {
                name: texts.add(name)?,
                options: pairs.as_ptr(),
                option_count: pairs.len(),
            });
            their_options.push(pairs);
        }
        call(ebb_model_options {
            weights: if self.map_weights { EBB_WEIGHTS_MAP } else { EBB_WEIGHTS_COPY },
            cache_dir: texts.add_optional(self.cache_dir.as_ref())?,
            threads: self.threads,
            optimization: self.optimization as u32,
            memory_limit: raw_limit(self.memory_limit),
            dimensions: dimensions.as_ptr(),
            dimension_count: dimensions.len(),
            settings: settings.as_ptr(),
            setting_count: settings.len(),
            operator_libraries: libraries.as_ptr(),
            operator_library_count: libraries.len(),
            profile_prefix: texts.add_optional(self.profile_prefix.as_ref())?,
            data_dir: texts.add_optional(self.data_dir.as_ref())?,
            providers: providers.as_ptr(),
            provider_count: providers.len(),
            snapshot: self.snapshot.into(),
            ..Default::default()
        })
    }
}
