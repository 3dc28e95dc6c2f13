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
mod model_options;
mod models;
mod regions;
mod routes;
mod run_arguments;
mod start_model;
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

/// Where the process of an isolated engine starts. `build.rs` makes it the library's entry point.
#[unsafe(naked)]
extern "C" fn helper_start() -> ! {
    ebb_sys::start_program!(ebb_isolate::helper_main)
}
ebb_sys::hidden_symbols! { "ebb_helper_start" => helper_start, }

static API: ebb_api = ebb_api {
    struct_size: size_of::<ebb_api>() as u32,
    abi_minor: EBB_ABI_MINOR,
    start: engines::start,
    shutdown: engines::shutdown,
    load_file: routes::load_file,
    load_fd: routes::load_fd,
    release_model: routes::release_model,
    run: routes::run,
    result_tensor: routes::result_tensor,
    release_result: routes::release_result,
    engine_memory: routes::engine_memory,
    model_memory: routes::model_memory,
    trim: routes::trim,
    load_bytes: routes::load_bytes,
    engine_info: routes::engine_info,
    model_info: routes::model_info,
    result_value: routes::result_value,
    create_tensor: routes::create_tensor,
    create_sequence: routes::create_sequence,
    create_map: routes::create_map,
    value_info: routes::value_info,
    value_tensor: routes::value_tensor,
    value_element: routes::value_element,
    release_value: routes::release_value,
    create_token: tokens::create_token,
    cancel: tokens::cancel,
    release_token: tokens::release_token,
    reset_engine_peak: routes::reset_engine_peak,
    reset_model_peak: routes::reset_model_peak,
    end_profiling: routes::end_profiling,
    find_runtime: engines::find_runtime,
    visit_cache: cache::visit_cache,
    layout,
    load_adapter_file: routes::load_adapter_file,
    load_adapter_bytes: routes::load_adapter_bytes,
    release_adapter: routes::release_adapter,
    bind: routes::bind,
    rebind: routes::rebind,
    run_bound: routes::run_bound,
    submit: bindings::submit,
    poll: bindings::poll,
    wait: routes::wait,
    binding_descriptor: routes::binding_descriptor,
    binding_result: routes::binding_result,
    release_binding: routes::release_binding,
    create_region: routes::create_region,
    release_region: routes::release_region,
    start_model: start_model::start_model,
};

#[unsafe(no_mangle)]
extern "C" fn ebb_get_api(abi_version: u32) -> *const ebb_api {
    if abi_version == EBB_ABI_VERSION { &API } else { ptr::null() }
}

extern "C" fn layout() -> *const c_void {
    ptr::from_ref(ebb_ffi::layout::ABI_1).cast()
}
