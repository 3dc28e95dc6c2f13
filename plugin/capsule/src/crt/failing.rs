//! Stand-ins that only fail, for what a guest must not do. A library that has them on a path that it does not
//! take, or that copes with the failure, can still be linked.

use super::table::replacements;
use ebb_sys::errno::{self, Errno};
use std::ffi::{c_int, c_void};
use std::ptr;

replacements! {
    "socket" | "chdir" | "sigaction" | "setenv" => minus_one,
    "popen" => null,
    "getaddrinfo" => no_address,
}

extern "C" fn minus_one() -> c_int {
    errno::set(Errno::PERM);
    -1
}

extern "C" fn null() -> *const c_void {
    errno::set(Errno::PERM);
    ptr::null()
}

extern "C" fn no_address() -> c_int {
    libc::EAI_FAIL
}
