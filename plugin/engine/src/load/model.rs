//! From a source to a model: choosing the way, and describing the session that it gives.

use super::attempt::Load;
use super::options::LoadOptions;
use super::prepared::{Cache, Prepared, open_from_cache};
use super::progress::{Reporter, Stage};
use super::providers::Providers;
use super::recipe::{Recipe, files_for};
use super::session_options::Goal;
use super::sharing;
use super::signature::{restore_unknown_ranks, warn_of_ignored_sizes};
use crate::cache::identity::Part;
use crate::description::{ModelDescription, Opset};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::loaded::Loaded;
use crate::model::Model;
use crate::operation::Caller;
use crate::registry::Found;
use crate::stacks::{RunStacks, load_with_room};
use crate::usage::TrimOnDrop;
use crate::{bail, machine};
use ebb_ort::{Code, Port, Session};
use ebb_weights::{Plan, Quirks, Source, Survey, Threshold, flatbuffer};
use std::ffi::{CStr, CString};
use std::path::PathBuf;
use std::sync::Arc;

/// Loads a model into `engine`, unless that has it already.
pub fn load(caller: Caller, engine: &Arc<Engine>, source: &Source, options: &LoadOptions) -> Result<Model> {
    // Only events from inside the capsule reach the engine's log.
    engine.capsule().enter(|_| load_in_capsule(caller, engine, source, options))
}

fn load_in_capsule(
    caller: Caller,
    engine: &Arc<Engine>,
    source: &Source,
    options: &LoadOptions,
) -> Result<Model> {
    let context = caller.context;
    let own_settings = options.read_settings()?;
    let threads = machine::threads_asked_for(options.threads)?.unwrap_or(engine.threads());
    options.check_dimensions()?;

    // Before the operator libraries are linked, so that the cache notices if one is replaced from here on.
    let cache = options.cache_dir.map(|folder| Cache { folder, recipe: Recipe::new(engine, options) });
    engine.runtime.prepare_to_refuse_memory(context);
    let open_library = |name: &&CStr| {
        let opened = engine.runtime.operator_libraries().open(context, name);
        opened.map_err(|error| Error::from(error).about(format_args!("operator library {name:?}")))
    };
    let operator_libraries: Vec<_> =
        options.operator_libraries.iter().map(open_library).collect::<Result<_>>()?;
    let code = Code::with(&operator_libraries);

    let uncounted_before = engine.uncounted_bytes();
    // Made before the session, so that after a failure it drops last.
    let usage =
        engine.add_model(engine.capsule().open_account(context, options.limit(), own_settings.fault)?);
    let load = Load {
        context,
        engine,
        options,
        template: None,
        threads,
        uses_pool: options.uses_pool(engine, threads),
        operator_libraries,
        providers: Providers::choose(engine, &options.providers)?,
        account: &usage.account,
        operation: engine.operations.begin(caller, code, options.token.as_ref())?,
        progress: Reporter::new(options.progress.unwrap_or(&|_| ())),
    };
    if load.uses_pool {
        usage.account.note_borrowed_workers();
    }

    let plan = scan(&load, source, own_settings.threshold)?;
    let load_anew = || {
        let opened = open(&load, source, plan.as_ref(), cache)?;
        usage.account.count_as_own(engine.uncounted_bytes().saturating_sub(uncounted_before));
        if let Some(shortage) = usage.account.shortage(0).filter(|_| !engine.capsule().is_private()) {
            return Err(shortage.into());
        }
        Ok(Arc::new(describe(&load, opened, &usage)?))
    };
    let loaded = share_or(&load, source, plan.as_ref(), load_anew)?;
    warn_of_ignored_sizes(&options.dimensions, loaded.description.required(), &loaded.survey.declared);
    if Arc::ptr_eq(&loaded.usage, &usage) {
        load.trim();
    } else {
        tracing::info!("the engine has this model with these options already, so it is shared");
        usage.note_weights_are_shared_with(&loaded.usage);
        if threads > 1 {
            usage.account.note_borrowed_workers();
        }
    }
    // A server may fork as soon as it has its models.
    engine.capsule().wait_for_threads_to_start();
    load.operation.check()?;
    load.progress.finish(source.size());
    drop(load);
    let data = plan.iter().flat_map(Plan::origins).filter(|origin| origin.is_data).map(|origin| origin.stamp);
    let libraries =
        options.operator_libraries.iter().flat_map(|name| files_for(name, engine.library().path()));
    let files = source.stamp().into_iter().chain(data).chain(libraries.map(|(_, stamp)| stamp)).collect();
    Ok(Model { loaded, files, usage, engine: engine.clone() })
}

