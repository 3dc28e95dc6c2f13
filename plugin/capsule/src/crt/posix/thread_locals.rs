//! Thread-local variables and pthread keys.

use crate::loader::{Module, TlsIndex};
use crate::locals::{Destructor, DestructorFn};
use crate::scope::with_current_scope;
use crate::state::State;
use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;

pub unsafe extern "C" fn tls_get_addr(index: &TlsIndex) -> *mut u8 {
    // SAFETY: relocation wrote the address of a module, which lasts as long as the library can run.
    let module = unsafe { &*ptr::with_exposed_provenance::<Module>(index.module) };
    // SAFETY: a module's owner is its capsule's state, which holds it.
    let owner = unsafe { &*ptr::with_exposed_provenance::<State>(module.id.owner) };
    let block = with_current_scope(|scope| match scope {
        Some(scope) if scope.is_of(owner) => scope.locals.block(module),
        _ => owner.locals.block_of_foreign_thread(module),
    });
    block.wrapping_add(index.offset)
}

ebb_sys::tls_descriptor!(pub descriptor_function, tls_get_addr);

pub unsafe extern "C" fn cxa_thread_atexit(
    function: DestructorFn,
    object: *mut c_void,
    _module: *const c_void,
) -> c_int {
    with_current_scope(|scope| {
        if let Some(scope) = scope {
            scope.locals.at_thread_exit(Destructor { function, object });
        }
    });
    0
}

pub unsafe extern "C" fn pthread_key_create(out: &mut c_uint, destructor: Option<DestructorFn>) -> c_int {
    let Some(key) = with_current_scope(|scope| scope?.state.locals.create_key(destructor)) else {
        return libc::EAGAIN;
    };
    *out = key as c_uint;
    0
}

pub extern "C" fn pthread_key_delete(key: c_uint) -> c_int {
    let is_deleted =
        with_current_scope(|scope| scope.is_some_and(|scope| scope.state.locals.delete_key(key as usize)));
    if is_deleted { 0 } else { libc::EINVAL }
}

pub extern "C" fn pthread_getspecific(key: c_uint) -> *mut c_void {
    with_current_scope(|scope| scope?.locals.key_value(key as usize).map(Cell::get))
        .unwrap_or(ptr::null_mut())
}

pub unsafe extern "C" fn pthread_setspecific(key: c_uint, value: *mut c_void) -> c_int {
    with_current_scope(|scope| {
        let Some(slot) = scope.and_then(|scope| scope.locals.key_value(key as usize)) else {
            return libc::EINVAL;
        };
        slot.set(value);
        0
    })
}
