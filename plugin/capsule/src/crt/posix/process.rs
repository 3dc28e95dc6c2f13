//! What belongs to the whole process: its exit handlers and its environment.

use crate::locals::{Destructor, DestructorFn};
use crate::scope::with_current_scope;
use crate::state::{ExitHandler, State, find_in_any};
use ebb_guest::lock;
use std::ffi::{CStr, c_char, c_int, c_void};

/// The handler runs when the capsule goes. libc would keep a pointer to it past that.
pub unsafe extern "C" fn cxa_atexit(
    function: DestructorFn,
    object: *mut c_void,
    module: *const c_void,
) -> c_int {
    with_current_scope(|scope| {
        if let Some(scope) = scope {
            lock(&scope.state.exit_handlers)
                .push(ExitHandler { module: module.addr(), call: Destructor { function, object } });
        }
    });
    0
}

/// A module calls this from its last destructor, for the handlers that it registered.
pub unsafe extern "C" fn cxa_finalize(module: *const c_void) {
    with_current_scope(|scope| {
        if let Some(scope) = scope {
            // SAFETY: the thread is in the capsule, and the module has come to its end.
            unsafe { scope.state.run_exit_handlers(Some(module.addr())) };
        }
    });
}

/// Succeeds and does nothing. Fork handlers are dropped, since a child cannot use an open capsule.
pub extern "C" fn ignore() -> c_int {
    0
}

/// The value that the profile gives the variable `name`. A thread that is in no capsule could be running the
/// code of any, so it sees the variables of all.
///
/// # Safety
/// `name` is a C string.
pub unsafe fn variable_of_profile(name: *const c_char) -> Option<*const c_char> {
    // SAFETY: it is a C string, and is not kept.
    let name = unsafe { CStr::from_ptr(name) };
    let value_in = |state: &State| {
        state.profile.environment.iter().find(|(own, _)| *own == name).map(|(_, value)| value.as_ptr())
    };
    with_current_scope(|scope| scope.map_or_else(|| find_in_any(value_in), |scope| value_in(scope.state)))
}

pub unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the library passes a C string.
    unsafe { variable_of_profile(name).unwrap_or_else(|| libc::getenv(name)) }
}
