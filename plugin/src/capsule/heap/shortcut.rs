//! The part of a context that the allocator's C side reads, to serve the common `malloc` and `free` by itself.

use super::Account;
use mimalloc::sys::{mi_heap_get_theap, mi_heap_t, mi_theap_t};
use std::cell::Cell;
use std::ffi::c_void;
use std::ptr;

// These are in mimalloc.c. Each falls back on the function in `imports/memory.rs` that is named for that.
unsafe extern "C" {
    fn ebb_allocator_take(size: usize, shortcut: &Shortcut) -> *mut c_void;
    fn ebb_allocator_give(address: *mut c_void, shortcut: &Shortcut);
}

/// `ebb_shortcut` in mimalloc.c.
#[repr(C)]
pub struct Shortcut {
    /// mimalloc's own two fixed slots.
    slots: [Cell<usize>; 2],
    /// The visited account's heap, and the context's own part of it. Null until the visit first uses them.
    heap: Cell<*mut mi_heap_t>,
    theap: Cell<*mut mi_theap_t>,
    /// Bytes allocated less bytes freed that the visited account has not heard of yet.
    pub(super) unsettled: Cell<isize>,
    /// How far that may run ahead of the shared meters.
    pub(super) batch: isize,
    /// The visited capsule's whole heap is about to go.
    pub(super) doomed: Cell<bool>,
}

impl Shortcut {
    pub fn new() -> Self {
        let (heap, theap) = (Cell::new(ptr::null_mut()), Cell::new(ptr::null_mut()));
        Self {
            slots: Default::default(),
            heap,
            theap,
            unsettled: Cell::new(0),
            batch: 32 << 10,
            doomed: Cell::new(false),
        }
    }

    pub(super) fn open(&self, visited: &Account) {
        if self.heap.get().is_null() {
            self.heap.set(visited.heap.as_ptr());
            // SAFETY: the heap is alive. After a failure the answer is a stand-in that has no free block.
            self.theap.set(unsafe { mi_heap_get_theap(self.heap.get()) });
        }
    }

    /// Must be called whenever the visit changes.
    pub fn close(&self) {
        self.heap.set(ptr::null_mut());
        self.theap.set(ptr::null_mut());
        self.doomed.set(false);
    }

    #[inline(always)]
    pub fn allocate(&self, size: usize) -> *mut c_void {
        // SAFETY: the theap is null or this context's, in a heap that the visit keeps alive.
        unsafe { ebb_allocator_take(size, self) }
    }

    /// # Safety
    /// `block` is null or a live block of some allocator, and is not used again.
    #[inline(always)]
    pub unsafe fn free(&self, block: *mut c_void) {
        // SAFETY: the caller's promise; any address may be asked about.
        unsafe { ebb_allocator_give(block, self) }
    }
}
