//! The groups of options that several subcommands share, and how each turns into calls on the plugin.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use ebb_cli::error::{Cause, Failure, Result};
use ebb_cli::units::{parse_duration, parse_size};
use ebb_host::{
    Engine, EngineOptions, Isolation, Model, ModelOptions, Optimization, Plugin, Progress, Provider, Request,
};

use crate::bundle::{self, Region};
use crate::inputs::Feed;
use crate::pairs::{named, parse_provider};
use crate::paths;

/// The model that the command uses when none is named.
pub const IRIS: &[u8] = include_bytes!("../assets/iris.onnx");

fn parse_limit(text: &str) -> std::result::Result<u64, String> {
    if text == "none" {
        return Ok(u64::MAX);
    }
    match parse_size(text)? {
        0 => Err("a limit must be above zero; \"none\" lifts it".into()),
        bytes => Ok(bytes),
    }
}

/// An argument that the plugin refuses outside a run came from an option, not from input data.
pub fn bad_option(error: ebb_host::Error) -> Failure {
    let failure = Failure::from(error);
    if failure.cause == Cause::Input { Failure { cause: Cause::Usage, ..failure } } else { failure }
}

/// Which plugin to load.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct PluginArgs {
    /// The plugin [default: $EBB_PLUGIN, one installed with this command, or its built-in copy]
    #[arg(long, value_name = "LIB")]
    pub plugin: Option<PathBuf>,
}

impl PluginArgs {
    pub fn load(&self) -> Result<Plugin> {
        Ok(self.plugin.as_ref().map_or_else(Plugin::load, Plugin::open)?)
    }
}

/// How to start an engine.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    #[command(flatten)]
    pub plugin: PluginArgs,
    /// The ONNX Runtime library [default: see `ebb runtime which`]
    #[arg(long, value_name = "LIB")]
    pub runtime: Option<PathBuf>,
    /// Threads of one run [default: the cores that this process may use]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub threads: Option<u32>,
    /// The most memory that the engine may take, such as 512MiB, or "none" [default: the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    pub memory_limit: Option<u64>,
    /// How much nicer than this process the worker threads are
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(-20..=19))]
    pub nice: Option<i32>,
    /// The CPUs that worker threads may run on
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub cpus: Vec<u32>,
    /// Run the engine in a helper process, so that a crash is an error, and limits and timeouts are hard
    #[arg(long)]
    pub isolate: bool,
    /// A plugin library of execution providers
    #[arg(long, value_name = "LIB", requires = "isolate")]
    pub provider_library: Vec<PathBuf>,
}

impl EngineArgs {
    pub fn start(&self, plugin: &Plugin) -> Result<Engine> {
        plugin.start_with(&self.options()).map_err(bad_option)
    }

    pub fn options(&self) -> EngineOptions {
        let mut options = EngineOptions::new().cpus(self.cpus.iter().copied());
        if let Some(path) = &self.runtime {
            options = options.runtime(path);
        }
        if let Some(threads) = self.threads {
            options = options.threads(threads);
        }
        if let Some(bytes) = self.memory_limit {
            options = options.memory_limit(bytes);
        }
        if let Some(nice) = self.nice {
            options = options.thread_nice(nice);
        }
        if self.isolate {
            options = options.isolation(Isolation::OwnProcess);
        }
        self.provider_library.iter().fold(options, EngineOptions::provider_library)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Weights {
    /// Leave them in the page cache. The file must not be rewritten meanwhile
    #[default]
    Map,
    /// Read them into private memory
    Copy,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
pub enum Level {
    None,
    Basic,
    Extended,
    #[default]
    All,
}

/// Where prepared models and snapshots are kept.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct CacheArgs {
    /// The folder of prepared models and snapshots [default: ~/.cache/ebb/prepared]
    #[arg(long, value_name = "DIR", env = "EBB_CACHE_DIR", hide_env_values = true)]
    pub cache_dir: Option<PathBuf>,
}

impl CacheArgs {
    pub fn folder(&self) -> Result<PathBuf> {
        self.cache_dir.clone().map_or_else(|| paths::user_cache("prepared", "--cache-dir"), Ok)
    }
}

/// Which model to load, and how.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// An .onnx or .ort file, or a zip file with --entry
    #[arg(value_name = "MODEL", help_heading = None::<&str>)]
    pub model: Option<PathBuf>,
    /// The model's name in the zip file, where it must be stored without compression
    #[arg(long, value_name = "NAME", requires = "model")]
    pub entry: Option<String>,
    /// How weights are loaded
    #[arg(long, value_name = "HOW", default_value = "map")]
    pub weights: Weights,
    /// Load from the cache of prepared models, adding to it if need be. --cache-dir implies it
    #[arg(long)]
    pub prepared: bool,
    #[command(flatten)]
    pub cache: CacheArgs,
    /// The folder of external data [default: the model's own]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// How far the graph is optimized
    #[arg(long, value_name = "LEVEL", default_value = "all")]
    pub optimization: Level,
    /// The most memory for this model's load, runs and results
    #[arg(long, value_name = "SIZE", value_parser = parse_limit)]
    pub model_memory_limit: Option<u64>,
    /// Fix a named dimension when the model loads, so that the graph is optimized for that size
    #[arg(long, value_name = "NAME=N", value_parser = named(str::parse::<usize>))]
    pub fix_dim: Vec<(String, usize)>,
    /// One of ONNX Runtime's own session settings
    #[arg(long, value_name = "KEY=VALUE", value_parser = named(str::parse::<String>))]
    pub setting: Vec<(String, String)>,
    /// A library of custom operators
    #[arg(long, value_name = "LIB")]
    pub operators: Vec<PathBuf>,
    /// An execution provider, such as cuda,device_id=1; may be repeated, best first. No node runs on the CPU unless
    /// "cpu" is the last
    #[arg(long, value_name = "NAME[,KEY=VALUE]...", requires = "isolate", value_parser = parse_provider)]
    pub provider: Vec<Provider>,
}

impl ModelArgs {
    /// The model as reports name it.
    pub fn name(&self) -> String {
        match (&self.model, &self.entry) {
            (None, _) => "iris (built in)".into(),
            (Some(path), None) => path.display().to_string(),
            (Some(path), Some(entry)) => format!("{entry} in {}", path.display()),
        }
    }

