//! A loaded model.

use crate::names::Names;
use crate::shared::Shared;
use crate::{Binder, CancelToken, Input, Memory, ModelInfo, Outputs, Request, Result, raw};
use ebb_ffi::ebb_model;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

/// A loaded model. Any number of threads may run it at once, on one copy of its weights.
///
/// Clones are the same model. Its memory and threads go back when the last is dropped, unless a binding or another
/// load of it in the engine still has them.
#[derive(Clone)]
pub struct Model(Arc<Handle>);

struct Handle {
    names: Arc<Names>,
    id: ebb_model,
    info: ModelInfo,
}

impl Model {
    pub(crate) fn new(shared: Arc<Shared>, id: ebb_model) -> Result<Self> {
        // The handle is made before anything can fail, because dropping it is what releases the model.
        let info = ModelInfo::default();
        let mut handle = Handle { names: Names::new(shared.clone(), &info), id, info };
        handle.info = shared.get_copy(
            // SAFETY: the report lives for the call.
            |api, info, error| unsafe { (api.model_info)(id, info, error) },
            // SAFETY: the report's pointers are valid while we hold the model and `get_copy` holds off
            // shutdown.
            |info| unsafe { ModelInfo::from_raw(info) },
        )?;
        handle.names = Names::new(shared, &handle.info);
        Ok(Self(Arc::new(handle)))
    }

    fn shared(&self) -> &Arc<Shared> {
        &self.0.names.shared
    }

    /// Its inputs, outputs and metadata.
    pub fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    /// Computes every output. Inputs are read in place; to pass an empty optional, leave it out.
    ///
    /// For inputs of mixed types, and for anything more, see [`request`](Self::request).
    pub fn run<'a, I: Into<Input<'a>>>(
        &'a self,
        inputs: impl IntoIterator<Item = (&'a str, I)>,
    ) -> Result<Outputs> {
        self.request().inputs(inputs).run()
    }

    /// Begins a run with chosen outputs, buffers of your own, a timeout or a cancel token.
    #[inline]
    pub fn request(&self) -> Request<'_> {
        Request::new(&self.0.names, self.0.id)
    }

    /// Begins a [`Binding`](crate::Binding): a run that owns its tensors, and is made many times.
    pub fn bind(&self) -> Binder<'_> {
        Binder::new(&self.0.names, self.0.id)
    }

    /// Makes a token that stops loads and runs in this model's engine.
    pub fn cancel_token(&self) -> Result<CancelToken> {
        CancelToken::new(self.shared())
    }

    /// What this model costs.
    pub fn memory(&self) -> Result<Memory> {
        // SAFETY: the report lives for the call.
        let memory =
            self.shared().get(|api, memory, error| unsafe { (api.model_memory)(self.0.id, memory, error) });
        memory.map(Memory::from_raw)
    }

    /// Sets [`Memory::peak_bytes`] to what is live now.
    pub fn reset_peak(&self) -> Result<()> {
        // SAFETY: the plugin checks the handle.
        self.shared().call(|api, error| unsafe { (api.reset_model_peak)(self.0.id, error) })
    }

    /// Stops the profiler that [`ModelOptions::profile`](crate::ModelOptions::profile) turned on, and gives the
    /// file that it wrote.
    pub fn end_profiling(&self) -> Result<PathBuf> {
        let mut path = [0; libc::PATH_MAX as usize];
        // SAFETY: the buffer has the capacity that we state.
        self.shared().call(|api, error| unsafe {
            (api.end_profiling)(self.0.id, path.as_mut_ptr(), path.len(), error)
        })?;
        // SAFETY: the plugin terminated the path.
        Ok(unsafe { raw::path(path.as_ptr()) })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the plugin checks the handle.
        self.names.shared.release(|api, error| unsafe { (api.release_model)(self.id, error) });
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model").field("graph_name", &self.0.info.graph_name).finish_non_exhaustive()
    }
}
