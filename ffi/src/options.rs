//! Options, and the callbacks that they carry.

use crate::{ebb_adapter, ebb_output, ebb_token};
use core::ffi::{c_char, c_void};

/// Something failed.
pub const EBB_LOG_ERROR: u32 = 1;
/// Something is amiss, and work goes on. The default level.
pub const EBB_LOG_WARN: u32 = 2;
/// What the engine does.
pub const EBB_LOG_INFO: u32 = 3;
/// Detail.
pub const EBB_LOG_DEBUG: u32 = 4;

/// One line of the log, valid during the callback.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_log_event {
    /// The size of this struct in the plugin.
    pub struct_size: u32,
    /// `EBB_LOG_ERROR` and so on.
    pub level: u32,
    /// "ebb" or "onnxruntime".
    pub source: *const c_char,
    /// UTF-8, with no trailing newline.
    pub message: *const c_char,
}

/// Receives log events, on whichever host thread is inside a call on the engine, so possibly on several at
/// once. At most 1,024 events wait for delivery; a warning counts those dropped.
///
/// If the runtime ends the process on such a thread, the callback gets the events that are waiting, and then
/// an error from "onnxruntime" whose message starts with "fatal: ". Write that one out before returning.
/// With no callback, on any other thread, or if the callback takes over two seconds, they go to stderr.
/// An isolated engine puts them in the message of `EBB_CRASHED`.
pub type ebb_log_fn = Option<unsafe extern "C" fn(user: *mut c_void, event: *const ebb_log_event)>;

/// Reading the model's structure, and hashing it for the cache.
pub const EBB_STAGE_SCAN: u32 = 1;
/// Writing a prepared model to the cache.
pub const EBB_STAGE_PREPARE: u32 = 2;
/// Reading weights and optimizing the graph.
pub const EBB_STAGE_LOAD: u32 = 3;
/// Done: the last event of a load that succeeds.
pub const EBB_STAGE_READY: u32 = 4;

/// How far a load has come, valid during the callback.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_progress {
    /// The size of this struct in the plugin.
    pub struct_size: u32,
    /// `EBB_STAGE_SCAN` and so on. Never goes back.
    pub stage: u32,
    /// Bytes handled in this stage. Never goes back within a stage, and never passes `total_bytes`.
    pub done_bytes: u64,
    /// Bytes to handle in this stage.
    pub total_bytes: u64,
}

/// Receives progress on the loading thread. To stop the load, call `cancel` from it.
pub type ebb_progress_fn = Option<unsafe extern "C" fn(user: *mut c_void, progress: *const ebb_progress)>;

/// Each model has workers of its own. The default, unless the engine is shared.
pub const EBB_POOL_PER_MODEL: u32 = 1;
/// One pool serves all of the engine's models. The default in a shared engine.
pub const EBB_POOL_PER_ENGINE: u32 = 2;

/// The runtime is in the caller's process. The default.
pub const EBB_IN_PROCESS: u32 = 0;
/// The runtime is in a helper process, whose crash the caller survives. It contains faults, and is no security sandbox.
pub const EBB_OWN_PROCESS: u32 = 1;

/// Options of `start`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_engine_options {
    /// `sizeof(ebb_engine_options)`.
    pub struct_size: u32,
    /// Each model's default, the caller included; at most 1,024. 0: the cores that this process may use.
    pub threads: u32,
    /// The ONNX Runtime library, 1.20 or later. NULL: search as `find_runtime` says.
    pub runtime_path: *const c_char,
    /// Bytes of private heap. 0: the machine's or the cgroup's memory. `UINT64_MAX`: no limit.
    pub memory_limit: u64,
    /// NULL: events are discarded. Never called after `shutdown` returns or `start` fails.
    pub log: ebb_log_fn,
    /// Passed to `log`.
    pub log_user: *mut c_void,
    /// The most detailed level to deliver. 0: `EBB_LOG_WARN`.
    pub log_level: u32,
    /// How much nicer than the process the worker threads are, from -20 to 19. Below 0 needs privilege.
    pub thread_nice: i32,
    /// The CPUs that worker threads may run on. None: those of the thread that loads the model.
    pub cpus: *const u32,
    /// The length of `cpus`.
    pub cpu_count: usize,
    /// Joins the engine of this name, or starts it. NULL: an engine of the caller's own. Each caller has its own
    /// `log`, `log_user` and `log_level`. Any other option is the first caller's, and a later caller that sets it
    /// to something else gets `EBB_INVALID_ARGUMENT`.
    pub share: *const c_char,
    /// `EBB_POOL_PER_MODEL` or `EBB_POOL_PER_ENGINE`. 0: the default.
    pub pool: u32,
    /// `EBB_IN_PROCESS` or `EBB_OWN_PROCESS`.
    pub isolation: u32,
    /// Paths of plugin libraries that bring execution providers. They need `EBB_OWN_PROCESS`, and runtime 1.23.
    pub provider_libraries: *const *const c_char,
    /// The length of `provider_libraries`.
    pub provider_library_count: usize,
}

/// Weights are read once into private memory. The file may change after the load.
pub const EBB_WEIGHTS_COPY: u32 = 0;
/// Weights stay in the page cache. The file must not be rewritten in place or truncated meanwhile.
pub const EBB_WEIGHTS_MAP: u32 = 1;

/// Every optimization. The same as 0.
pub const EBB_OPTIMIZE_ALL: u32 = 4;
/// Also fuse operators.
pub const EBB_OPTIMIZE_EXTENDED: u32 = 3;
/// Fold constants and drop redundant nodes.
pub const EBB_OPTIMIZE_BASIC: u32 = 2;
/// Run the graph as written.
pub const EBB_OPTIMIZE_NONE: u32 = 1;

