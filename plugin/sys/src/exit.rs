//! Why a library's destructor is running.
//!
//! libc does not say. The order of exit handlers would tell, except for a library that is first used before `main`,
//! so the answer is read from the stack.

use std::ffi::{CStr, c_int, c_void};
use std::{mem, ptr};

type Visitor = unsafe extern "C" fn(frame: *mut c_void, is_exit: *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visitor: Visitor, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// Whether the calling destructor was run by `exit`, after which the library stays mapped and other threads may go
/// on calling it. False for `dlclose`, also when that is called by an exit handler.
pub fn runs_this_destructor() -> bool {
    let mut is_exit = false;
    // SAFETY: `visit` is given the flag that it expects, and keeps nothing.
    unsafe { _Unwind_Backtrace(visit, (&raw mut is_exit).cast()) };
    is_exit
}

/// Stops at the innermost frame that is of either function.
unsafe extern "C" fn visit(frame: *mut c_void, is_exit: *mut c_void) -> c_int {
    const GO_ON: c_int = 0;
    const STOP: c_int = 5;
    // A call that never returns is the last instruction, so its return address is just outside its function.
    // SAFETY: the unwinder passes a live frame.
    let call = unsafe { _Unwind_GetIP(frame) }.wrapping_sub(1);
    // SAFETY: the struct is pointers, for which null is valid.
    let mut place: libc::Dl_info = unsafe { mem::zeroed() };
    // SAFETY: `dladdr` takes any address, and fills in `place`.
    if unsafe { libc::dladdr(ptr::with_exposed_provenance(call), &mut place) } == 0
        || place.dli_sname.is_null()
    {
        return GO_ON;
    }
    // SAFETY: the name is a C string of a library that has a frame on this stack, and so is loaded.
    match unsafe { CStr::from_ptr(place.dli_sname) }.to_bytes() {
        b"exit" => {
            // SAFETY: it is the flag of `runs_this_destructor`, which is waiting for this.
            unsafe { is_exit.cast::<bool>().write(true) };
            STOP
        }
        b"dlclose" => STOP,
        _ => GO_ON,
    }
}