/// The model that the engine has for this load, or else the one that `load_anew` gives, which later loads may share.
fn share_or(
    load: &Load,
    source: &Source,
    plan: Option<&Plan>,
    load_anew: impl FnOnce() -> Result<Arc<Loaded>>,
) -> Result<Arc<Loaded>> {
    if sharing::needs_own_load(load.options) {
        return load_anew();
    }
    let parts = plan.map_or_else(|| Ok(vec![Part::model(source)?]), Part::all_of)?;
    let reservation = match sharing::find(load, &parts)? {
        Found::Made(loaded) => return Ok(loaded),
        Found::Missing(reservation) => reservation,
    };
    let own = load_anew()?;
    let is_unchanged = plan.map_or_else(|| source.check_unchanged(), Plan::check_unchanged).is_ok();
    // Each handle to a seeded model must get the sequence from its start.
    let earlier =
        if is_unchanged && !own.survey.randomness.has_seed { reservation.publish(&own) } else { None };
    Ok(earlier.unwrap_or(own))
}

fn describe(load: &Load, opened: Opened, usage: &Arc<TrimOnDrop>) -> Result<Loaded> {
    let Opened { session, mut inputs, survey, entry } = opened;
    let Load { engine, options, .. } = load;
    let required_inputs = inputs.len();
    inputs.extend(session.optional_inputs()?);
    let mut outputs = session.outputs()?;
    for ports in [&mut inputs, &mut outputs] {
        restore_unknown_ranks(&engine.runtime, ports, &survey.declared);
    }
    let metadata = session.metadata()?;
    let providers = load.providers.used_by(&session);
    usage.note_load_ended();
    Ok(Loaded {
        session: Arc::new(session),
        description: ModelDescription {
            inputs,
            required_inputs,
            outputs: outputs.into(),
            metadata,
            opsets: survey.opsets.iter().map(named).collect(),
            is_prepared: entry.is_some(),
            is_from_snapshot: false,
            providers,
        },
        stacks: RunStacks::new(survey.depths),
        survey,
        entry,
        other_providers: load.providers.others.clone(),
        code: Code::with(&load.operator_libraries),
        is_profiled: options.profile_prefix.is_some(),
        flushes_denormals: options.flushes_denormals(),
        usage: usage.clone(),
    })
}

fn named(opset: &ebb_weights::Opset) -> Opset {
    let domain = if opset.domain.is_empty() {
        c"ai.onnx".into()
    } else {
        CString::new(opset.domain.clone()).unwrap_or_default()
    };
    Opset { domain, version: opset.version }
}

struct Opened {
    session: Session,
    /// Those that have no default.
    inputs: Vec<Port>,
    survey: Survey,
    entry: Option<PathBuf>,
}

/// Enough of a model's first bytes to tell the kinds of file apart.
pub fn head_of(source: &Source) -> Result<Vec<u8>> {
    let mut head = vec![0; source.size().min(32) as usize];
    source.read_at(0, &mut head).map_err(|cause| Error::io("cannot read it", cause))?;
    Ok(head)
}

/// Reads the model's structure. `None` if it is in the runtime's own format.
fn scan<'a>(load: &Load, source: &'a Source, threshold: Threshold) -> Result<Option<Plan<'a>>> {
    if source.size() == 0 {
        bail!(InvalidModel, "it is empty");
    }
    load.begin_stage(Stage::Scan, source.size())?;
    let head = head_of(source)?;
    if head.starts_with(b"version https://git-lfs") {
        bail!(InvalidModel, "it is a Git LFS pointer, not the model itself; run `git lfs pull`");
    }
    if flatbuffer::is_ort(&head) { Ok(None) } else { Ok(Some(Plan::scan(source, threshold)?)) }
}

fn open(load: &Load, source: &Source, plan: Option<&Plan>, cache: Option<Cache>) -> Result<Opened> {
    let runtime = &load.engine.runtime;
    let quirks = Quirks {
        unrolls_large_sets: !runtime.is_at_least(23),
        ignores_overloads: !runtime.is_at_least(27),
        revisits_subgraphs: !runtime.is_at_least(29),
    };
    let Some(plan) = plan else {
        let (session, survey) = load.open_ort(source, quirks)?;
        return Ok(Opened { inputs: session.inputs()?, session, survey, entry: None });
    };
    let survey = plan.survey(quirks)?;
    let (session, entry) =
        load_with_room(load.context, survey.depths, || match open_from_cache(load, plan, cache)? {
            Some(Prepared { session, entry }) => Ok((session, Some(entry))),
            None if !runtime.capsule().is_private() => Ok((load.open_unserved(source)?, None)),
            None => Ok((load.open_onnx(plan, Goal::Session)?, None)),
        })?;
    let mut inputs = session.inputs()?;
    inputs.retain(|input| !plan.is_false_input(input.name.as_bytes()));
    Ok(Opened { session, inputs, survey, entry })
}
