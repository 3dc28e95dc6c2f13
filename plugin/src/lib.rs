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
    load_file: loads::load_file::<engine::Engine>,
    load_fd: loads::load_fd::<engine::Engine>,
    release_model: models::release_model::<engine::Engine>,
    run: models::run::<engine::Engine>,
    result_tensor: values::result_tensor::<engine::Engine>,
    release_result: values::release_result::<engine::Engine>,
    engine_memory: engines::engine_memory::<engine::Engine>,
    model_memory: models::model_memory::<engine::Engine>,
    trim: engines::trim::<engine::Engine>,
    load_bytes: loads::load_bytes::<engine::Engine>,
    engine_info: engines::engine_info::<engine::Engine>,
    model_info: models::model_info::<engine::Engine>,
    result_value: values::result_value::<engine::Engine>,
    create_tensor: values::create_tensor::<engine::Engine>,
    create_sequence: values::create_sequence::<engine::Engine>,
    create_map: values::create_map::<engine::Engine>,
    value_info: values::value_info::<engine::Engine>,
    value_tensor: values::value_tensor::<engine::Engine>,
    value_element: values::value_element::<engine::Engine>,
    release_value: values::release_value::<engine::Engine>,
    create_token: tokens::create_token,
    cancel: tokens::cancel,
    release_token: tokens::release_token,
    reset_engine_peak: engines::reset_engine_peak::<engine::Engine>,
    reset_model_peak: models::reset_model_peak::<engine::Engine>,
    end_profiling: models::end_profiling::<engine::Engine>,
    find_runtime: engines::find_runtime,
    visit_cache: cache::visit_cache,
    layout,
    load_adapter_file: loads::load_adapter_file::<engine::Engine>,
    load_adapter_bytes: loads::load_adapter_bytes::<engine::Engine>,
    release_adapter: loads::release_adapter::<engine::Engine>,
    bind: bindings::bind::<engine::Engine>,
    rebind: bindings::rebind::<engine::Engine>,
    run_bound: bindings::run_bound::<engine::Engine>,
    submit: bindings::submit,
    poll: bindings::poll,
    wait: bindings::wait::<engine::Engine>,
    binding_descriptor: bindings::binding_descriptor::<engine::Engine>,
    binding_result: bindings::binding_result::<engine::Engine>,
    release_binding: bindings::release_binding::<engine::Engine>,
};

#[unsafe(no_mangle)]
extern "C" fn ebb_get_api(abi_version: u32) -> *const ebb_api {
    if abi_version == EBB_ABI_VERSION { &API } else { ptr::null() }
}

extern "C" fn layout() -> *const c_void {
    ptr::from_ref(ebb_ffi::layout::ABI_1).cast()
}
