//! Starting an engine together with a model, from a snapshot. `docs/snapshots.md` says what users can expect.
//!
//! There are up to three steps: `restore` the snapshot; if there is none, `make` it; and restore that. The engine that a
//! snapshot is made of is never used, so the first call gives what the later ones do.

mod make;
mod request;
mod restore;

use crate::cache::snapshots::{self, Miss};
use crate::cache::{create_cache, unwritable};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::load::{LoadOptions, Progress, Stage, load};
use crate::model::Model;
use crate::operation::Caller;
use crate::start_options::StartOptions;
use crate::{bail, error};
use ebb_sys::file::is_writable;
use ebb_weights::Source;
use request::Request;
use tracing::Level;

/// A model in a new engine. `None` if no snapshot can be had: the log then says why, and the caller starts an engine
/// and loads the model in the ordinary way. An error is one that this would end in too.
pub fn wake(
    caller: Caller,
    start: &StartOptions,
    source: Source,
    options: &LoadOptions,
) -> Result<Option<Model>> {
    let request = Request::new(caller, start, &source, options)?;
    let model = match first_try(&request) {
        Ok(Found::Restored(model)) => Some(model),
        Ok(Found::ToBeMade) => load_and_make(&request)?,
        Err(obstacle) => {
            request.explain(&obstacle);
            None
        }
    };
    if let Some(report) = options.progress.filter(|_| model.is_some()) {
        report(Progress { stage: Stage::Ready, done: source.size(), total: source.size() });
    }
    Ok(model)
}

enum Found {
    Restored(Model),
    ToBeMade,
}

/// An error is an obstacle to a snapshot, and not to a load.
fn first_try(request: &Request) -> Result<Found> {
    request.check()?;
    let (level, reason) = match restore::restore(request) {
        Ok(model) => return Ok(Found::Restored(model)),
        Err(Miss::Refused(obstacle)) => return Err(obstacle),
        Err(Miss::Absent) => (Level::INFO, "there is none of this model with these options".into()),
        Err(Miss::Outdated(reason)) => (Level::INFO, format!("the last is outdated: {reason}")),
        Err(Miss::Damaged(reason)) => (Level::WARN, format!("the last is damaged: {reason}")),
    };
    create_cache(&request.cache).map_err(unwritable)?;
    snapshots::check_folder(&request.cache)?;
    if !is_writable(&request.cache) {
        bail!(Io, "{reason}, and the folder cannot be written");
    }
    request.say(level, format!("a snapshot is needed, as {reason}"));
    Ok(Found::ToBeMade)
}

/// Gives what [`wake`] does.
fn load_and_make(request: &Request) -> Result<Option<Model>> {
    // This prepares the model, and finds whatever is wrong with it, under the caller's limits.
    let ordinary = load_ordinarily(request)?;
    if let Err(obstacle) = check_model(&ordinary) {
        request.explain(&obstacle);
        return Ok(Some(ordinary));
    }
    let is_prepared = ordinary.loaded.entry.is_some();
    drop(ordinary);
    Ok(make_and_restore(request, is_prepared).inspect_err(|obstacle| request.explain(obstacle)).ok())
}

/// It reports its progress up to the end of preparing.
fn load_ordinarily(request: &Request) -> Result<Model> {
    let report = |progress: Progress| {
        request.options.progress.filter(|_| progress.stage < Stage::Load).inspect(|report| report(progress));
    };
    let options = LoadOptions { progress: Some(&report), ..request.options.clone() };
    let engine = Engine::start(request.caller.context, request.start)?;
    load(request.caller, &engine, request.source, &options).map_err(|error| request.blame_model(error))
}

/// Fails if no snapshot is to be made of a model that has been loaded in the ordinary way.
fn check_model(ordinary: &Model) -> Result<()> {
    if ordinary.loaded.survey.randomness.is_unseeded {
        bail!(
            Unsupported,
            "the model has a random operator with no seed, which would draw the same numbers after each start"
        );
    }
    let to_copy = if ordinary.loaded.entry.is_some() { 0 } else { ordinary.memory().mapped_bytes };
    match ordinary.usage.account.shortage(to_copy as usize) {
        Some(shortage) => Err(Error::from(shortage).about("the weights would have to be copied into it")),
        None => Ok(()),
    }
}

fn make_and_restore(request: &Request, is_prepared: bool) -> Result<Model> {
    make::make(request, is_prepared).map_err(|error| error.about("cannot make one"))?;
    restore::restore(request).map_err(|miss| match miss {
        Miss::Refused(obstacle) => obstacle,
        Miss::Absent => error!(Io, "it was removed as soon as it was made"),
        Miss::Outdated(reason) | Miss::Damaged(reason) => {
            Error::about(error!(Io, "{reason}"), "it has just been made")
        }
    })
}
