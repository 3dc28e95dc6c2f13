//! The Ebb plugin: the table of the C ABI, argument checks and handles. All policy is in `ebb-engine`, and
//! `docs/architecture.md` describes the crates below that.
//!
//! Every entry point is `unsafe` on the same terms, those of `ebb.h`: each pointer is null or valid for what it is
//! declared as, for the length of the call. Each `SAFETY` comment says which part of that it uses.

// `ebb_engine` is also the name of a handle in the ABI.
extern crate ebb_engine as engine;

mod arguments;
mod bindings;
mod cache;
mod directory;
mod engines;
mod entry;
mod handle_table;
mod handles;
mod info;
mod loads;
mod logger;
mod models;
mod run_arguments;
mod tokens;
mod values;

use ebb_ffi::{EBB_ABI_MINOR, EBB_ABI_VERSION, ebb_api};
use std::ffi::c_void;
use std::ptr;

#[cfg(not(panic = "unwind"))]
compile_error!("Ebb never aborts its host, so it must be built with panic = \"unwind\"");

// SAFETY: all that the plugin keeps between calls is reached only by later calls. The host's views into it
// belong to an engine, which keeps the plugin from being unloaded.
#[cfg(not(test))]
ebb_guest::install!(unsafe);
// SAFETY: the plugin has no constructor of its own, and each entry point is a call from its first step to its last.
#[cfg(not(test))]
ebb_guest::restartable!(unsafe);

static API: ebb_api = ebb_api {
    struct_size: size_of::<ebb_api>() as u32,
    abi_minor: EBB_ABI_MINOR,
    start: engines::start,
    shutdown: engines::shutdown,
    load_file: loads::load_file,
    load_fd: loads::load_fd,
    release_model: models::release_model,
    run: models::run,
    result_tensor: values::result_tensor,
    release_result: values::release_result,
    engine_memory: engines::engine_memory,
    model_memory: models::model_memory,
    trim: engines::trim,
    load_bytes: loads::load_bytes,
    engine_info: engines::engine_info,
    model_info: models::model_info,
    result_value: values::result_value,
    create_tensor: values::create_tensor,
    create_sequence: values::create_sequence,
    create_map: values::create_map,
    value_info: values::value_info,
    value_tensor: values::value_tensor,
    value_element: values::value_element,
    release_value: values::release_value,
    create_token: tokens::create_token,
    cancel: tokens::cancel,
    release_token: tokens::release_token,
    reset_engine_peak: engines::reset_engine_peak,
    reset_model_peak: models::reset_model_peak,
    end_profiling: models::end_profiling,
    find_runtime: engines::find_runtime,
    visit_cache: cache::visit_cache,
    layout,
    load_adapter_file: loads::load_adapter_file,
    load_adapter_bytes: loads::load_adapter_bytes,
    release_adapter: loads::release_adapter,
    bind: bindings::bind,
    rebind: bindings::rebind,
    run_bound: bindings::run_bound,
    submit: bindings::submit,
    poll: bindings::poll,
    wait: bindings::wait,
    binding_descriptor: bindings::binding_descriptor,
    binding_result: bindings::binding_result,
    release_binding: bindings::release_binding,
};

#[unsafe(no_mangle)]
extern "C" fn ebb_get_api(abi_version: u32) -> *const ebb_api {
    if abi_version == EBB_ABI_VERSION { &API } else { ptr::null() }
}

extern "C" fn layout() -> *const c_void {
    ptr::from_ref(ebb_ffi::layout::ABI_1).cast()
}
