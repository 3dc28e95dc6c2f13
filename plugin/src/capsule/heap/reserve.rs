//! Rust's global allocator: mimalloc, with a reserve behind it.
//!
//! Rust aborts when an allocation fails. So when the system refuses mimalloc more address space, the plugin's
//! own small objects come from the reserve, which is enough to report the error and shut down.

use crate::lock;
use mimalloc::{MiMalloc, sys};
use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const GRAIN: usize = 64;
const GRAINS: usize = (1 << 20) / GRAIN;

#[repr(C, align(64))]
struct WithReserve {
    reserve: UnsafeCell<[[u8; GRAIN]; GRAINS]>,
    taken: Mutex<[bool; GRAINS]>,
    /// How many blocks are out.
    blocks: AtomicUsize,
}

// SAFETY: `taken` gives each grain of the reserve to one block at a time.
unsafe impl Sync for WithReserve {}

#[global_allocator]
static ALLOCATOR: WithReserve = WithReserve {
    reserve: UnsafeCell::new([[0; _]; _]),
    taken: Mutex::new([false; _]),
    blocks: AtomicUsize::new(0),
};

impl WithReserve {
    #[cold]
    fn draw(&self, layout: Layout) -> *mut u8 {
        let grains = layout.size().div_ceil(GRAIN).max(1);
        let address = |index: usize| self.reserve.get().cast::<u8>().wrapping_add(index * GRAIN);
        let mut taken = lock(&self.taken);
        let fits = |&(index, run): &(usize, &[bool])| {
            address(index).addr().is_multiple_of(layout.align()) && !run.contains(&true)
        };
        let Some((first, _)) = taken.windows(grains).enumerate().find(fits) else {
            return std::ptr::null_mut();
        };
        taken[first..][..grains].fill(true);
        self.blocks.fetch_add(1, Relaxed);
        address(first)
    }

    #[cold]
    fn put_back(&self, offset: usize, size: usize) {
        lock(&self.taken)[offset / GRAIN..][..size.div_ceil(GRAIN).max(1)].fill(false);
        self.blocks.fetch_sub(1, Relaxed);
    }
}

// SAFETY: blocks come from mimalloc or from the reserve, and each goes back to where it came from.
unsafe impl GlobalAlloc for WithReserve {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's layout is valid.
        let block = unsafe { MiMalloc.alloc(layout) };
        if block.is_null() { self.draw(layout) } else { block }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        match block.addr().wrapping_sub(self.reserve.get().addr()) {
            offset if offset < GRAINS * GRAIN => self.put_back(offset, layout.size()),
            // SAFETY: it is not from the reserve, so it is mimalloc's.
            _ => unsafe { MiMalloc.dealloc(block, layout) },
        }
    }
}

/// Whether the plugin is living on its reserve, and so must take on nothing that lasts.
#[inline]
pub fn is_exhausted() -> bool {
    ALLOCATOR.blocks.load(Relaxed) != 0 && !has_room()
}

/// A block of the reserve may outlive the shortage. One of this size needs fresh pages, as any other may.
#[cold]
fn has_room() -> bool {
    // SAFETY: mimalloc is started, the thread has a context, and the block is freed at once.
    unsafe {
        let block = sys::mi_malloc(1 << 20);
        sys::mi_free(block);
        !block.is_null()
    }
}
