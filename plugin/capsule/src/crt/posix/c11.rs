//! C11's threads, in terms of the capsule's pthreads.

use super::{thread_locals, threads};
use crate::locals::DestructorFn;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

/// `thrd_success` for 0, and `thrd_error` for any code.
fn outcome(code: c_int) -> c_int {
    if code == 0 { 0 } else { 2 }
}

pub unsafe extern "C" fn thrd_create(
    id: *mut libc::pthread_t,
    function: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the function gives an `int`, in the register of a pointer, and `thrd_join` reads only that part.
    outcome(unsafe { threads::pthread_create(id, ptr::null(), function, argument) })
}

pub extern "C" fn thrd_join(id: libc::pthread_t, out: Option<&mut c_int>) -> c_int {
    let mut result = ptr::null_mut();
    let code = threads::pthread_join(id, Some(&mut result));
    if let Some(out) = out {
        *out = result.addr() as c_int;
    }
    outcome(code)
}

pub unsafe extern "C" fn tss_create(out: &mut c_uint, destructor: Option<DestructorFn>) -> c_int {
    // SAFETY: the arguments have the contract of `pthread_key_create`'s.
    outcome(unsafe { thread_locals::pthread_key_create(out, destructor) })
}

pub unsafe extern "C" fn tss_set(key: c_uint, value: *mut c_void) -> c_int {
    // SAFETY: the arguments have the contract of `pthread_setspecific`'s.
    outcome(unsafe { thread_locals::pthread_setspecific(key, value) })
}
