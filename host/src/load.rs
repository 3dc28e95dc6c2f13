//! One load of a model: its source, its progress and its cancel token.

use crate::raw::{CStrings, Callback};
use crate::shared::Shared;
use crate::{CancelToken, Model, ModelOptions, Result};
use ebb_ffi::*;
use std::ffi::c_void;
use std::fmt;
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::sync::Arc;

/// What a load is doing. Stages may be left out, but never go back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// Reading the model's structure.
    Scan,
    /// Writing a prepared model to the cache.
    Prepare,
    /// Reading weights and optimizing the graph.
    Load,
    /// Done: the last event of a load that succeeds.
    Ready,
}

/// How far a load has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: Stage,
    /// Bytes handled in this stage.
    pub done_bytes: u64,
    /// Bytes to handle in this stage.
    pub total_bytes: u64,
}

/// A load, from [`Engine::loader`](crate::Engine::loader). It ends with [`file`](Self::file),
/// [`region`](Self::region) or [`bytes`](Self::bytes).
#[must_use]
pub struct Loader<'a> {
    shared: &'a Arc<Shared>,
    options: &'a ModelOptions,
    token: Option<&'a CancelToken>,
    progress: Option<Box<dyn FnMut(Progress) + 'a>>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(shared: &'a Arc<Shared>, options: &'a ModelOptions) -> Self {
        Self { shared, options, token: None, progress: None }
    }

    /// Stops the load when the token is cancelled.
    pub fn token(self, token: &'a CancelToken) -> Self {
        Self { token: Some(token), ..self }
    }

    /// Reports progress, on the loading thread. `report` may cancel a token; any other call on the plugin
    /// gives [`Busy`](crate::ErrorKind::Busy). If it panics, the panic goes on when the load has ended.
    pub fn progress(self, report: impl FnMut(Progress) + 'a) -> Self {
        Self { progress: Some(Box::new(report)), ..self }
    }

    /// Loads an `.onnx` or `.ort` file, and its external data.
    pub fn file(self, path: impl AsRef<Path>) -> Result<Model> {
        let mut texts = CStrings::default();
        let path = texts.add(path.as_ref())?;
        // SAFETY: the arguments live for the call.
        self.load(|api, engine, options, id, error| unsafe {
            (api.load_file)(engine, path, options, id, error)
        })
    }

    /// Loads `length` bytes at `offset` of a regular file, such as a stored entry of a zip file. A length of 0
    /// means up to its end. The file may be closed on return, and its position is not moved.
    pub fn region(self, file: impl AsFd, offset: u64, length: u64) -> Result<Model> {
        let fd = file.as_fd().as_raw_fd();
        // SAFETY: the descriptor is open, and the arguments live, for the call.
        self.load(|api, engine, options, id, error| unsafe {
            (api.load_fd)(engine, fd, offset, length, options, id, error)
        })
    }

    /// Loads a model from memory. Its weights are copied, once.
    pub fn bytes(self, bytes: &[u8]) -> Result<Model> {
        // SAFETY: the arguments live for the call.
        self.load(|api, engine, options, id, error| unsafe {
            (api.load_bytes)(engine, bytes.as_ptr().cast(), bytes.len(), options, id, error)
        })
    }

    fn load(
        mut self,
        entry: impl FnOnce(&ebb_api, ebb_engine, &ebb_model_options, &mut ebb_model, *mut ebb_error) -> ebb_status,
    ) -> Result<Model> {
        let Self { shared, options, token, progress } = &mut self;
        with_raw_options(options, progress.as_deref_mut().map(|report| report as _), |mut options| {
            options.token = token.map(CancelToken::id).unwrap_or_default();
            let id = shared.get(|api, id, error| entry(api, shared.id, &options, id, error))?;
            Model::new(shared.clone(), id)
        })
    }
}

/// Gives `load` the options, with a callback for `progress`. A panic of that goes on afterwards, so `load` must give
/// each handle an owner.
pub fn with_raw_options<T>(
    options: &ModelOptions,
    progress: Option<&mut dyn FnMut(Progress)>,
    load: impl FnOnce(ebb_model_options) -> Result<T>,
) -> Result<T> {
    let Some(progress) = progress else { return options.with_raw(load) };
    let mut callback = Callback::new(progress);
    let loaded = options.with_raw(|options| {
        load(ebb_model_options { progress: Some(report), progress_user: callback.as_user(), ..options })
    });
    callback.finish();
    loaded
}

unsafe extern "C" fn report(user: *mut c_void, progress: *const ebb_progress) {
    // SAFETY: the event is valid during the callback.
    let ebb_progress { stage, done_bytes, total_bytes, .. } = unsafe { *progress };
    let stage = match stage {
        EBB_STAGE_SCAN => Stage::Scan,
        EBB_STAGE_PREPARE => Stage::Prepare,
        EBB_STAGE_LOAD => Stage::Load,
        EBB_STAGE_READY => Stage::Ready,
        _ => return,
    };
    // SAFETY: `with_raw_options` passed this callback, and the plugin reports only on the loading thread.
    unsafe { Callback::<Progress, ()>::invoke(user, Progress { stage, done_bytes, total_bytes }) };
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("options", self.options).finish_non_exhaustive()
    }
}
