//! Stopping loads and runs from another thread.

use crate::Result;
use crate::shared::Shared;
use ebb_ffi::ebb_token;
use std::fmt;
use std::sync::Arc;

/// Stops the loads and runs that it is given to. Clones are the same token, and a cancelled one stays so.
#[derive(Clone)]
pub struct CancelToken(Arc<Handle>);

struct Handle {
    shared: Arc<Shared>,
    id: ebb_token,
}

impl CancelToken {
    pub(crate) fn new(shared: &Arc<Shared>) -> Result<Self> {
        // SAFETY: the handle lives for the call.
        let id = shared.get(|api, id, error| unsafe { (api.create_token)(shared.id, id, error) })?;
        Ok(Self(Arc::new(Handle { shared: shared.clone(), id })))
    }

    pub(crate) fn id(&self) -> ebb_token {
        self.0.id
    }

    /// Makes every call that uses the token, now or later, give [`Cancelled`](crate::ErrorKind::Cancelled). A run
    /// stops after its present node at the latest, and this does not wait for it. It may be called from a progress
    /// callback or a signal handler. It allocates only when it fails, as it can in the child of a fork.
    pub fn cancel(&self) -> Result<()> {
        // Shutdown has cancelled everything already.
        // SAFETY: the plugin checks the handle.
        self.0.shared.call_unless_gone(|api, error| unsafe { (api.cancel)(self.0.id, error) })
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the plugin checks the handle.
        self.shared.release(|api, error| unsafe { (api.release_token)(self.id, error) });
    }
}

impl fmt::Debug for CancelToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CancelToken").finish_non_exhaustive()
    }
}
