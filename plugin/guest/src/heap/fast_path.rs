//! The common `malloc` and `free`, served in one hop by mimalloc.c.

use super::small::SmallHeap;
use crate::context::Context;
use mimalloc::sys::{mi_heap_get_theap, mi_heap_t, mi_theap_t};
use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ptr;

/// How far a count may run, either way, before the slow functions are called. mimalloc.c has the same number.
const BATCH: isize = 32 << 10;

type Malloc = extern "C" fn(size: usize, caller: usize) -> *mut c_void;
type Free = unsafe extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn ebb_fast_malloc(size: usize, caller: usize, path: *const c_void, slow_malloc: Malloc) -> *mut c_void;
    fn ebb_fast_free(block: *mut c_void, path: *const c_void, slow_free: Free);
}

/// One context's direct use of one heap, with a count of the bytes that passed. It is `ebb_fast_path` in C.
///
/// It serves nothing until it is opened, and nothing while the count is past a batch of 32 KiB. So the slow functions
/// are called often enough to keep shared counts nearly right.
#[repr(C)]
pub struct MallocFastPath<'a> {
    context: &'a Context,
    /// Null once frees are skipped, so that no block is taken for one of this heap's.
    heap: Cell<*mut mi_heap_t>,
    /// The context's own part of the heap. Null while the path is closed.
    theap: Cell<*mut mi_theap_t>,
    /// Bytes allocated less bytes freed since `take_uncounted`.
    uncounted: Cell<isize>,
    skip_frees: Cell<bool>,
    _heap: PhantomData<&'a SmallHeap>,
}

const _: () = {
    assert!(offset_of!(MallocFastPath, context) == 0);
    assert!(offset_of!(MallocFastPath, heap) == 8);
    assert!(offset_of!(MallocFastPath, theap) == 16);
    assert!(offset_of!(MallocFastPath, uncounted) == 24);
    assert!(offset_of!(MallocFastPath, skip_frees) == 32);
};

impl<'a> MallocFastPath<'a> {
    /// The largest request that the path serves.
    pub const LARGEST: usize = 1024;

    /// A path that is not open yet.
    #[inline]
    pub fn new(context: &'a Context, heap: &'a SmallHeap) -> Self {
        Self {
            context,
            heap: Cell::new(heap.as_ptr()),
            theap: Cell::new(ptr::null_mut()),
            uncounted: Cell::new(0),
            skip_frees: Cell::new(false),
            _heap: PhantomData,
        }
    }

    /// The context that it is for.
    #[inline(always)]
    pub fn context(&self) -> &'a Context {
        self.context
    }

    /// Lets it serve `allocate`. That gives the context a part of the heap, so it is not done for every scope.
    #[inline]
    pub fn open(&self) {
        if self.theap.get().is_null() && !self.skip_frees.get() {
            // SAFETY: the heap is borrowed, and the thread has a context. After a failure the answer is a
            // stand-in that has no free block.
            self.theap.set(unsafe { mi_heap_get_theap(self.heap.get()) });
        }
    }

    /// Sends every `allocate` to the slow function again.
    pub fn close(&self) {
        self.theap.set(ptr::null_mut());
    }

    /// From now on `free` does nothing with a block of any small heap.
    pub fn skip_frees(&self) {
        self.skip_frees.set(true);
        self.heap.set(ptr::null_mut());
    }

    /// Adds bytes that went another way to the count, and says whether that is now past a batch.
    #[inline(always)]
    pub fn count(&self, bytes: isize) -> bool {
        self.uncounted.set(self.uncounted.get() + bytes);
        self.uncounted.get().abs() > BATCH
    }

    /// Gives the count, and starts it again.
    #[inline]
    pub fn take_uncounted(&self) -> isize {
        self.uncounted.take()
    }

    /// A block of the heap, or else what `slow_malloc` gives. `caller` is only passed on to that.
    #[inline(always)]
    pub fn allocate(&self, size: usize, caller: usize, slow_malloc: Malloc) -> *mut c_void {
        // SAFETY: the layouts agree, and `theap` is null or belongs to this thread's context and a live heap.
        unsafe { ebb_fast_malloc(size, caller, ptr::from_ref(self).cast(), slow_malloc) }
    }

    /// Frees a block, or else passes it to `slow_free`.
    ///
    /// # Safety
    /// `block` is null or a live block of some allocator, is not used again, and may be passed to `slow_free`.
    #[inline(always)]
    pub unsafe fn free(&self, block: *mut c_void, slow_free: Free) {
        // SAFETY: the layouts agree. The C side frees a block itself only if it is on a page that this context
        // holds of this heap.
        unsafe { ebb_fast_free(block, ptr::from_ref(self).cast(), slow_free) }
    }
}
