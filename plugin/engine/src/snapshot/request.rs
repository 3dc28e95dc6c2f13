//! One request for a snapshot: whether it can be met at all, and what decides which snapshot is meant.

use crate::cache::identity::Reading;
use crate::cancel::Stop;
use crate::error::{Error, Result};
use crate::load::{DATA_FOLDER, LoadOptions, needs_own_load};
use crate::operation::Caller;
use crate::start_options::{Configuration, StartOptions};
use crate::{bail, error, machine};
use ebb_capsule::LogLine;
use ebb_ort::CPU_PROVIDER;
use ebb_sys::{arch, process};
use ebb_weights::Source;
use std::path::PathBuf;
use tracing::Level;

pub struct Request<'a> {
    pub caller: Caller<'a>,
    pub start: &'a StartOptions<'a>,
    pub configuration: Configuration,
    pub source: &'a Source<'a>,
    pub options: &'a LoadOptions<'a>,
    /// The model's.
    pub threads: usize,
    /// An absolute path.
    pub cache: PathBuf,
    /// All that is baked into a snapshot, but for the model and the libraries, which the entry lists itself.
    pub recipe: String,
}

impl<'a> Request<'a> {
    /// Fails on options that no load would take.
    pub fn new(
        caller: Caller<'a>,
        start: &'a StartOptions<'a>,
        source: &'a Source<'a>,
        options: &'a LoadOptions<'a>,
    ) -> Result<Self> {
        let Some(cache) = options.cache_dir else { bail!(InvalidArgument, "snapshot needs a cache_dir") };
        let configuration = Configuration::of(start)?;
        let threads = machine::threads_asked_for(options.threads)?.unwrap_or(configuration.threads);
        let threshold = options.read_settings()?.threshold;

        let processor = (arch::cpu_features().collect::<Vec<_>>(), process::machine_shape());
        // The size lets the snapshots of several runtimes share a cache.
        let runtime = configuration.runtime_size;
        let settings: Vec<_> = options.runtime_settings().collect();
        let of_model = (threads, options.optimization, &options.dimensions, settings, threshold);
        let recipe = format!("{:?}", (processor, runtime, configuration.pool_workers(), of_model));

        let cache = std::path::absolute(cache).unwrap_or_else(|_| cache.into());
        Ok(Self { caller, start, configuration, source, options, threads, cache, recipe })
    }

    /// Fails if this process, or a load with these options, can have no snapshot.
    pub fn check(&self) -> Result<()> {
        let options = self.options;
        let has_providers = match &*options.providers {
            [only] => !only.is_called(CPU_PROVIDER) || !only.options.is_empty(),
            providers => !providers.is_empty(),
        };
        let obstacle = if process::has_sanitizer() {
            "the process has a sanitizer, which decides what each address is for"
        } else if !options.operator_libraries.is_empty() {
            "an operator library may hold what cannot be saved"
        } else if has_providers || self.configuration.needs_system_linker() {
            "a snapshot is only for the CPU, on a runtime that has no provider libraries"
        } else if needs_own_load(options) {
            "the load itself is to write a profile or a model, or to fail"
        } else if options.setting(DATA_FOLDER).is_some() {
            "a setting names the folder of external data; use data_dir"
        } else {
            return Ok(());
        };
        Err(error!(Unsupported, "{obstacle}"))
    }

    /// Names the model in an error of its load, as the ordinary way does.
    pub fn blame_model(&self, error: Error) -> Error {
        error.about(format_args!(
            "cannot load {}",
            self.source.path().unwrap_or("the model".as_ref()).display()
        ))
    }

    /// Logs where there may be no engine.
    pub fn say(&self, level: Level, message: String) {
        self.start.log.add(LogLine { level, target: module_path!(), message });
    }

    pub fn explain(&self, obstacle: &Error) {
        self.say(
            Level::WARN,
            format!("starting without a snapshot in {}: {}", self.cache.display(), obstacle.message()),
        );
    }
}

impl Reading for Request<'_> {
    fn advance(&self, _: u64) -> Result<()> {
        let is_cancelled = self.options.token.as_ref().is_some_and(|token| token.is_cancelled());
        if is_cancelled { Err(Stop::Cancelled.into()) } else { Ok(()) }
    }
}
