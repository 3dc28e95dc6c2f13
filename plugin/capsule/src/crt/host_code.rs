//! Calling the host's code from the library's, so that an exception still reaches the library's `catch`.
//!
//! The host throws with its own unwinder, which cannot see private frames. So the exception is caught at the border,
//! and the same object is raised again with the capsule's unwinder. Two copies of one C++ library agree on its
//! layout. Those of libstdc++ compare types by name. Those of libc++ do so by address, and match only `catch (...)`.

use super::c_library;
use super::posix::endings;
use super::posix::objects::with_module_at;
use crate::scope::with_current_scope;
use ebb_guest::{PerContext, with_current_context};
use ebb_sys::linker::Library;
use std::cell::Cell;
use std::ffi::{CStr, c_uint, c_void};
use std::mem;
use std::ptr::{self, NonNull};

/// The start of `_Unwind_Exception`.
#[repr(C)]
struct Header {
    /// Four letters for the vendor of its C++ library, three for the language, and a variant.
    class: u64,
    /// The function of that library that destroys it.
    clean_up: usize,
}

/// `__cxa_eh_globals`: what a C++ library keeps for each thread.
#[repr(C)]
struct ThreadState {
    caught: *mut c_void,
    /// What `std::uncaught_exceptions` gives. A throw adds one, and a catch takes it off.
    uncaught: c_uint,
}

const GET_THREAD_STATE: &CStr = c"__cxa_get_globals";

unsafe extern "C" {
    fn ebb_crt_catch(function: usize, arguments: &[usize; 4], returned: &mut usize) -> *mut Header;
}

/// Where `catch.c` keeps the address of the thread's innermost catcher. Null if the thread has no context.
extern "C" fn innermost_catcher() -> *mut usize {
    static INNERMOST: PerContext<Cell<usize>> = PerContext::new();
    with_current_context(|context| {
        context.map_or(ptr::null_mut(), |context| INNERMOST.get_or_default(context).as_ptr())
    })
}

ebb_sys::hidden_symbols! {
    "ebb_crt_innermost_catcher" => innermost_catcher,
}

/// An exception that has left the host's code, and that nothing has handled yet.
#[must_use]
pub struct HostException(NonNull<Header>);

/// Calls `function`, and gives what it returned or threw. Arguments that it does not have are ignored. On a thread that
/// is in no call there is no library to throw to, and an exception ends the process.
///
/// # Safety
/// `function` is the address of a C function that is sound to call with these integers or pointers.
pub unsafe fn call_host(function: usize, arguments: [usize; 4]) -> Result<usize, HostException> {
    let mut returned = 0;
    // SAFETY: the caller vouches for the call, and no exception gets past it.
    let thrown = unsafe { ebb_crt_catch(function, &arguments, &mut returned) };
    NonNull::new(thrown).map_or(Ok(returned), |thrown| Err(HostException(thrown)))
}

impl HostException {
    /// Handles it by doing nothing, as `catch (...) {}` does.
    pub fn discard(self) {
        type CleanUp = Option<unsafe extern "C" fn(reason: c_uint, *mut Header)>;
        const CAUGHT_BY_ANOTHER_LANGUAGE: c_uint = 1;
        // SAFETY: the exception is live and is this thread's, and its own function, if it has one, destroys it.
        unsafe {
            take_off_throwers_count(self.0.as_ref());
            if let Some(clean_up) = mem::transmute::<usize, CleanUp>(self.0.as_ref().clean_up) {
                clean_up(CAUGHT_BY_ANOTHER_LANGUAGE, self.0.as_ptr());
            }
        }
    }

    /// Throws it on to the library's code. If nothing there catches it, the process ends, as C++ has it.
    ///
    /// # Safety
    /// The thread is in a capsule, whose code has called this one's. No Rust function between them has anything to
    /// drop, since the capsule's unwinder cannot run Rust's clean-up.
    pub unsafe fn throw_to_library(self) -> ! {
        type Raise = unsafe extern "C-unwind" fn(*mut Header);
        // SAFETY: the exception is live, and is this thread's.
        if let Some(raise) = NonNull::new(unsafe { hand_over(self.0.as_ref()) }.cast_mut()) {
            // SAFETY: that is the signature of `_Unwind_RaiseException`, and the caller vouches for the frames.
            unsafe { mem::transmute::<NonNull<c_void>, Raise>(raise)(self.0.as_ptr()) };
        }
        endings::abort()
    }
}

/// Moves the count of the exception from the thrower's C++ library to the capsule's. Gives the capsule's function to
/// raise it, or null. Its caller must have nothing to drop, so this is a function of its own that cannot unwind.
///
/// # Safety
/// The calling thread has thrown the exception, and no C++ code has caught it.
#[inline(never)]
unsafe extern "C" fn hand_over(exception: &Header) -> *const c_void {
    // SAFETY: the caller's promise is passed on.
    unsafe { take_off_throwers_count(exception) };
    // libstdc++ counts only its own kind.
    if exception.class.to_be_bytes().starts_with(b"GNUCC++")
        && let Some(get_state) = private_export(GET_THREAD_STATE)
    {
        // SAFETY: that is the function.
        unsafe { add_uncaught(get_state.expose_provenance(), 1) };
    }
    private_export(c"_Unwind_RaiseException").or_else(c_library::spare_unwinder).unwrap_or_default()
}

/// A C++ library that is linked statically cannot be reached, and stays one too high, as it does without a capsule.
///
/// # Safety
/// As for [`hand_over`].
unsafe fn take_off_throwers_count(exception: &Header) {
    let of_private = with_module_at(exception.clean_up, |module| module.export(GET_THREAD_STATE));
    let get_state = match of_private {
        Some(export) => export.map(|function| function.expose_provenance()),
        // The reference can go at once, since the thrower's library is in use.
        None => Library::holding(exception.clean_up).and_then(|thrower| thrower.find(GET_THREAD_STATE)),
    };
    if let Some(get_state) = get_state.filter(|_| exception.class.to_be_bytes()[4..].starts_with(b"C++")) {
        // SAFETY: that is the function.
        unsafe { add_uncaught(get_state, -1) };
    }
}

fn private_export(name: &CStr) -> Option<*const c_void> {
    with_current_scope(|scope| scope?.state.images.modules().find_map(|module| module.export(name)))
}

/// # Safety
/// `get_state` is the address of a `__cxa_get_globals`.
unsafe fn add_uncaught(get_state: usize, change: i32) {
    // SAFETY: it gives this thread's own state.
    let state = unsafe { &mut *mem::transmute::<usize, extern "C" fn() -> *mut ThreadState>(get_state)() };
    state.uncaught = state.uncaught.saturating_add_signed(change);
}
