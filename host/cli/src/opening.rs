//! The way from the plugin to a model in an engine of its own: two steps, or one from a snapshot.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ebb_cli::error::{Failure, Result};
use ebb_host::{Engine, Model, ModelOptions, Plugin, Progress};

use crate::bundle;
use crate::options::{EngineArgs, IRIS, ModelArgs, bad_option};

/// Whether to use a snapshot.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Model")]
pub struct SnapshotArgs {
    /// Map the engine and the model from a snapshot in the cache, making that if need be
    #[arg(long, conflicts_with = "entry")]
    pub snapshot: bool,
}

/// What to start and to load. It can be done any number of times.
pub struct Opening<'a> {
    engine: &'a EngineArgs,
    model: &'a ModelArgs,
    pub options: ModelOptions,
    /// The model's file, if a snapshot is wanted.
    to_wake: Option<PathBuf>,
}

/// An engine, and its model if that has come with it.
pub struct Started(Engine, Option<Model>);

impl<'a> Opening<'a> {
    pub fn new(engine: &'a EngineArgs, model: &'a ModelArgs, wanted: &SnapshotArgs) -> Result<Self> {
        let options = model.options()?;
        if !wanted.snapshot {
            return Ok(Self { engine, model, options, to_wake: None });
        }
        let cache = model.cache.folder()?;
        let file = match &model.model {
            Some(path) => bundle::refuse_archive(path).map(|()| path.clone())?,
            None => store_iris(&cache).map_err(Failure::file("write to", &cache))?,
        };
        Ok(Self { engine, model, options: options.cache_dir(cache).snapshot(true), to_wake: Some(file) })
    }

    pub fn start(&self, plugin: &Plugin) -> Result<Started> {
        self.start_watching(plugin, &mut |_| ())
    }

    /// The second step, which has nothing to do after a snapshot.
    pub fn load(&self, Started(engine, woken): Started) -> Result<(Engine, Model)> {
        let model = woken.map_or_else(|| self.model.load_with(&engine, &self.options, None), Ok)?;
        Ok((engine, model))
    }

    /// Both steps, with reports of their progress.
    pub fn rehearse(&self, plugin: &Plugin, report: &mut dyn FnMut(Progress)) -> Result<()> {
        match self.start_watching(plugin, report)? {
            Started(engine, None) => self.model.load_with(&engine, &self.options, Some(report)).map(drop),
            Started(_, Some(_)) => Ok(()),
        }
    }

    fn start_watching(&self, plugin: &Plugin, report: &mut dyn FnMut(Progress)) -> Result<Started> {
        let Some(file) = &self.to_wake else { return Ok(Started(self.engine.start(plugin)?, None)) };
        let started = plugin.start_model_with_progress(&self.engine.options(), file, &self.options, report);
        started.map(|(engine, model)| Started(engine, Some(model))).map_err(bad_option)
    }
}

/// A snapshot is of a file, so the built-in model gets one in the cache.
fn store_iris(cache: &Path) -> io::Result<PathBuf> {
    let path = cache.join("built-in-iris.onnx");
    if !fs::read(&path).is_ok_and(|stored| stored == IRIS) {
        DirBuilder::new().recursive(true).mode(0o755).create(cache)?;
        let mut file = tempfile::NamedTempFile::new_in(cache)?;
        file.write_all(IRIS)?;
        file.persist(&path)?;
    }
    Ok(path)
}
