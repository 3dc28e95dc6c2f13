//! A load for a host that drives the runtime itself, and so must get what the runtime would have given it.
//!
//! Such a load is made lean where that cannot be told from outside. Otherwise, and after any failure but a lack of
//! memory, the host's own call is made, so that every error is the runtime's own.

use super::attempt::Load;
use super::model::head_of;
use super::options::LoadOptions;
use super::prepared::{Cache, Prepared, open_from_cache};
use super::progress::Reporter;
use super::providers::Providers;
use super::recipe::Recipe;
use super::session_options::{Goal, Method};
use crate::bail;
use crate::engine::Engine;
use crate::error::{Result, Status};
use crate::gate::Gate;
use crate::hosted::HostedModel;
use crate::operation::{Caller, Operations};
use ebb_capsule::Fault;
use ebb_guest::Context;
use ebb_ort::{Code, Session, SessionOptions};
use ebb_weights::{Plan, Source, flatbuffer};
use std::sync::Arc;

/// What the host has asked the runtime for.
pub struct HostedLoad<'a> {
    /// The model, unless there is a reason why only the host's own call will do.
    pub source: Result<Source<'a>>,
    /// The host's options.
    pub template: &'a SessionOptions,
    /// What is known to be in those, and Ebb's own. Threads, limit, libraries and profile are not read.
    pub options: &'a LoadOptions<'a>,
    /// Whose operators the template has.
    pub code: Code,
    /// Whether it may have a provider beside the CPU's.
    pub has_other_providers: bool,
    /// Makes the host's own call, with these options in place of the host's.
    pub as_asked: &'a dyn Fn(&SessionOptions) -> Result<Session>,
}

/// Loads a model into an engine whose driver is the host.
pub fn load_hosted(context: &Context, engine: &Arc<Engine>, asked: HostedLoad) -> Result<HostedModel> {
    let HostedLoad { source, template, options, code, has_other_providers, as_asked } = asked;
    // An entry of the cache is made from `options` alone.
    let suits_cache = code == Code::RuntimeOnly && !has_other_providers;
    let usage = engine.add_model(engine.capsule().open_account(context, usize::MAX, Fault::default())?);
    // A context has one operation at a time in each of these, and a host's operator may load a model inside a load.
    let operations = Operations::new(&engine.runtime);
    let never_closed = Gate::default();
    let load = Load {
        context,
        engine,
        options,
        template: Some(template),
        // No worker is started ahead, as the template says how many the runtime starts.
        threads: 1,
        uses_pool: false,
        operator_libraries: Vec::new(),
        providers: Providers::default(),
        account: &usage.account,
        operation: operations.begin(Caller { context, gate: &never_closed }, code, None)?,
        progress: Reporter::new(options.progress.unwrap_or(&|_| ())),
    };
    load.operation.refusals.note_load(source.as_ref().map_or(0, |source| source.size() as usize));
    let open_as_asked = || {
        let session = load.attempt(Method::PLAIN, 0, as_asked)?;
        Result::Ok(Opened { session, is_prepared: false })
    };
    let Opened { session, is_prepared } =
        match source.and_then(|source| open_lean(&load, source, suits_cache)) {
            Ok(Some(opened)) => opened,
            Ok(None) => open_as_asked()?,
            Err(error) if error.status() == Status::OutOfMemory => return Err(error),
            Err(obstacle) => {
                let opened = open_as_asked()?;
                if options.map_weights || options.cache_dir.is_some() {
                    tracing::warn!("the model is neither mapped nor cached: {}", obstacle.message());
                }
                opened
            }
        };
    load.trim();
    usage.note_load_ended();
    drop(load);
    let flushes_denormals = options.flushes_denormals();
    Ok(HostedModel { session, is_prepared, code, flushes_denormals, usage, engine: engine.clone() })
}

struct Opened {
    session: Session,
    is_prepared: bool,
}

/// `None` if there is nothing to gain.
fn open_lean(load: &Load, mut source: Source, suits_cache: bool) -> Result<Option<Opened>> {
    let Load { engine, options, .. } = *load;
    if options.saves_model() || options.setting(c"ep.context_enable") == Some(c"1") {
        bail!(Unsupported, "a setting has the runtime save it");
    }
    if let Some(folder) = options.data_folder(&engine.runtime, &source) {
        source.data_dir = Some(folder.into());
    }
    if flatbuffer::is_ort(&head_of(&source)?) {
        bail!(Unsupported, "it is in the runtime's own format");
    }
    let plan = Plan::scan(&source, options.read_settings()?.threshold)?;
    let recipe = || {
        if !suits_cache {
            bail!(Unsupported, "the session has custom operators or another provider");
        }
        if plan.has_false_inputs() {
            bail!(Unsupported, "a prepared model of IR version 3 or less would have other inputs");
        }
        Recipe::new(engine, options)
    };
    let cache = options.cache_dir.map(|folder| Cache { folder, recipe: recipe() });
    if let Some(Prepared { session, .. }) = open_from_cache(load, &plan, cache)? {
        return Ok(Some(Opened { session, is_prepared: true }));
    }
    if !plan.moves_tensors() {
        return Ok(None);
    }
    Ok(Some(Opened { session: load.attempt_served(&plan, Goal::Session)?, is_prepared: false }))
}
