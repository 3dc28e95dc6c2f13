//! What the plugin tells about engines, models, values and caches.

use crate::{ebb_number, ebb_pair};
use core::ffi::{c_char, c_void};

/// What an engine or a model costs. `live_bytes` is `weights_bytes + scratch_bytes + result_bytes`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_memory {
    /// `sizeof(ebb_memory)`, set by the caller.
    pub struct_size: u32,
    /// Threads that Ebb has started for it. Callers are not counted.
    pub threads: u32,
    /// Allocated and not freed: tensors, weights and the runtime's own objects. Limits apply to this.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been since the start, the load or the last reset.
    pub peak_bytes: u64,
    /// File-backed weights.
    pub mapped_bytes: u64,
    /// Weights and graphs; for an engine, also the runtime's own state.
    pub weights_bytes: u64,
    /// Held by runs under way, and what operators keep between runs.
    pub scratch_bytes: u64,
    /// Results and values that the caller holds.
    pub result_bytes: u64,
    /// Free, and kept for the next run until `trim`. Models share it, so it is 0 for a model.
    pub cached_bytes: u64,
    /// Private heap that is backed by memory: live, cached and the allocator's slack.
    pub committed_bytes: u64,
    /// Address space: heap, mapped weights, stacks and, for an engine, the runtime's code.
    pub reserved_bytes: u64,
    /// The limit in force; `UINT64_MAX` for none.
    pub limit_bytes: u64,
}

/// A library that an engine linked privately, which the system linker does not know of.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_module {
    /// The file.
    pub path: *const c_char,
    /// The GNU build id in hexadecimal; empty if the file has none.
    pub build_id: *const c_char,
    /// An address in memory, less this, is the address in the file.
    pub base: u64,
    /// The bytes from `base` to the module's end.
    pub size: u64,
}

/// About an engine. Its pointers are valid until shutdown.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_engine_info {
    /// `sizeof(ebb_engine_info)`, set by the caller.
    pub struct_size: u32,
    /// Each model's default number of threads, the caller included.
    pub threads: u32,
    /// Ebb's version.
    pub plugin_version: *const c_char,
    /// ONNX Runtime's version.
    pub runtime_version: *const c_char,
    /// ONNX Runtime's file.
    pub runtime_path: *const c_char,
    /// The runtime, its private dependencies, and then the operator libraries that have been linked so far.
    pub modules: *const ebb_module,
    /// The length of `modules`.
    pub module_count: usize,
    /// The execution providers that the runtime and its plugin libraries offer. One may still lack its driver.
    pub providers: *const *const c_char,
    /// The length of `providers`.
    pub provider_count: usize,
    /// The process id of an isolated engine's helper, in which `modules` are; otherwise 0.
    pub helper_pid: i64,
}

/// The type that a model declares for an input or output.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_type {
    /// `EBB_KIND_TENSOR` and so on.
    pub kind: u32,
    /// A tensor's element type or a map's key type; otherwise 0.
    pub dtype: i32,
    /// A tensor's number of dimensions; -1 if any is allowed.
    pub rank: i64,
    /// `rank` sizes; -1 for a free dimension.
    pub shape: *const i64,
    /// `rank` symbolic names; empty where a dimension has none.
    pub dimension_names: *const *const c_char,
    /// What a sequence or optional holds, or a map's value type; otherwise NULL.
    pub element: *const ebb_type,
}

/// An input or output of a model.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_port {
    /// Its name.
    pub name: *const c_char,
    /// Its type.
    pub value_type: *const ebb_type,
}

