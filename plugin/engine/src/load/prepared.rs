//! Loading through the cache of prepared models.

use super::attempt::{Load, Unreported, check_files};
use super::recipe::Recipe;
use super::session_options::{Goal, Saving};
use crate::cache::identity::{Part, Role};
use crate::cache::{Candidates, Draft, EntryLocation, Kind, format_1, unwritable};
use crate::error;
use crate::error::{Error, Result, Status};
use ebb_ort::Session;
use ebb_sys::process::variable;
use ebb_weights::{Inventory, Plan, Source, Threshold};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The cache that a load is asked to use.
pub struct Cache<'a> {
    pub folder: &'a Path,
    pub recipe: Result<Recipe<'a>>,
}

/// A session that came from a cache.
pub struct Prepared {
    pub session: Session,
    /// The folder of its entry.
    pub entry: PathBuf,
}

/// `None` if there is no cache, or it cannot be used. That is no error, unless the load itself was stopped.
pub fn open_from_cache(load: &Load, plan: &Plan, cache: Option<Cache>) -> Result<Option<Prepared>> {
    let Some(Cache { folder, recipe }) = cache else { return Ok(None) };
    let opened = if load.options.saves_model() {
        Err(error!(Unsupported, "a setting asks the runtime to save the optimized model"))
    } else if variable::<OsString>(c"ORT_LOAD_CONFIG_FROM_MODEL").is_some_and(|value| value == "1") {
        Err(error!(Unsupported, "ORT_LOAD_CONFIG_FROM_MODEL has the runtime take its options from the model"))
    } else if plan.may_change_when_saved() {
        Err(error!(
            Unsupported,
            "two of the model's weights have one name, and saving could change which counts"
        ))
    } else {
        recipe.and_then(|recipe| open_through_cache(load, plan, folder, &recipe))
    };
    match opened {
        Ok(prepared) => Ok(Some(prepared)),
        Err(error) if load.engine.capsule().is_draft() => Err(error),
        Err(error) => {
            load.operation.check()?;
            tracing::warn!("loading without the cache in {}: {}", folder.display(), error.message());
            Ok(None)
        }
    }
}

/// Opens the model's entry in `cache`, and prepares that first if need be.
fn open_through_cache(load: &Load, plan: &Plan, cache: &Path, recipe: &Recipe) -> Result<Prepared> {
    let cache = &std::path::absolute(cache).unwrap_or_else(|_| cache.into());
    let mut parts = Part::all_of(plan)?;
    for library in recipe.libraries() {
        parts.push(library?);
    }
    let text = recipe.text();
    let candidates = Candidates::find(cache, Kind::Prepared, &text, &parts);

    if candidates.has_other_formats
        && !candidates.knows(&parts)
        && let Some(prepared) = open_format_1(load, plan, cache, recipe, &parts)?
    {
        return Ok(prepared);
    }

    let location = candidates.locate(parts, load)?;
    let graph = location.open(&Unreported(load))?;
    // What fails while a snapshot is made says nothing of the entry, and it has no limits under which to prepare one.
    if load.engine.capsule().is_draft() {
        let graph = graph.ok_or_else(|| error!(Io, "the prepared entry has gone"))?;
        return Ok(Prepared { session: open_prepared(load, &graph)?, entry: location.folder });
    }
    if let Some(graph) = graph {
        match open_entry(load, &graph)? {
            Some(prepared) => return Ok(prepared),
            None => location.discard().map_err(unwritable)?,
        }
    }
    Ok(Prepared { session: prepare(load, plan, &location)?, entry: location.folder })
}

fn open_format_1(
    load: &Load,
    plan: &Plan,
    cache: &Path,
    recipe: &Recipe,
    parts: &[Part],
) -> Result<Option<Prepared>> {
    let Some(recipe) = &recipe.text_of_format_1() else { return Ok(None) };
    let parses_in_locale = !load.engine.runtime.is_at_least(32);
    let wanted = format_1::Wanted { plan, parts, recipe, parses_in_locale };
    format_1::open(cache, &wanted, &Unreported(load))?.map_or(Ok(None), |graph| open_entry(load, &graph))
}

