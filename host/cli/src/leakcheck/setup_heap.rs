//! Keeps a worker's own set-up out of libc's heap, so that its baseline is that of a new process.
//!
//! Otherwise the command line and the inputs would use up any part of the heap's first extent. The linker's
//! first `malloc` might then have to extend it, and the verdict would depend on the size of the inputs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Inputs that do not fit go to the system's allocator, which maps large blocks apart from its heap.
const SIZE: usize = 4 << 20;

/// The system's allocator, but for what is allocated between `open` and `close`. That is never reused.
struct SetupHeap {
    bytes: UnsafeCell<[u8; SIZE]>,
    /// How much is not yet handed out; 0 while closed.
    left: AtomicUsize,
}

// SAFETY: `left` hands each byte out once.
unsafe impl Sync for SetupHeap {}

#[global_allocator]
static HEAP: SetupHeap = SetupHeap { bytes: UnsafeCell::new([0; SIZE]), left: AtomicUsize::new(0) };

/// Called once, first thing in a worker.
pub fn open() {
    HEAP.left.store(SIZE, Relaxed);
}

/// Called before the baseline, so that whatever the host crate allocates afterwards is measured.
pub fn close() {
    HEAP.left.store(0, Relaxed);
}

impl SetupHeap {
    /// A block of zeros, if the heap is open and has room.
    fn take(&self, layout: Layout) -> Option<*mut u8> {
        let padded_size = layout.size() + layout.align();
        let left = self.left.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(padded_size)).ok()?;
        let block = self.bytes.get().cast::<u8>().wrapping_add(left - padded_size);
        Some(block.wrapping_add(block.align_offset(layout.align())))
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < SIZE
    }
}

// SAFETY: a block is from `bytes` or from the system, and only the system's go back to it.
unsafe impl GlobalAlloc for SetupHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` requires of our caller the same layout that the system's allocator does.
        self.take(layout).unwrap_or_else(|| unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` requires of our caller the same layout that the system's allocator does.
        self.take(layout).unwrap_or_else(|| unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !self.holds(block) {
            // SAFETY: the system's allocator made the block, with this layout.
            return unsafe { System.realloc(block, layout, size) };
        }
        // SAFETY: `realloc` requires a size that is not zero, and does not overflow at this alignment.
        let moved = unsafe { self.alloc(Layout::from_size_align_unchecked(size, layout.align())) };
        if !moved.is_null() {
            // SAFETY: the blocks are distinct, and the length is that of the shorter.
            unsafe { moved.copy_from_nonoverlapping(block, size.min(layout.size())) };
        }
        moved
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            // SAFETY: the block is the system's.
            unsafe { System.dealloc(block, layout) };
        }
    }
}
