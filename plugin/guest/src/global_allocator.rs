//! Rust's global allocator: mimalloc inside a call, with the reserve behind it, and libc's outside.

use crate::call::call;
use crate::context::{Context, with_current_context};
use crate::owner::OWNER;
use crate::reserve::RESERVE;
use crate::users::USERS;
use mimalloc::{MiMalloc, sys};
use std::alloc::{GlobalAlloc, Layout, System};

/// The allocator that [`install!`](crate::install) sets. Any thread may use it: one that has no context gets
/// libc's memory, as the host's own code would.
pub struct GuestAllocator;

// SAFETY: each block comes from mimalloc, the reserve or libc, and its address tells which it goes back to.
unsafe impl GlobalAlloc for GuestAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !has_context() {
            // SAFETY: the trait's caller passes a layout whose size is not zero.
            return unsafe { System.alloc(layout) };
        }
        // SAFETY: the layout's size is not zero, and a thread with a context allocates only after `set_up`.
        let block = unsafe { MiMalloc.alloc(coarse(layout)) };
        if block.is_null() { RESERVE.allocate(layout) } else { block }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the trait's caller passes a live block of this allocator, with its layout.
        unsafe { if has_context() { free_inside(block, layout) } else { free_outside(block, layout) } }
    }
}

/// The layout that mimalloc is asked for: a small size is rounded up to a power of two. mimalloc touches 8 KiB for the
/// first block of each of its many sizes. The library has so few blocks of its own that those pages would be most of its
/// memory, and of its page faults as it starts. Freeing must use this layout too, since mimalloc picks its way by that.
#[inline]
fn coarse(layout: Layout) -> Layout {
    const SMALLEST: usize = 64;
    const LARGEST: usize = 8 << 10;
    if layout.size() > LARGEST {
        return layout;
    }
    Layout::from_size_align(layout.size().max(SMALLEST).next_power_of_two(), layout.align()).unwrap_or(layout)
}

#[inline(always)]
fn has_context() -> bool {
    with_current_context(|context| context.is_some())
}

/// # Safety
/// The thread has a context, and the arguments are as for `dealloc`.
#[inline]
unsafe fn free_inside(block: *mut u8, layout: Layout) {
    // SAFETY: mimalloc may be asked about any address, and each block goes to the allocator that it lies in.
    unsafe {
        if sys::mi_any_heap_contains(block.cast()) {
            MiMalloc.dealloc(block, coarse(layout));
        } else {
            free_other(block, layout);
        }
    }
}

/// # Safety
/// The block is not mimalloc's, and the arguments are as for `dealloc`.
#[cold]
unsafe fn free_other(block: *mut u8, layout: Layout) {
    // SAFETY: a block that is neither mimalloc's nor in the reserve is libc's.
    unsafe {
        if RESERVE.contains(block) { RESERVE.free(block, layout) } else { System.dealloc(block, layout) }
    }
}

/// If no call can be made, the block is leaked: that is harmless, and handing it to the wrong allocator is not.
///
/// # Safety
/// The arguments are as for `dealloc`.
#[cold]
unsafe fn free_outside(block: *mut u8, layout: Layout) {
    let Ok(_user) = USERS.enter(&OWNER) else { return };
    // SAFETY: mimalloc may be asked about any address, even before it has started, and the user keeps it mapped.
    if unsafe { sys::mi_any_heap_contains(block.cast()) } {
        // SAFETY: the block is mimalloc's, and the call gives the thread a context.
        let _ = call(|_| unsafe { MiMalloc.dealloc(block, coarse(layout)) });
    } else {
        // SAFETY: the block is not mimalloc's.
        unsafe { free_other(block, layout) };
    }
}

/// Whether the library is living on its reserve, and so must take on nothing that lasts.
#[inline]
pub fn is_exhausted(context: &Context) -> bool {
    // A block of the reserve may outlive the shortage that it was taken in.
    RESERVE.is_in_use() && !can_grow(context)
}

#[cold]
fn can_grow(_inside: &Context) -> bool {
    /// Large enough to need fresh pages, as any later block may.
    const PROBE: usize = 1 << 20;
    // SAFETY: the thread has a context, so mimalloc is started. The block is freed at once.
    unsafe {
        let block = sys::mi_malloc(PROBE);
        sys::mi_free(block);
        !block.is_null()
    }
}
