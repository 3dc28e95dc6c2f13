//! LoRA adapters.

use crate::Result;
use crate::shared::Shared;
use ebb_ffi::{ebb_adapter, ebb_api, ebb_error, ebb_status};
use std::fmt;
use std::sync::Arc;

/// LoRA weights for the runs that it is given to, from [`Engine::load_adapter`](crate::Engine::load_adapter).
pub struct Adapter {
    shared: Arc<Shared>,
    pub(crate) id: ebb_adapter,
}

impl Adapter {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        load: impl FnOnce(&ebb_api, &mut ebb_adapter, *mut ebb_error) -> ebb_status,
    ) -> Result<Self> {
        Ok(Self { id: shared.get(load)?, shared: shared.clone() })
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // SAFETY: the plugin checks the handle.
        self.shared.release(|api, error| unsafe { (api.release_adapter)(self.id, error) });
    }
}

impl fmt::Debug for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Adapter").finish_non_exhaustive()
    }
}
