//! From a recipe to a model. Each has its own reference to the plugin, and its own handle to an engine.

use crate::errors::OrRaise;
use crate::model::Model;
use crate::{interrupt, log};
use ebb_host::{EngineOptions, Isolation, ModelOptions, Optimization, Plugin, Pool, Provider};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tracing::level_filters::LevelFilter;

/// `ebb._runtime.Libraries`.
#[derive(FromPyObject)]
pub struct Libraries {
    plugin: PathBuf,
    runtime: Option<PathBuf>,
}

#[derive(FromPyObject)]
enum Source {
    Bytes(PyBackedBytes),
    File(PathBuf),
}

/// `ebb._recipe.Recipe`.
#[derive(FromPyObject)]
pub struct Recipe {
    source: Source,
    log_level: u32,
    isolate: bool,
    threads: u32,
    optimization: u32,
    memory_limit: Option<u64>,
    map_weights: bool,
    cache_dir: Option<PathBuf>,
    snapshot: bool,
    data_dir: Option<PathBuf>,
    profile_prefix: Option<PathBuf>,
    dimensions: Vec<(String, usize)>,
    settings: Vec<(String, String)>,
    operator_libraries: Vec<PathBuf>,
    providers: Vec<(String, Vec<(String, String)>)>,
}

impl Libraries {
    fn own_engine(&self) -> EngineOptions {
        self.runtime.iter().fold(EngineOptions::new(), EngineOptions::runtime)
    }

    /// It is not shared, so that one session's crash does not reach another.
    fn isolated_engine(&self) -> EngineOptions {
        self.own_engine().isolation(Isolation::OwnProcess)
    }

    /// Sessions share one runtime. Each still has its own workers, as it would in onnxruntime.
    fn shared_engine(&self) -> EngineOptions {
        self.own_engine().share(format!("python {:?}", self.runtime)).pool(Pool::PerModel)
    }
}

impl Recipe {
    fn engine_options(&self, libraries: &Libraries) -> EngineOptions {
        let options = match self {
            Self { isolate: true, .. } => libraries.isolated_engine(),
            // A snapshot is a whole engine.
            Self { snapshot: true, .. } => libraries.own_engine(),
            _ => libraries.shared_engine(),
        };
        options.log_level(LevelFilter::from(log::level_of(self.log_level)))
    }

    fn model_options(&self) -> ModelOptions {
        /// Two sessions of one file would otherwise be one model, with one set of workers.
        static INSTANCES: AtomicU64 = AtomicU64::new(0);
        let optimization = match self.optimization {
            0 => Optimization::None,
            1 => Optimization::Basic,
            2 => Optimization::Extended,
            _ => Optimization::All,
        };
        let mut options = ModelOptions::new()
            .threads(self.threads)
            .optimization(optimization)
            .snapshot(self.snapshot)
            .setting("ebb.instance", INSTANCES.fetch_add(1, Relaxed).to_string());
        if self.map_weights {
            // SAFETY: the program has asked for it, and the keyword's documentation has the rule about the file.
            options = unsafe { options.map_weights() };
        }
        options = self.memory_limit.into_iter().fold(options, ModelOptions::memory_limit);
        options = self.cache_dir.iter().fold(options, ModelOptions::cache_dir);
        options = self.data_dir.iter().fold(options, ModelOptions::data_dir);
        options = self.profile_prefix.iter().fold(options, ModelOptions::profile);
        options = self.operator_libraries.iter().fold(options, ModelOptions::operator_library);
        for (name, size) in &self.dimensions {
            options = options.dimension(name, *size);
        }
        for (key, value) in &self.settings {
            options = options.setting(key, value);
        }
        for (name, own) in &self.providers {
            let provider =
                own.iter().fold(Provider::new(name), |provider, (key, value)| provider.option(key, value));
            options = options.provider(provider);
        }
        options
    }

    fn load(&self, py: Python<'_>, libraries: &Libraries) -> PyResult<Model> {
        let (of_engine, of_model) = (self.engine_options(libraries), self.model_options());
        let plugin = Plugin::open(&libraries.plugin).or_raise(py)?;
        // There is no engine yet to make a token with, so Ctrl-C waits for this.
        if let (true, Source::File(path)) = (self.snapshot, &self.source) {
            let (engine, model) =
                py.detach(|| plugin.start_model(&of_engine, path, &of_model)).or_raise(py)?;
            return Ok(Model::new(plugin, engine, model));
        }

        let engine = py.detach(|| plugin.start_with(&of_engine)).or_raise(py)?;
        let token = engine.cancel_token().or_raise(py)?;
        let watched = interrupt::detach(py, Some(&token), || {
            let loader = engine.loader(&of_model).token(&token);
            match &self.source {
                Source::Bytes(bytes) => loader.bytes(bytes),
                Source::File(path) => loader.file(path),
            }
        })?;
        let may_repeat = true;
        Ok(Model::new(plugin, engine, watched.or_raise(py, may_repeat)?))
    }
}

/// Its log waits for `deliver_log`.
#[pyfunction]
pub fn load(py: Python<'_>, libraries: Libraries, recipe: Recipe) -> PyResult<Model> {
    recipe.load(py, &libraries)
}

/// The runtime's version, and its providers. Only an isolated engine has others than the CPU's.
#[pyfunction]
pub fn describe_runtime(
    py: Python<'_>,
    libraries: Libraries,
    isolate: bool,
) -> PyResult<(String, Vec<String>)> {
    let options = if isolate { libraries.isolated_engine() } else { libraries.shared_engine() };
    let plugin = Plugin::open(&libraries.plugin).or_raise(py)?;
    let info = py.detach(|| plugin.start_with(&options)).map(|engine| engine.info().clone());
    log::deliver(py)?;
    info.map(|info| (info.runtime_version, info.providers)).or_raise(py)
}
