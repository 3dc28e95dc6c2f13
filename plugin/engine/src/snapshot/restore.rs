//! From a snapshot to an engine and its model, as a start and a load would have left them.

use super::request::Request;
use crate::cache::snapshots::{self, Miss, Opened};
use crate::description::ModelDescription;
use crate::engine::Engine;
use crate::error::Error;
use crate::load::{offer, warn_of_ignored_sizes};
use crate::loaded::Loaded;
use crate::model::Model;
use crate::stacks::RunStacks;
use ebb_guest::SelfReference;
use ebb_ort::snapshot::Restored;
use ebb_ort::{Code, ErrorKind};
use ebb_weights::Survey;
use std::sync::Arc;

/// What `make` saves with the session.
type Notes = (ModelDescription, Survey);

pub fn restore(request: &Request) -> Result<Model, Miss> {
    let Request { caller, ref configuration, options, .. } = *request;
    let opened = snapshots::open(&request.cache, &request.recipe, request.source, request)?;
    let files = (&opened.image, &*opened.files.iter().collect::<Vec<_>>());
    let for_capsule = configuration.for_capsule(request.start);
    let restored = ebb_ort::snapshot::restore(
        caller.context,
        &configuration.runtime_path,
        for_capsule,
        files,
        options.limit(),
    );
    let model = match restored {
        Ok(restored) => model_of(request, restored, opened),
        Err(error) if error.kind == ErrorKind::Outdated => {
            opened.discard();
            return Err(Miss::Outdated(error.message));
        }
        Err(error) => return Err(Error::from(error).into()),
    };
    if let Some(shortage) = model.usage.account.shortage(0) {
        return Err(Error::from(shortage).into());
    }
    model.engine.capsule().enter(|_| {
        let version = model.engine.runtime_version().to_string_lossy();
        tracing::info!(
            "started ONNX Runtime {version} from {}, as a snapshot",
            configuration.runtime_path.display()
        );
        warn_of_ignored_sizes(
            &options.dimensions,
            model.loaded.description.required(),
            &model.loaded.survey.declared,
        );
    });
    Ok(model)
}

fn model_of(request: &Request, restored: Restored<Notes>, opened: Opened) -> Model {
    let Request { caller, options, threads, .. } = *request;
    let Restored { session, account, runtime, notes: (description, survey) } = restored;
    let plugin = SelfReference::new(caller.context);
    let engine = Engine::of_runtime(runtime, request.configuration.clone(), Some(plugin));
    let usage = engine.add_model(account);
    usage.note_load_ended();
    if options.uses_pool(&engine, threads) {
        usage.account.note_borrowed_workers();
    }
    let loaded = Arc::new(Loaded {
        session: Arc::new(session),
        description: ModelDescription { is_from_snapshot: true, ..description },
        stacks: RunStacks::new(survey.depths),
        survey,
        entry: opened.entry,
        other_providers: Arc::default(),
        code: Code::RuntimeOnly,
        is_profiled: false,
        flushes_denormals: options.flushes_denormals(),
        usage: usage.clone(),
    });
    if opened.is_proven && !loaded.survey.randomness.has_seed {
        offer(&engine, options, threads, &opened.stamps, &loaded);
    }
    Model { loaded, files: opened.stamps.into(), usage, engine }
}
