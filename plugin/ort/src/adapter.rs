//! LoRA adapters.

use crate::error::Result;
use crate::runtime::Runtime;
use ort_sys::OrtLoraAdapter;
use std::ptr;
use std::sync::Arc;

/// Weights that a run can give to a model, as values of its optional inputs.
pub struct Adapter {
    raw: *mut OrtLoraAdapter,
    runtime: Arc<Runtime>,
}

// SAFETY: an adapter is tied to no thread.
unsafe impl Send for Adapter {}
// SAFETY: it never changes.
unsafe impl Sync for Adapter {}

impl Adapter {
    /// Reads the content of an `.onnx_adapter` file, which is not needed afterwards.
    pub fn from_bytes(runtime: &Arc<Runtime>, bytes: &[u8]) -> Result<Self> {
        // SAFETY: the runtime copies the bytes. Without an allocator, the weights stay in that copy.
        let raw = runtime.enter(|api| unsafe {
            get!(api, CreateLoraAdapterFromArray(bytes.as_ptr().cast(), bytes.len(), ptr::null_mut()))
        })?;
        Ok(Self { raw, runtime: runtime.clone() })
    }

    /// Panics unless it is of `runtime`.
    pub(crate) fn as_raw(&self, runtime: &Arc<Runtime>) -> *const OrtLoraAdapter {
        assert!(Arc::ptr_eq(&self.runtime, runtime), "another runtime's adapter");
        self.raw
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // SAFETY: the adapter is this value's own, and is released once.
        self.runtime.enter(|api| unsafe { function!(api.table(), ReleaseLoraAdapter)(self.raw) });
    }
}
