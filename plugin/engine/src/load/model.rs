//! From a source to a model: choosing the way, and describing the session that it gives.

use super::attempt::Load;
use super::options::LoadOptions;
use super::prepared::{Cache, open_from_cache};
use super::progress::{Reporter, Stage};
use super::recipe::Recipe;
use super::session_options::Goal;
use super::signature::{restore_unknown_ranks, warn_of_ignored_sizes};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::model::{Model, Opset, TrimOnDrop};
use crate::stacks::{RunStacks, load_with_room};
use crate::{bail, machine};
use ebb_guest::Context;
use ebb_ort::{Code, Port, Session};
use ebb_weights::{Plan, Quirks, Source, Survey, Threshold, flatbuffer};
use std::ffi::{CStr, CString};
use std::sync::Arc;

/// Loads a model into `engine`.
pub fn load(
    context: &Context,
    engine: &Arc<Engine>,
    source: &mut Source,
    options: &LoadOptions,
) -> Result<Model> {
    if let Some(folder) = options.data_folder(&engine.runtime, source) {
        source.data_dir = Some(folder.into());
    }
    // Only events from inside the capsule reach the engine's log.
    engine.capsule().enter(|_| load_in_capsule(context, engine, source, options))
}

fn load_in_capsule(
    context: &Context,
    engine: &Arc<Engine>,
    source: &Source,
    options: &LoadOptions,
) -> Result<Model> {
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

    let limit = if options.memory_limit == 0 { usize::MAX } else { options.memory_limit as usize };
    // Made before the session, so that after a failure it drops last.
    let usage = TrimOnDrop(engine.add_model(context, limit, own_settings.fault)?);
    let load = Load {
        context,
        engine,
        options,
        template: None,
        threads,
        operator_libraries,
        account: &usage.account,
        operation: engine.operations.begin(context, code, options.token.as_ref(), None)?,
        progress: Reporter::new(options.progress),
    };

    let Opened { session, mut inputs, survey, is_prepared } =
        open(&load, source, own_settings.threshold, cache)?;
    warn_of_ignored_sizes(&options.dimensions, &inputs, &survey.declared);
    let required_inputs = inputs.len();
    inputs.extend(session.optional_inputs()?);
    let mut outputs = session.outputs()?;
    for ports in [&mut inputs, &mut outputs] {
        restore_unknown_ranks(&engine.runtime, ports, &survey.declared);
    }
    let metadata = session.metadata()?;
    load.trim();
    usage.note_load_ended();
    load.operation.check()?;
    load.progress.finish(source.size());
    drop(load);
    Ok(Model {
        session,
        inputs,
        required_inputs,
        outputs: outputs.into(),
        stacks: RunStacks::new(survey.depths),
        metadata,
        opsets: survey.opsets.into_iter().map(named).collect(),
        is_prepared,
        code,
        is_profiled: options.profile_prefix.is_some(),
        flushes_denormals: options.flushes_denormals(),
        usage,
        engine: engine.clone(),
    })
}

fn named(opset: ebb_weights::Opset) -> Opset {
    let domain = if opset.domain.is_empty() {
        c"ai.onnx".into()
    } else {
        CString::new(opset.domain).unwrap_or_default()
    };
    Opset { domain, version: opset.version }
}

struct Opened {
    session: Session,
    /// Those that have no default.
    inputs: Vec<Port>,
    survey: Survey,
    is_prepared: bool,
}

/// Enough of a model's first bytes to tell the kinds of file apart.
pub fn head_of(source: &Source) -> Result<Vec<u8>> {
    let mut head = vec![0; source.size().min(32) as usize];
    source.read_at(0, &mut head).map_err(|cause| Error::io("cannot read it", cause))?;
    Ok(head)
}

fn open(load: &Load, source: &Source, threshold: Threshold, cache: Option<Cache>) -> Result<Opened> {
    if source.size() == 0 {
        bail!(InvalidModel, "it is empty");
    }
    load.begin_stage(Stage::Scan, source.size())?;
    let head = head_of(source)?;
    if head.starts_with(b"version https://git-lfs") {
        bail!(InvalidModel, "it is a Git LFS pointer, not the model itself; run `git lfs pull`");
    }
    let runtime = &load.engine.runtime;
    let quirks = Quirks {
        unrolls_large_sets: !runtime.is_at_least(23),
        ignores_overloads: !runtime.is_at_least(27),
        revisits_subgraphs: !runtime.is_at_least(29),
    };
    if flatbuffer::is_ort(&head) {
        let (session, survey) = load.open_ort(source, quirks)?;
        return Ok(Opened { inputs: session.inputs()?, session, survey, is_prepared: false });
    }

    let plan = Plan::scan(source, threshold)?;
    let survey = plan.survey(quirks)?;
    let (session, is_prepared) =
        load_with_room(load.context, survey.depths, || match open_from_cache(load, &plan, cache)? {
            Some(session) => Ok((session, true)),
            None => Ok((load.open_onnx(&plan, Goal::Session)?, false)),
        })?;
    let mut inputs = session.inputs()?;
    inputs.retain(|input| !plan.is_false_input(input.name.as_bytes()));
    Ok(Opened { session, inputs, survey, is_prepared })
}
