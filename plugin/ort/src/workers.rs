//! The workers of a runtime that the system linker has loaded. Its `pthread_create` is libc's, so it is given these
//! functions in place of that, and its workers are the capsule's like those of a private one.

use ort_sys::{OrtCustomThreadHandle, OrtThreadWorkerFn};
use std::ffi::c_void;
use std::ptr;

pub unsafe extern "C" fn start(
    _: *mut c_void,
    work: OrtThreadWorkerFn,
    argument: *mut c_void,
) -> OrtCustomThreadHandle {
    // SAFETY: the runtime asks for this call on a new thread.
    ptr::without_provenance(unsafe { ebb_capsule::start_thread(work, argument) }.unwrap_or(0))
}

pub extern "C" fn join(thread: OrtCustomThreadHandle) {
    ebb_capsule::join_thread(thread.addr());
}