/// About a model. Its pointers are valid until the model is released, and no text is NULL.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_model_info {
    /// `sizeof(ebb_model_info)`, set by the caller.
    pub struct_size: u32,
    /// 1 if the model was loaded from a prepared entry in `cache_dir`, else 0.
    pub prepared: u32,
    /// The inputs, less those in `overridable`.
    pub inputs: *const ebb_port,
    /// The length of `inputs`.
    pub input_count: usize,
    /// The outputs.
    pub outputs: *const ebb_port,
    /// The length of `outputs`.
    pub output_count: usize,
    /// The program that wrote the model.
    pub producer: *const c_char,
    /// The graph's name.
    pub graph_name: *const c_char,
    /// The model's domain.
    pub domain: *const c_char,
    /// The model's description.
    pub description: *const c_char,
    /// The model's own version number.
    pub version: i64,
    /// The operator sets that the model imports. The default domain is "ai.onnx".
    pub opsets: *const ebb_number,
    /// The length of `opsets`.
    pub opset_count: usize,
    /// The model's custom keys, sorted.
    pub metadata: *const ebb_pair,
    /// The length of `metadata`.
    pub metadata_count: usize,
    /// The execution providers that run its nodes, best first. Before runtime 1.24, those that may.
    pub providers: *const *const c_char,
    /// The length of `providers`.
    pub provider_count: usize,
    /// 1 if the model and its engine were mapped from a snapshot, else 0.
    pub snapshot: u32,
    /// 0.
    pub reserved: u32,
    /// The initializers that a run may override, by giving them as inputs.
    pub overridable: *const ebb_port,
    /// The length of `overridable`.
    pub overridable_count: usize,
    /// The graph's description.
    pub graph_description: *const c_char,
}

/// About a value.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_value_info {
    /// `sizeof(ebb_value_info)`, set by the caller.
    pub struct_size: u32,
    /// `EBB_KIND_TENSOR` and so on.
    pub kind: u32,
    /// How many parts `value_element` offers: a sequence's length, 2 for a map, otherwise 0.
    pub count: u64,
}

/// From the `runtime_path` option.
pub const EBB_FOUND_OPTION: u32 = 1;
/// From the variable `EBB_RUNTIME`.
pub const EBB_FOUND_ENVIRONMENT: u32 = 2;
/// In the folder `ebb` beside the plugin, or in the plugin's own folder.
pub const EBB_FOUND_BESIDE_PLUGIN: u32 = 3;
/// In `ebb/runtime-ARCH` (x86_64 or aarch64) under `$XDG_CACHE_HOME` or `~/.cache`.
pub const EBB_FOUND_USER_CACHE: u32 = 4;
/// On the system's library path.
pub const EBB_FOUND_SYSTEM: u32 = 5;

/// Which runtime `start` would use, and why.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_runtime_location {
    /// `sizeof(ebb_runtime_location)`, set by the caller.
    pub struct_size: u32,
    /// `EBB_FOUND_OPTION` and so on.
    pub found: u32,
    /// The library, NUL-terminated.
    pub path: [c_char; 4096],
}

/// The entry is whole, and its model is still in a file that it was loaded from, or was not in a named file.
pub const EBB_CACHE_VALID: u32 = 1;
/// The files that its model was loaded from have changed or gone, or Ebb 1.0 made it and it could be wrong.
/// For a snapshot, also its libraries, its prepared entry or the Ebb that made it.
pub const EBB_CACHE_STALE: u32 = 2;
/// It is damaged, was left by a writer that died, or is a snapshot that others can write to.
pub const EBB_CACHE_BROKEN: u32 = 3;
/// A live process is writing it. It is never removed.
pub const EBB_CACHE_WRITING: u32 = 4;
/// It has the format of a newer Ebb.
pub const EBB_CACHE_NEWER: u32 = 5;

/// A prepared model or a snapshot in a cache folder, valid during the callback.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_cache_entry {
    /// The size of this struct in the plugin.
    pub struct_size: u32,
    /// `EBB_CACHE_VALID` and so on.
    pub state: u32,
    /// The entry's name in the folder.
    pub name: *const c_char,
    /// A file that its model was loaded from; empty if unknown.
    pub source: *const c_char,
    /// The version of ONNX Runtime that made it; empty if unknown.
    pub runtime_version: *const c_char,
    /// Its size on disk.
    pub size_bytes: u64,
    /// When it was last loaded, in seconds since 1970.
    pub last_used: i64,
    /// 1 for a snapshot, and 0 for a prepared model.
    pub snapshot: u32,
    /// 0.
    pub reserved: u32,
}

/// Sees one entry of a cache. Returns 0 to keep it and 1 to remove it.
pub type ebb_cache_fn = Option<unsafe extern "C" fn(user: *mut c_void, entry: *const ebb_cache_entry) -> i32>;
