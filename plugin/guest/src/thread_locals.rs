//! Stands in for libc's thread-locals and pthread keys, for the library's own code and for mimalloc.
//!
//! Their values live in the context. No destructor is kept, since a context never exits, and its memory goes
//! with the allocator's.

use crate::context::{KEYS, with_current_context};
use ebb_sys::errno::Errno;
use ebb_sys::{arch, own_image};
use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The address of the byte at `offset` in the library's thread-locals.
extern "C" fn address(offset: usize) -> *mut u8 {
    with_current_context(|context| match context {
        Some(context) => context.thread_locals.wrapping_add(offset),
        None => own_image::system_thread_local(offset),
    })
}

ebb_sys::tls_descriptor!(descriptor_function, address);

/// Where thread-locals use TLS descriptors, wrapping `__tls_get_addr` does not catch them, so the descriptors
/// are rewritten. False if they could not be.
///
/// # Safety
/// No thread is using a thread-local of the library.
pub(crate) unsafe fn redirect_descriptors() -> bool {
    if !arch::OWN_TLS_USES_DESCRIPTORS {
        return true;
    }
    arch::prepare_tls_descriptors();
    // SAFETY: the function is made for descriptors, and the caller vouches that none is in use.
    unsafe { own_image::rebind_tls_descriptors(descriptor_function) }.is_ok()
}

/// `__tls_get_addr`
pub extern "C" fn tls_get_addr(&[_module, offset]: &[usize; 2]) -> *mut u8 {
    address(offset)
}

/// `pthread_key_create`
pub extern "C" fn key_create(key: &mut c_uint, _destructor: *const c_void) -> c_int {
    /// Rust's standard library takes key 0 to mean none.
    static NEXT: AtomicU32 = AtomicU32::new(1);
    *key = NEXT.fetch_add(1, Relaxed);
    if (*key as usize) < KEYS { 0 } else { Errno::AGAIN.raw_os_error() }
}

/// `pthread_getspecific`
pub extern "C" fn get_specific(key: c_uint) -> *mut c_void {
    with_current_context(|context| context?.keys.get(key as usize).map(Cell::get)).unwrap_or(ptr::null_mut())
}

/// `pthread_setspecific`
///
/// # Safety
/// The caller made the key, since whoever did trusts its value.
pub unsafe extern "C" fn set_specific(key: c_uint, value: *mut c_void) -> c_int {
    with_current_context(|context| {
        let Some(slot) = context.and_then(|context| context.keys.get(key as usize)) else {
            return Errno::INVAL.raw_os_error();
        };
        slot.set(value);
        0
    })
}

/// `pthread_key_delete` and `__cxa_thread_atexit_impl`
pub extern "C" fn ignore() -> c_int {
    0
}