/// A key and its value.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_pair {
    /// The key.
    pub key: *const c_char,
    /// The value.
    pub value: *const c_char,
}

/// A name and its number: a free dimension and its size, or an operator domain and its version.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_number {
    /// The name.
    pub name: *const c_char,
    /// The number.
    pub value: i64,
}

/// An execution provider, and its options.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_provider {
    /// One of those in `ebb_engine_info`, in any case and with or without "ExecutionProvider": "cuda", say.
    pub name: *const c_char,
    /// The provider's own. For one from a plugin library, "ebb.device" picks among its devices, counted from 0.
    pub options: *const ebb_pair,
    /// The length of `options`.
    pub option_count: usize,
}

/// Options of `load_file`, `load_fd`, `load_bytes` and `start_model`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_model_options {
    /// `sizeof(ebb_model_options)`.
    pub struct_size: u32,
    /// `EBB_WEIGHTS_COPY` or `EBB_WEIGHTS_MAP`.
    pub weights: u32,
    /// Where prepared models are kept, and mapped from. NULL: nothing is written. If the cache cannot be
    /// used, the load logs a warning and goes on without it. A model is known there by its content, so a
    /// copy of it finds the same entry, also in a read-only folder.
    pub cache_dir: *const c_char,
    /// Threads of one run, the caller included. 0: the engine's. With any other number than that, the model does
    /// not use the engine's pool.
    pub threads: u32,
    /// `EBB_OPTIMIZE_NONE` and so on. 0: all.
    pub optimization: u32,
    /// Bytes for this model's load, runs and results. 0: only the engine's limit.
    pub memory_limit: u64,
    /// Sizes for named free dimensions.
    pub dimensions: *const ebb_number,
    /// The length of `dimensions`.
    pub dimension_count: usize,
    /// The runtime's own session settings, and Ebb's. Loads that differ in "ebb.instance", which is any text, do not
    /// share a model. Two are for tests. "ebb.weights_threshold": the size in bytes from which a tensor is served
    /// from the file. "ebb.fail_allocation": "N" refuses the model's Nth refusable allocation, counted from 1, and
    /// "N+" every later one too.
    pub settings: *const ebb_pair,
    /// The length of `settings`.
    pub setting_count: usize,
    /// Paths of custom-operator libraries. The engine links a private copy of each, which goes at shutdown. One
    /// that only the system linker can load serves one engine at a time, and another gets `EBB_UNSUPPORTED`.
    pub operator_libraries: *const *const c_char,
    /// The length of `operator_libraries`.
    pub operator_library_count: usize,
    /// Turns on the runtime's profiler, which writes a JSON file whose path starts with this.
    pub profile_prefix: *const c_char,
    /// The folder of external data. NULL: the model file's own; a descriptor or bytes have none.
    pub data_dir: *const c_char,
    /// NULL: no progress is reported.
    pub progress: ebb_progress_fn,
    /// Passed to `progress`.
    pub progress_user: *mut c_void,
    /// Stops the load when cancelled.
    pub token: ebb_token,
    /// Execution providers, best first. None: the CPU's. Any other needs `EBB_OWN_PROCESS`. No node runs on the CPU
    /// unless "cpu" ends the list. One that cannot be had is passed over with a warning, if any is left.
    pub providers: *const ebb_provider,
    /// The length of `providers`.
    pub provider_count: usize,
    /// 1: `start_model` keeps a snapshot of the engine and the model in `cache_dir`, and uses it. If it cannot, it logs a
    /// warning and goes on without. A snapshot is code, so nobody else may be able to write to that folder.
    pub snapshot: u32,
    /// 0.
    pub reserved: u32,
}

/// An output's buffer may be the very memory of an input. The answer is right only if the operator that writes
/// it is made for that, as `GroupQueryAttention` is, and nothing reads the input afterwards.
pub const EBB_RUN_IN_PLACE: u64 = 1;

/// Options of `run`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_run_options {
    /// `sizeof(ebb_run_options)`.
    pub struct_size: u32,
    /// Stops the run, between two nodes, after this long. 0: never.
    pub timeout_ms: u32,
    /// The outputs to return. None: all of them. The whole graph runs, whichever are chosen.
    pub outputs: *const ebb_output,
    /// The length of `outputs`.
    pub output_count: usize,
    /// Stops the run when cancelled, after the present node at the latest.
    pub token: ebb_token,
    /// `EBB_RUN_IN_PLACE`, or 0.
    pub flags: u64,
    /// The runtime's own run settings.
    pub settings: *const ebb_pair,
    /// The length of `settings`.
    pub setting_count: usize,
    /// The LoRA adapters that are active.
    pub adapters: *const ebb_adapter,
    /// The length of `adapters`.
    pub adapter_count: usize,
}

/// An output of one run that is an input of the next, with no copy.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_feedback {
    /// It has no buffer, so its shape may change from run to run. It need not be among the chosen outputs.
    pub output: *const c_char,
    /// What it is bound to serves until a run has succeeded.
    pub input: *const c_char,
}

/// The binding can be submitted. It takes a descriptor, and the engine starts a thread unless it has as many
/// for its bindings as `threads` says.
pub const EBB_BIND_BACKGROUND: u32 = 1;

/// Options of `bind`.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct ebb_bind_options {
    /// `sizeof(ebb_bind_options)`.
    pub struct_size: u32,
    /// `EBB_BIND_BACKGROUND`, or 0.
    pub flags: u32,
    /// The options of each run, or NULL. A submitted run's timeout counts from when a thread begins it.
    pub run: *const ebb_run_options,
    /// The outputs that become inputs.
    pub feedback: *const ebb_feedback,
    /// The length of `feedback`.
    pub feedback_count: usize,
}
