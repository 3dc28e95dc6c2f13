//! Whether a library's destructor is running for `dlclose` or for `exit`.
//!
//! libc does not say. The order of exit handlers would tell, except for a library that is first used before `main`,
//! so the answer is read from the stack.

use std::ffi::{CStr, c_int, c_void};
use std::{mem, ptr};

type Visitor = unsafe extern "C" fn(frame: *mut c_void, is_dlclose: *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visitor: Visitor, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// Whether the calling destructor was run by `dlclose`, also from an exit handler, so that its library is about to be
/// unmapped. Otherwise the library stays, and other threads may go on calling it.
pub fn is_dlclose() -> bool {
    let mut is_dlclose = false;
    // SAFETY: `visit` is given the flag that it expects, and keeps nothing.
    unsafe { _Unwind_Backtrace(visit, (&raw mut is_dlclose).cast()) };
    is_dlclose
}

/// Stops at the innermost frame that is of `dlclose` or of `exit`.
unsafe extern "C" fn visit(frame: *mut c_void, is_dlclose: *mut c_void) -> c_int {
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
        b"dlclose" => {
            // SAFETY: it is the flag of `is_dlclose`, which is waiting for this.
            unsafe { is_dlclose.cast::<bool>().write(true) };
            STOP
        }
        b"exit" => STOP,
        _ => GO_ON,
    }
}
