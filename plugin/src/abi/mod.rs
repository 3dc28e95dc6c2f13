//! The C ABI: the table, argument checks, handles and the panic guard.
//!
//! Every entry is `unsafe` on the same terms, those of `ebb.h`: each pointer is null or valid for what it is
//! declared as, for the length of the call.

mod arguments;
mod engines;
mod handles;
mod info;
mod models;
mod values;

use crate::capsule::context;
use crate::capsule::process::Refusal;
use crate::error::Result;
use ebb_ffi::*;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

static API: ebb_api = ebb_api {
    struct_size: size_of::<ebb_api>() as u32,
    abi_minor: EBB_ABI_MINOR,
    start: engines::start,
    shutdown: engines::shutdown,
    load_file: models::load_file,
    load_fd: models::load_fd,
    release_model: models::release_model,
    run: models::run,
    result_tensor: values::result_tensor,
    release_result: values::release_result,
    engine_memory: engines::engine_memory,
    model_memory: models::model_memory,
    trim: engines::trim,
    load_bytes: models::load_bytes,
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
    create_token: engines::create_token,
    cancel: engines::cancel,
    release_token: engines::release_token,
    reset_engine_peak: engines::reset_engine_peak,
    reset_model_peak: models::reset_model_peak,
    end_profiling: models::end_profiling,
    find_runtime: engines::find_runtime,
    visit_cache: models::visit_cache,
    layout,
};

#[unsafe(no_mangle)]
extern "C" fn ebb_get_api(abi_version: u32) -> *const ebb_api {
    if abi_version == EBB_ABI_VERSION { &API } else { std::ptr::null() }
}

extern "C" fn layout() -> *const c_void {
    std::ptr::from_ref(layout::ABI_1).cast()
}

/// Fills in `error`, if there is one, without allocating.
unsafe fn answer(error: *mut ebb_error, status: ebb_status, message: &str) -> ebb_status {
    // SAFETY: the terms of the ABI. The text and its terminator fit.
    unsafe {
        if !error.is_null() {
            let len = message.floor_char_boundary(size_of_val(&(*error).message) - 1);
            let text = (&raw mut (*error).message).cast::<u8>();
            text.copy_from_nonoverlapping(message.as_ptr(), len);
            text.add(len).write(0);
            (&raw mut (*error).status).write_unaligned(status);
        }
    }
    status
}

/// The one way into the plugin.
#[inline]
unsafe fn guard_with(
    in_callback: bool,
    error: *mut ebb_error,
    work: impl FnOnce() -> Result<()>,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    let answer = |status, message: &str| unsafe { answer(error, status, message) };
    let guarded = || match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => answer(EBB_OK, ""),
        Ok(Err(error)) => answer(error.status, &error.message),
        Err(panic) => {
            let text =
                panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
            answer(EBB_INTERNAL, &format!("a bug in Ebb: {}", text.unwrap_or("a panic")))
        }
    };
    context::call(in_callback, guarded).unwrap_or_else(|refusal| match refusal {
        Refusal::Forked => answer(
            EBB_FORKED,
            "this process was forked while Ebb was in use; fork before start, or exec first",
        ),
        Refusal::Exiting => {
            answer(EBB_INVALID_HANDLE, "the process is exiting, and the plugin has already been torn down")
        }
        Refusal::InCallback => answer(EBB_BUSY, "a callback may call nothing of Ebb's but cancel"),
        Refusal::TooManyThreads => answer(EBB_BUSY, "too many threads are inside Ebb at once"),
        Refusal::OutOfMemory => {
            answer(EBB_OUT_OF_MEMORY, "the system refused the memory that the plugin itself needs")
        }
    })
}

#[inline]
unsafe fn guard(error: *mut ebb_error, work: impl FnOnce() -> Result<()>) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { guard_with(false, error, work) }
}

/// `guard` for an entry that gives a handle, which is zero after any failure.
#[inline]
unsafe fn guard_handle<H>(
    out: *mut H,
    name: &str,
    error: *mut ebb_error,
    work: impl FnOnce() -> Result<u64>,
) -> ebb_status {
    const { assert!(size_of::<H>() == size_of::<u64>()) };
    let out = out.cast::<u64>();
    // SAFETY: the terms of the ABI; every handle is one `u64`.
    unsafe {
        if !out.is_null() {
            out.write_unaligned(0);
        }
        guard(error, || {
            arguments::non_null(out, name)?;
            work().map(|id| out.write_unaligned(id))
        })
    }
}
