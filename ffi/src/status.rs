//! Statuses, errors and handles.

use core::ffi::c_char;

/// The outcome of a call. Numbers are never reused; treat an unknown one as a failure.
pub type ebb_status = i32;

/// Success.
pub const EBB_OK: ebb_status = 0;
/// A null pointer, a bad option, or an input with the wrong name, type, shape or size.
pub const EBB_INVALID_ARGUMENT: ebb_status = 1;
/// The handle is stale, forged, of another kind or from another engine.
pub const EBB_INVALID_HANDLE: ebb_status = 2;
/// No usable ONNX Runtime library was found.
pub const EBB_RUNTIME_UNAVAILABLE: ebb_status = 3;
/// The model is empty, corrupt or not accepted by the runtime.
pub const EBB_INVALID_MODEL: ebb_status = 4;
/// A memory limit was reached, or the system refused memory.
pub const EBB_OUT_OF_MEMORY: ebb_status = 5;
/// The call was stopped by its cancel token or by shutdown.
pub const EBB_CANCELLED: ebb_status = 6;
/// A file could not be opened, read or written.
pub const EBB_IO: ebb_status = 7;
/// This process is the child of a fork, and the engine had threads or a call was under way. `start` works.
pub const EBB_FORKED: ebb_status = 8;
/// The request needs a newer plugin or runtime.
pub const EBB_UNSUPPORTED: ebb_status = 9;
/// The call took longer than its `timeout_ms`.
pub const EBB_TIMED_OUT: ebb_status = 10;
/// The call came from inside a callback, a submitted run has not ended, or the system refused a thread or a
/// descriptor that the call needs.
pub const EBB_BUSY: ebb_status = 11;
/// A bug in Ebb.
pub const EBB_INTERNAL: ebb_status = 12;
/// An operator failed on these inputs, for example on an index that is out of range.
pub const EBB_RUN_FAILED: ebb_status = 13;
/// From `poll` alone: the run has not ended yet.
pub const EBB_PENDING: ebb_status = 14;
/// An isolated engine's helper has died. The next call starts another, and handles stay valid.
pub const EBB_CRASHED: ebb_status = 15;

/// Why a call failed. The caller owns it, so its text outlives the plugin.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_error {
    /// The same status that the call returned.
    pub status: ebb_status,
    /// NUL-terminated UTF-8; empty after success.
    pub message: [c_char; 1020],
}

/// One private ONNX Runtime and its heap.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_engine {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}

/// A loaded model. Any number of threads may run it at once.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_model {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}

/// The outputs of one run.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_result {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}

/// Any ONNX value that an engine holds. Values never change.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_value {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}

/// Lets one thread stop the loads and runs of others.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_token {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}

/// A run whose arguments have been given once, to be made many times.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ebb_binding {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}

/// LoRA weights that a run can give to a model.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ebb_adapter {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}

/// Memory for the caller's tensors, which no run has to copy even if the engine is isolated.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ebb_region {
    /// Opaque; never zero in a live handle.
    pub id: u64,
}
