//! Loading through the cache of prepared models.

use super::attempt::Load;
use super::options::LoadOptions;
use super::session_options::Goal;
use crate::cache::EntryLocation;
use crate::engine::Engine;
use crate::error::{Error, Result, Status};
use ebb_ort::Session;
use ebb_weights::{Plan, Source, Stamp, Threshold};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Opens the model's entry in `cache`, and prepares that first if need be.
pub fn open_through_cache(load: &Load, plan: &Plan, cache: &Path) -> Result<Session> {
    let location = EntryLocation::new(cache, plan, &recipe(load.engine, load.options));
    let unwritable = |cause| Error::io("cannot write to it", cause);
    if let Some(graph) = location.open() {
        match open_prepared(load, &graph) {
            Err(error) if matches!(error.status(), Status::InvalidModel | Status::Io) => {
                tracing::warn!("preparing the model again, as its entry does not load: {}", error.message());
                location.discard().map_err(unwritable)?;
            }
            outcome => return outcome,
        }
    }
    let draft = location.draft(plan).map_err(unwritable)?;
    drop(load.open_onnx(plan, Goal::Save(&draft.graph_path()))?);
    load.engine.trim_after_load();
    // The runtime does not notice every failed write, so only an entry that loads is published.
    let graph = Source::open(&draft.graph_path())?;
    let session = open_prepared(load, &graph)?;
    draft.publish(plan, &graph, &load.engine.runtime_version().to_string_lossy()).map_err(unwritable)?;
    Ok(session)
}

fn open_prepared(load: &Load, graph: &Source) -> Result<Session> {
    let plan = Plan::scan(graph, Threshold::Large)?;
    // The graph is open, and now so are the weights. Both must be of one entry.
    graph.check_unchanged().map_err(|cause| Error::io("the entry was replaced", cause))?;
    load.open_onnx(&plan, Goal::Prepared)
}

/// Everything besides the model that decides what a prepared model holds. It is part of an entry's key, so any
/// change to this text leaves every existing entry unused.
fn recipe(engine: &Engine, options: &LoadOptions) -> String {
    let stamp = |path: &Path| Stamp::at(path).map(|stamp| stamp.to_string()).unwrap_or_default();
    let library = &engine.modules()[0];
    let build_id = library.build_id().to_string_lossy();
    let build = if build_id.is_empty() { stamp(library.path()) } else { build_id.into_owned() };
    let mut recipe =
        format!("{} {build} {}", engine.runtime_version().to_string_lossy(), options.optimization);

    // The length keeps one list from reading as another.
    let mut add = |kind: char, name: &[u8], value: &[u8]| {
        recipe += &format!(" {kind}{}:{} {}", name.len(), name.escape_ascii(), value.escape_ascii());
    };
    for features in ebb_sys::arch::cpu_features() {
        add('c', &features.to_le_bytes(), b"");
    }
    for dimension in &options.dimensions {
        add('d', dimension.name.to_bytes(), &dimension.size.to_le_bytes());
    }
    for setting in options.runtime_settings() {
        add('s', setting.key.to_bytes(), setting.value.to_bytes());
    }
    for path in &options.operator_libraries {
        add('l', path.to_bytes(), stamp(OsStr::from_bytes(path.to_bytes()).as_ref()).as_bytes());
    }
    recipe
}