    pub fn options(&self) -> Result<ModelOptions> {
        let mut options = ModelOptions::new().optimization(match self.optimization {
            Level::None => Optimization::None,
            Level::Basic => Optimization::Basic,
            Level::Extended => Optimization::Extended,
            Level::All => Optimization::All,
        });
        if self.weights == Weights::Map {
            // SAFETY: the command never writes to the model, and its help tells the user not to either.
            options = unsafe { options.map_weights() };
        }
        if self.prepared || self.cache.cache_dir.is_some() {
            options = options.cache_dir(self.cache.folder()?);
        }
        if let Some(folder) = &self.data_dir {
            options = options.data_dir(folder);
        }
        if let Some(bytes) = self.model_memory_limit {
            options = options.memory_limit(bytes);
        }
        for (name, size) in &self.fix_dim {
            options = options.dimension(name, *size);
        }
        for (key, value) in &self.setting {
            options = options.setting(key, value);
        }
        for path in &self.operators {
            options = options.operator_library(path);
        }
        Ok(self.provider.iter().cloned().fold(options, ModelOptions::provider))
    }

    /// Loads the model, or the built-in iris classifier if none is named.
    pub fn load(&self, engine: &Engine) -> Result<Model> {
        self.load_with(engine, &self.options()?, None)
    }

    pub fn load_with(
        &self,
        engine: &Engine,
        options: &ModelOptions,
        progress: Option<&mut dyn FnMut(Progress)>,
    ) -> Result<Model> {
        let mut loader = engine.loader(options);
        if let Some(report) = progress {
            loader = loader.progress(report);
        }
        let loaded = match (&self.model, &self.entry) {
            (None, _) => loader.bytes(IRIS),
            (Some(path), None) => {
                bundle::refuse_archive(path)?;
                loader.file(path)
            }
            (Some(path), Some(entry)) => {
                let Region { file, offset, length } = bundle::locate(path, entry)?;
                loader.region(file, offset, length)
            }
        };
        loaded.map_err(bad_option)
    }
}

/// How to run a model.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Run")]
pub struct RunArgs {
    /// Fetch only this output; may be repeated. The whole graph still runs [default: all]
    #[arg(long, value_name = "NAME")]
    pub output: Vec<String>,
    /// Stop a run after this long, such as 250ms or 10s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

impl RunArgs {
    /// A request that can be run any number of times.
    pub fn request<'a>(&'a self, model: &'a Model, feed: &'a Feed) -> Request<'a> {
        let mut request = model.request();
        request.inputs(feed.inputs());
        for name in &self.output {
            request.output(name);
        }
        if let Some(timeout) = self.timeout.filter(|timeout| !timeout.is_zero()) {
            request.timeout(timeout);
        }
        request
    }
}
