//! The common case of `malloc` and `free`: a small block of the account that the thread is visiting.

use super::{Account, LARGE, count_in_batch};
use crate::capsule::context::{self, Context};
use mimalloc::sys::{mi_heap_get_theap, mi_heap_t, mi_theap_t};
use std::ffi::c_void;
use std::ptr::NonNull;

#[repr(C)]
struct Block(*mut c_void, usize);

// These are in mimalloc.c.
unsafe extern "C" {
    fn ebb_allocator_take(theap: *mut mi_theap_t, size: usize) -> Block;
    fn ebb_allocator_give(context: *const c_void, heap: *mut mi_heap_t, address: *mut c_void) -> usize;
}

/// The visited account's heap, and the context's own part of it. It is dropped whenever the visit changes.
#[derive(Clone, Copy)]
pub struct Shortcut {
    heap: NonNull<mi_heap_t>,
    theap: *mut mi_theap_t,
}

impl Shortcut {
    pub(super) fn open(context: &Context, visited: &Account) {
        if context.shortcut.get().is_none() {
            let heap = visited.heap.as_ptr();
            // SAFETY: the heap is alive. After a failure the answer is a stand-in that allocates nothing.
            let theap = unsafe { mi_heap_get_theap(heap) };
            context.shortcut.set(NonNull::new(heap).map(|heap| Self { heap, theap }));
        }
    }

    #[inline(always)]
    pub fn allocate(size: usize) -> Option<*mut c_void> {
        let context = context::current().filter(|_| size < LARGE)?;
        // SAFETY: the theap is this context's, in a heap that the visit keeps alive. A size of at least 16
        // gives the alignment that `malloc` promises.
        let Block(address, size) = unsafe { ebb_allocator_take(context.shortcut.get()?.theap, size.max(16)) };
        count_in_batch(context, size as isize);
        (size != 0).then_some(address)
    }

    /// Says whether it could.
    ///
    /// # Safety
    /// `block` is null or a live block of some allocator, and is not used again.
    #[inline(always)]
    pub unsafe fn free(block: *mut c_void) -> bool {
        let Some(context) = context::current() else { return false };
        let Some(Self { heap, .. }) = context.shortcut.get() else { return false };
        // SAFETY: the caller's promise; any address may be asked about.
        let size = unsafe { ebb_allocator_give(std::ptr::from_ref(context).cast(), heap.as_ptr(), block) };
        count_in_batch(context, -(size as isize));
        size != 0
    }
}
