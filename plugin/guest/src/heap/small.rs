//! mimalloc's heaps, behind the proof of a context that each use of them needs.

use crate::allocator;
use crate::call::in_context;
use crate::context::Context;
use crate::users::{USERS, User};
use mimalloc::sys;
use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A heap that frees all of its blocks when it drops. Any number of threads may use it at once.
pub struct SmallHeap {
    /// Its own `drop` would keep the live blocks.
    heap: ManuallyDrop<mimalloc::Heap>,
    _user: User<'static>,
}

/// Tells one living heap from another.
#[derive(Clone, Copy, PartialEq)]
pub struct HeapId(usize);

impl HeapId {
    /// For a hash table.
    #[inline]
    pub fn key(self) -> u64 {
        self.0 as u64
    }
}

/// A new block.
pub struct Block {
    /// Its address.
    pub start: NonNull<c_void>,
    /// What it takes of the heap, which is at least what was asked for.
    pub size: usize,
}

impl SmallHeap {
    /// `None` if there is no memory for it.
    pub fn new(_inside: &Context) -> Option<Self> {
        Some(Self { heap: ManuallyDrop::new(mimalloc::Heap::try_new()?), _user: USERS.add() })
    }

    #[inline]
    pub(super) fn as_ptr(&self) -> *mut sys::mi_heap_t {
        self.heap.as_ptr()
    }

    /// What [`heap_of`] gives for its blocks.
    #[inline]
    pub fn id(&self) -> HeapId {
        HeapId(self.as_ptr().addr())
    }

    /// `None` if there is no memory. `align` should be a power of two.
    #[inline]
    pub fn allocate(&self, _inside: &Context, size: usize, align: usize) -> Option<Block> {
        /// Every block of at least this size has this alignment.
        const NATURAL: usize = 16;
        // SAFETY: the heap is alive, the thread has a context, and mimalloc checks the rest.
        let start = NonNull::new(unsafe {
            match align {
                ..=NATURAL => sys::mi_heap_malloc(self.as_ptr(), size.max(align)),
                _ => sys::mi_heap_malloc_aligned(self.as_ptr(), size, align),
            }
        })?;
        // SAFETY: the block is mimalloc's, and is live.
        Some(Block { start, size: unsafe { sys::mi_usable_size(start.as_ptr()) } })
    }

    /// Lets go of the empty pages that this context holds of the heap.
    pub fn collect(&self, _inside: &Context) {
        self.heap.collect(true);
    }
}

impl Drop for SmallHeap {
    fn drop(&mut self) {
        // SAFETY: the heap is destroyed once, by a thread that has a context. Its blocks were given out only
        // as raw pointers, whose users must not outlive it.
        in_context(|_| unsafe { sys::mi_heap_destroy(self.as_ptr()) });
    }
}

/// The heap that `block` is from. `None` for null, and for a block of another allocator.
///
/// # Safety
/// `block` is null or a live block of some allocator, and a [`SmallHeap`] is alive, which keeps mimalloc mapped.
#[inline]
pub unsafe fn heap_of(block: *const c_void) -> Option<HeapId> {
    // SAFETY: mimalloc looks the address up in its page map, and reads only a page that holds a live block.
    NonNull::new(unsafe { sys::mi_heap_of(block) }).map(|heap| HeapId(heap.addr().get()))
}

/// The value of `word`, if that is in a page that a heap has for its blocks. It need not be in a live block.
///
/// # Safety
/// It is aligned, and a [`SmallHeap`] is alive, which keeps mimalloc mapped.
pub unsafe fn read_if_in_any(word: *const usize) -> Option<usize> {
    // SAFETY: mimalloc only looks the address up in its page map. Another thread may free the page meanwhile, but as
    // `mimalloc.c` configures it that only zeroes the page, and to unmap it has to wait. The word may be written meanwhile,
    // so the read is atomic.
    allocator::while_nothing_is_unmapped(|| unsafe {
        sys::mi_any_heap_contains(word.cast()).then(|| AtomicUsize::from_ptr(word.cast_mut()).load(Relaxed))
    })
}

/// The bytes of `block` that may be used.
///
/// # Safety
/// It is a live block for which [`heap_of`] names a heap.
pub unsafe fn size_of(block: *const c_void) -> usize {
    // SAFETY: the block is mimalloc's. Reading its size needs no context.
    unsafe { sys::mi_usable_size(block) }
}

/// Frees `block`, and gives what it took of its heap.
///
/// # Safety
/// It is a live block for which [`heap_of`] names a heap, and is not used again.
#[inline]
pub unsafe fn free(_inside: &Context, block: *mut c_void) -> usize {
    let mut size = 0;
    // SAFETY: the block is mimalloc's, the caller is done with it, and the thread has a context.
    unsafe { sys::mi_ufree(block, &mut size) };
    size
}

/// Gives the free pages of `heaps` back to the system. A context that is at work on another thread keeps the few
/// that it holds. The time that this takes does not depend on other heaps, or on the contexts that only they use.
pub fn purge<'a>(context: &Context, heaps: impl IntoIterator<Item = &'a SmallHeap>) {
    for heap in heaps {
        // SAFETY: the heap is borrowed.
        unsafe { allocator::collect(context, heap.as_ptr()) };
    }
    allocator::purge(context);
}

/// The same, for the heap of the library's own Rust code.
pub fn purge_own(context: &Context) {
    // SAFETY: that heap lives as long as any context.
    unsafe { allocator::collect(context, allocator::own_heap(context)) };
    allocator::purge(context);
}
