//! Making a snapshot: the model is loaded in the ordinary way, into an engine whose runtime is a draft.

use super::request::Request;
use crate::cache::snapshots::{self, Made};
use crate::engine::Engine;
use crate::error::Result;
use crate::load::{LoadOptions, head_of, load};
use crate::stacks::on_new_stack;
use ebb_capsule::Log;
use ebb_ort::snapshot::Draft;
use ebb_weights::{Plan, Source, flatbuffer};
use std::fs::File;
use std::sync::Arc;
use tracing::Level;

/// `is_prepared` says whether an ordinary load has just come from the cache. This one goes the same way.
pub fn make(request: &Request, is_prepared: bool) -> Result<()> {
    let Request { source, options, .. } = *request;
    let threshold = options.read_settings()?.threshold;
    let plan = (!flatbuffer::is_ort(&head_of(source)?)).then(|| Plan::scan(source, threshold)).transpose()?;
    // The runtime copies padding from its stack into its objects, and the caller's has the host's leftovers.
    let write_image = |file| on_new_stack(request.caller.context, || write_image(request, is_prepared, file));
    snapshots::write(&request.cache, &request.recipe, (source, plan.as_ref()), request, write_image)
}

fn write_image(request: &Request, is_prepared: bool, file: File) -> Result<Made> {
    let Request { caller, ref configuration, source, .. } = *request;
    // The load before this has said all that there is to say, and has shown that the model is within its limits.
    let log = Arc::new(Log::new(Some(Level::WARN)));
    let _receiving = log.receive(caller.context);
    let for_capsule = ebb_capsule::Options {
        memory_limit: usize::MAX,
        on_overrun: None,
        log: log.clone(),
        ..configuration.for_capsule(request.start)
    };
    // Weights that no prepared entry has go into the image, so that it never maps the caller's own file.
    let cache_dir = request.options.cache_dir.filter(|_| is_prepared);
    let options = LoadOptions {
        cache_dir,
        memory_limit: 0,
        map_weights: false,
        progress: None,
        ..request.options.clone()
    };

    let draft = Draft::start(
        caller.context,
        &configuration.runtime_path,
        configuration.pool_workers(),
        for_capsule,
        file,
    )?;
    let engine = Engine::of_runtime(draft.runtime().clone(), configuration.clone(), None);
    let model = load(caller, &engine, source, &options);
    draft.check()?;
    let model = model?;
    let loaded = &model.loaded;

    let files = loaded.entry.as_deref().map_or_else(Vec::new, snapshots::files_of_entry);
    let open_files: Vec<_> = files.iter().filter_map(Source::file).collect();
    let notes = (&loaded.description, &loaded.survey);
    let libraries = draft.save(&loaded.session, &model.usage.account, &open_files, &notes)?;
    engine.capsule().skip_frees();
    let runtime_version = engine.runtime_version().to_string_lossy().into();
    Ok(Made { runtime_version, libraries, stamps: model.files.to_vec(), files })
}
