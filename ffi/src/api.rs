//! The table of functions.

use crate::*;
use core::ffi::{c_char, c_int, c_void};

/// The argument of `ebb_get_api`. It changes only if the ABI has to break.
pub const EBB_ABI_VERSION: u32 = 1;
/// The `abi_minor` of a plugin built from this header.
pub const EBB_ABI_MINOR: u32 = 1;

/// The type of `ebb_get_api`, for `dlsym`.
pub type ebb_get_api_fn = unsafe extern "C" fn(abi_version: u32) -> *const ebb_api;

/// Everything that the plugin can do. It grows only at the end, so check `struct_size` before using an entry
/// that a later `abi_minor` added.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ebb_api {
    /// The size of this struct in the plugin.
    pub struct_size: u32,
    /// Rises whenever the ABI grows.
    pub abi_minor: u32,
    /// Links a private copy of ONNX Runtime, or joins the one that `share` names. While an engine lives, the plugin
    /// stays loaded even if it is closed.
    pub start: unsafe extern "C" fn(
        options: *const ebb_engine_options,
        engine: *mut ebb_engine,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Cancels and awaits running calls, releases whatever the caller forgot, and gives back the engine's
    /// memory, threads and mappings. The allocator's empty address space goes with the library, at unload.
    /// In a shared engine this ends only what came from this handle, unless it is the last.
    pub shutdown: unsafe extern "C" fn(engine: ebb_engine, error: *mut ebb_error) -> ebb_status,
    /// Loads an `.onnx` or `.ort` file, and its external data. If the engine has the same model with the same
    /// options, this and the other loads give a new handle to that.
    pub load_file: unsafe extern "C" fn(
        engine: ebb_engine,
        path: *const c_char,
        options: *const ebb_model_options,
        model: *mut ebb_model,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Loads `length` bytes at `offset` of a regular file; a length of 0 means up to its end.
    /// The caller may close `fd` on return. Its file position is not moved.
    pub load_fd: unsafe extern "C" fn(
        engine: ebb_engine,
        fd: c_int,
        offset: u64,
        length: u64,
        options: *const ebb_model_options,
        model: *mut ebb_model,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Gives back the model's memory and threads, at once or when its last run ends.
    pub release_model: unsafe extern "C" fn(model: ebb_model, error: *mut ebb_error) -> ebb_status,
    /// Runs the model. `result` may be NULL if every chosen output has a buffer.
    pub run: unsafe extern "C" fn(
        model: ebb_model,
        inputs: *const ebb_input,
        count: usize,
        options: *const ebb_run_options,
        result: *mut ebb_result,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Views an output. The view is valid until the result is released or its engine shuts down.
    /// Results outlive their model.
    pub result_tensor: unsafe extern "C" fn(
        result: ebb_result,
        name: *const c_char,
        tensor: *mut ebb_tensor,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Releases a result. Values taken from it stay valid.
    pub release_result: unsafe extern "C" fn(result: ebb_result, error: *mut ebb_error) -> ebb_status,
    /// Reports what the engine costs, its models included.
    pub engine_memory: unsafe extern "C" fn(
        engine: ebb_engine,
        memory: *mut ebb_memory,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Reports what one model costs.
    pub model_memory:
        unsafe extern "C" fn(model: ebb_model, memory: *mut ebb_memory, error: *mut ebb_error) -> ebb_status,
    /// Gives all free memory back to the system.
    pub trim: unsafe extern "C" fn(engine: ebb_engine, error: *mut ebb_error) -> ebb_status,
    /// Loads a model from memory that the caller may free on return. Weights in it are always copied, once.
    pub load_bytes: unsafe extern "C" fn(
        engine: ebb_engine,
        bytes: *const c_void,
        size: usize,
        options: *const ebb_model_options,
        model: *mut ebb_model,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Describes the engine, its runtime and its private modules.
    pub engine_info: unsafe extern "C" fn(
        engine: ebb_engine,
        info: *mut ebb_engine_info,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Describes a model's inputs, outputs and metadata.
    pub model_info: unsafe extern "C" fn(
        model: ebb_model,
        info: *mut ebb_model_info,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Gives a new handle to an output of any kind, with no copy. It can be an input of a later run.
    pub result_value: unsafe extern "C" fn(
        result: ebb_result,
        name: *const c_char,
        value: *mut ebb_value,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Copies a tensor into the engine.
    pub create_tensor: unsafe extern "C" fn(
        engine: ebb_engine,
        tensor: *const ebb_tensor,
        value: *mut ebb_value,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Makes a sequence of tensors or of maps; the caller still releases the elements.
    /// `dtype` is the element type of an empty sequence, and is otherwise ignored.
    pub create_sequence: unsafe extern "C" fn(
        engine: ebb_engine,
        dtype: i32,
        elements: *const ebb_value,
        count: usize,
        value: *mut ebb_value,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Makes a map from two tensors of one dimension and equal length. Keys are int64 or string;
    /// values are int64, float32, float64 or string.
    pub create_map: unsafe extern "C" fn(
        engine: ebb_engine,
        keys: *const ebb_tensor,
        values: *const ebb_tensor,
        value: *mut ebb_value,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Says what kind of value this is.
    pub value_info: unsafe extern "C" fn(
        value: ebb_value,
        info: *mut ebb_value_info,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Views a tensor. The view is valid until the value is released or its engine shuts down.
    pub value_tensor:
        unsafe extern "C" fn(value: ebb_value, tensor: *mut ebb_tensor, error: *mut ebb_error) -> ebb_status,
    /// Gives a new value: a copy of a sequence's element, or of a map's keys (0) or values (1) as a tensor.
    pub value_element: unsafe extern "C" fn(
        value: ebb_value,
        index: u64,
        element: *mut ebb_value,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Releases a value. A run that uses it keeps it alive.
    pub release_value: unsafe extern "C" fn(value: ebb_value, error: *mut ebb_error) -> ebb_status,
    /// Makes a cancel token for this engine's loads and runs.
    pub create_token:
        unsafe extern "C" fn(engine: ebb_engine, token: *mut ebb_token, error: *mut ebb_error) -> ebb_status,
    /// Makes every call that uses the token, now or later, give `EBB_CANCELLED`. It does not wait for them.
    /// A callback or a signal handler may call it: it takes no lock that it could wait for, and allocates nothing.
    pub cancel: unsafe extern "C" fn(token: ebb_token, error: *mut ebb_error) -> ebb_status,
    /// Releases a token. Calls that use it go on.
    pub release_token: unsafe extern "C" fn(token: ebb_token, error: *mut ebb_error) -> ebb_status,
    /// Sets the engine's `peak_bytes` to its `live_bytes`.
    pub reset_engine_peak: unsafe extern "C" fn(engine: ebb_engine, error: *mut ebb_error) -> ebb_status,
    /// Sets the model's `peak_bytes` to its `live_bytes`.
    pub reset_model_peak: unsafe extern "C" fn(model: ebb_model, error: *mut ebb_error) -> ebb_status,
    /// Stops the profiler of a model loaded with `profile_prefix`, and gives the path of the file written.
    /// `capacity` is the size of `path`, and must be at least 4,096.
    pub end_profiling: unsafe extern "C" fn(
        model: ebb_model,
        path: *mut c_char,
        capacity: usize,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Says which runtime `start` would use for this `runtime_path`, which may be NULL. The order is that of
    /// the `EBB_FOUND_` numbers. In a folder, the `libonnxruntime.so*` with the highest version wins.
    pub find_runtime: unsafe extern "C" fn(
        runtime_path: *const c_char,
        location: *mut ebb_runtime_location,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Shows `visit` each entry of a cache folder, most recently used first, and removes those it asks to.
    /// Models that are loaded from a removed entry go on working. A missing folder has no entries.
    pub visit_cache: unsafe extern "C" fn(
        cache_dir: *const c_char,
        visit: ebb_cache_fn,
        user: *mut c_void,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// For Rust hosts: abi_stable's description of the types that never change.
    pub layout: unsafe extern "C" fn() -> *const c_void,
    /// From here on, ABI 1.1. Loads an `.onnx_adapter` file of LoRA weights, which may change afterwards.
    pub load_adapter_file: unsafe extern "C" fn(
        engine: ebb_engine,
        path: *const c_char,
        adapter: *mut ebb_adapter,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// The same, from memory that the caller may free on return.
    pub load_adapter_bytes: unsafe extern "C" fn(
        engine: ebb_engine,
        bytes: *const c_void,
        size: usize,
        adapter: *mut ebb_adapter,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Releases an adapter. A run or a binding that uses it keeps it alive.
    pub release_adapter: unsafe extern "C" fn(adapter: ebb_adapter, error: *mut ebb_error) -> ebb_status,
    /// Checks the arguments of a run once, and keeps them with their model, values, token and adapters. The
    /// elements of each tensor and buffer stay the caller's, and must be valid until `rebind` replaces them or the
    /// binding is released. Each run reads and writes them anew. Names, shapes and strings are copied.
    pub bind: unsafe extern "C" fn(
        model: ebb_model,
        inputs: *const ebb_input,
        count: usize,
        options: *const ebb_bind_options,
        binding: *mut ebb_binding,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Replaces the inputs and outputs that are named, as when a shape changes or a state starts again.
    pub rebind: unsafe extern "C" fn(
        binding: ebb_binding,
        inputs: *const ebb_input,
        input_count: usize,
        outputs: *const ebb_output,
        output_count: usize,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Runs a binding on the calling thread.
    pub run_bound: unsafe extern "C" fn(binding: ebb_binding, error: *mut ebb_error) -> ebb_status,
    /// Has one of the engine's threads run a binding that has `EBB_BIND_BACKGROUND`. Leave its memory alone until
    /// `poll` or `wait` says that the run has ended. Until then `submit`, `run_bound`, `rebind` and
    /// `binding_result` give `EBB_BUSY`. It takes no lock that it could wait for, allocates nothing and never
    /// sleeps, so an audio callback, any other callback and a signal handler may call it. If it overlaps a
    /// release or a shutdown, it may give `EBB_CANCELLED`.
    pub submit: unsafe extern "C" fn(binding: ebb_binding, error: *mut ebb_error) -> ebb_status,
    /// Gives `EBB_PENDING` until the run that was submitted last has ended, and from then on that run's outcome.
    /// Before the first it gives `EBB_OK`. It may be called wherever `submit` may.
    pub poll: unsafe extern "C" fn(binding: ebb_binding, error: *mut ebb_error) -> ebb_status,
    /// Like `poll`, but it waits for the run to end.
    pub wait: unsafe extern "C" fn(binding: ebb_binding, error: *mut ebb_error) -> ebb_status,
    /// Gives a descriptor for `poll(2)` or `epoll` that becomes readable when a submitted run ends, until the next
    /// `poll` or `wait`. Now and then it is readable once more. The binding owns it, and closes it when released.
    pub binding_descriptor:
        unsafe extern "C" fn(binding: ebb_binding, fd: *mut c_int, error: *mut ebb_error) -> ebb_status,
    /// Gives a new result, with no copy: the outputs that have no buffer, of the last run that succeeded.
    pub binding_result: unsafe extern "C" fn(
        binding: ebb_binding,
        result: *mut ebb_result,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Cancels and awaits a submitted run, and releases the binding. Another thread's `run_bound` is cancelled, and
    /// has the memory until it returns.
    pub release_binding: unsafe extern "C" fn(binding: ebb_binding, error: *mut ebb_error) -> ebb_status,
    /// Gives `size` zeroed bytes that start a page. An input or a buffer that lies in them is used in place, by an
    /// isolated engine too. They are the caller's memory, so no limit or figure counts them. An isolated engine
    /// shares them with its helper, and with the child of a fork.
    pub create_region: unsafe extern "C" fn(
        engine: ebb_engine,
        size: u64,
        region: *mut ebb_region,
        data: *mut *mut c_void,
        error: *mut ebb_error,
    ) -> ebb_status,
    /// Unmaps a region, as `shutdown` does. No run or binding may be using its memory.
    pub release_region: unsafe extern "C" fn(region: ebb_region, error: *mut ebb_error) -> ebb_status,

    /// `start` and `load_file` in one call, which gives both handles or neither. With `snapshot` in the model's options,
    /// both are mapped from a file, in a few milliseconds. There is no engine yet to make a `token` with, so that is 0.
    pub start_model: unsafe extern "C" fn(
        engine_options: *const ebb_engine_options,
        path: *const c_char,
        model_options: *const ebb_model_options,
        engine: *mut ebb_engine,
        model: *mut ebb_model,
        error: *mut ebb_error,
    ) -> ebb_status,
}

unsafe extern "C" {
    /// The plugin's only exported symbol. NULL for an ABI version that it does not speak.
    pub fn ebb_get_api(abi_version: u32) -> *const ebb_api;
}