/// `None` if the entry is damaged.
fn open_entry(load: &Load, graph: &Source) -> Result<Option<Prepared>> {
    let entry = graph.path().and_then(Path::parent).expect("the graph is a file of its entry");
    match open_prepared(load, graph) {
        Err(error) if matches!(error.status(), Status::InvalidModel | Status::Io) => {
            tracing::warn!("preparing the model again, as its entry does not load: {}", error.message());
            Ok(None)
        }
        outcome => Ok(Some(Prepared { session: outcome?, entry: entry.into() })),
    }
}

fn open_prepared(load: &Load, graph: &Source) -> Result<Session> {
    let plan = Plan::scan(graph, Threshold::Large)?;
    // The graph is open, and now so are the weights. Both must be of one entry.
    graph.check_unchanged().map_err(|cause| Error::io("the entry was replaced", cause))?;
    load.open_onnx(&plan, Goal::Prepared)
}

/// Saves the model with its weights apart, or else as one file.
fn prepare(load: &Load, plan: &Plan, location: &EntryLocation) -> Result<Session> {
    /// Saving as one file takes up to this many times the model's size. To run short would end the whole load.
    const COPIES: u64 = 4;
    /// In one file, the runtime would go on referring to any tensor that it was served.
    const ALL_INLINE: Threshold = Threshold::AtLeast(u64::MAX);
    let threshold = load.options.read_settings()?.threshold;
    let failure = match prepare_as(load, plan.source(), location, threshold, true) {
        Err(error) if error.status() == Status::InvalidModel => error,
        outcome => return outcome,
    };
    let Some(obstacle) = obstacle_to_saving_apart(plan.source()) else { return Err(failure) };
    let version = load.engine.runtime_version().to_string_lossy();
    let reason = format!("the model has {obstacle}, so ONNX Runtime {version} can save it only as one file");
    tracing::info!("{reason}: {}", failure.message());
    let outcome = match load.account.shortage(plan.sizes().total().saturating_mul(COPIES) as usize) {
        Some(shortage) => Err(shortage.into()),
        None => prepare_as(load, plan.source(), location, ALL_INLINE, false),
    };
    outcome.map_err(|error| error.about(format_args!("{reason}, and that failed")))
}

/// What some runtimes refuse to save with the weights apart, or save so that they cannot load it.
fn obstacle_to_saving_apart(model: &Source) -> Option<&'static str> {
    let inventory = Inventory::of(model).ok()?;
    let kinds = [
        (inventory.has_subgraphs, "subgraphs"),
        (inventory.has_sparse_tensors, "sparse weights"),
        (inventory.makes_strings, "strings"),
    ];
    kinds.into_iter().find_map(|(is_present, name)| is_present.then_some(name))
}

fn prepare_as(
    load: &Load,
    source: &Source,
    location: &EntryLocation,
    threshold: Threshold,
    weights_apart: bool,
) -> Result<Session> {
    let draft = location.draft().map_err(unwritable)?;
    // The first scan came before the hash, so it may be of other content.
    let plan = Plan::scan(source, threshold)?;
    let hashed = location.identity.parts().iter().map(|known| &known.part);
    check_files(&plan, hashed.filter(|part| part.role != Role::Library).filter_map(Part::stamp))?;
    let path = draft.graph_path();
    drop(load.open_onnx(&plan, Goal::Save(Saving { path: &path, weights_apart }))?);
    location.identity.confirm(&Unreported(load))?;
    load.trim();
    publish_if_it_loads(load, draft)
}

/// The runtime does not notice every failed write.
fn publish_if_it_loads(load: &Load, draft: Draft) -> Result<Session> {
    let graph = Source::open(&draft.graph_path())?;
    let session = open_prepared(load, &graph)?;
    draft.publish_graph(&graph, &load.engine.runtime_version().to_string_lossy(), &Unreported(load))?;
    Ok(session)
}
