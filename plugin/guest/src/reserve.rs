//! Memory of last resort, in the library's own data.
//!
//! Rust aborts when an allocation fails. So when the system refuses mimalloc more address space, small objects
//! come from here, which is enough to report the error and shut down.

use crate::sync::lock;
use std::alloc::Layout;
use std::cell::UnsafeCell;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SIZE: usize = 1 << 20;
/// Blocks are made of whole chunks.
const CHUNK: usize = 64;

#[repr(C, align(64))]
pub struct Reserve {
    memory: UnsafeCell<[u8; SIZE]>,
    is_taken: Mutex<[bool; SIZE / CHUNK]>,
    live_blocks: AtomicUsize,
}

// SAFETY: the reserve never touches `memory` itself, and `is_taken` gives each chunk to one block at a time.
unsafe impl Sync for Reserve {}

pub static RESERVE: Reserve = Reserve {
    memory: UnsafeCell::new([0; _]),
    is_taken: Mutex::new([false; _]),
    live_blocks: AtomicUsize::new(0),
};

fn chunks_for(layout: Layout) -> usize {
    layout.size().div_ceil(CHUNK).max(1)
}

impl Reserve {
    #[cold]
    pub fn allocate(&self, layout: Layout) -> *mut u8 {
        let count = chunks_for(layout);
        let address = |chunk: usize| self.memory.get().cast::<u8>().wrapping_add(chunk * CHUNK);
        let mut is_taken = lock(&self.is_taken);
        let fits = |&(first, run): &(usize, &[bool])| {
            address(first).addr().is_multiple_of(layout.align()) && !run.contains(&true)
        };
        let Some((first, _)) = is_taken.windows(count).enumerate().find(fits) else { return ptr::null_mut() };
        is_taken[first..][..count].fill(true);
        self.live_blocks.fetch_add(1, Relaxed);
        address(first)
    }

    #[inline]
    pub fn contains(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.memory.get().addr()) < SIZE
    }

    /// # Safety
    /// `allocate` gave `block` for this layout, and it is not used again.
    #[cold]
    pub unsafe fn free(&self, block: *mut u8, layout: Layout) {
        let first = (block.addr() - self.memory.get().addr()) / CHUNK;
        lock(&self.is_taken)[first..][..chunks_for(layout)].fill(false);
        self.live_blocks.fetch_sub(1, Relaxed);
    }

    #[inline]
    pub fn is_in_use(&self) -> bool {
        self.live_blocks.load(Relaxed) != 0
    }
}
