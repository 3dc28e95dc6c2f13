//! The common `malloc` and `free`, served in one hop by mimalloc.c.

use super::small::SmallHeap;
use crate::context::Context;
use mimalloc::sys::{mi_heap_get_theap, mi_heap_t, mi_theap_t};
use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ptr;

type Malloc = extern "C" fn(usize) -> *mut c_void;
type Free = unsafe extern "C" fn(*mut c_void);

unsafe extern "C" {
    fn ebb_fast_malloc(size: usize, path: *const c_void, slow_malloc: Malloc) -> *mut c_void;
    fn ebb_fast_free(block: *mut c_void, path: *const c_void, slow_free: Free);
}

/// One context's direct use of one heap, with a count of the bytes that passed. It is `ebb_fast_path` in C.
///
/// It serves nothing until it is opened, and nothing while the count is past a batch. So the slow functions
/// are called often enough to keep shared counts nearly right.
#[repr(C)]
pub struct MallocFastPath<'a> {
    context: &'a Context,
    heap: *mut mi_heap_t,
    /// The context's own part of the heap. Null until the path is opened.
    theap: Cell<*mut mi_theap_t>,
    /// Bytes allocated less bytes freed since `take_uncounted`.
    uncounted: Cell<isize>,
    batch: isize,
    skip_frees: Cell<bool>,
    _heap: PhantomData<&'a SmallHeap>,
}

const _: () = {
    assert!(offset_of!(MallocFastPath, context) == 0);
    assert!(offset_of!(MallocFastPath, heap) == 8);
    assert!(offset_of!(MallocFastPath, theap) == 16);
    assert!(offset_of!(MallocFastPath, uncounted) == 24);
    assert!(offset_of!(MallocFastPath, batch) == 32);
    assert!(offset_of!(MallocFastPath, skip_frees) == 40);
};

impl<'a> MallocFastPath<'a> {
    /// The largest request that the path serves.
    pub const LARGEST: usize = 1024;

    /// A path that is not open yet. `batch` is how far its count may run, either way.
    #[inline]
    pub fn new(context: &'a Context, heap: &'a SmallHeap, batch: isize) -> Self {
        Self {
            context,
            heap: heap.as_ptr(),
            theap: Cell::new(ptr::null_mut()),
            uncounted: Cell::new(0),
            batch,
            skip_frees: Cell::new(false),
            _heap: PhantomData,
        }
    }

    /// The context that it is for.
    #[inline(always)]
    pub fn context(&self) -> &'a Context {
        self.context
    }

    /// Lets it serve `allocate`. This is left until needed, as it gives the context a part of the heap.
    #[inline]
    pub fn open(&self) {
        if self.theap.get().is_null() {
            // SAFETY: the heap is borrowed, and the thread has a context. After a failure the answer is a
            // stand-in that has no free block.
            self.theap.set(unsafe { mi_heap_get_theap(self.heap) });
        }
    }

    /// From now on `free` does nothing with a block of any small heap.
    pub fn skip_frees(&self) {
        self.skip_frees.set(true);
    }

    /// Adds bytes that went another way to the count, and says whether that is now past a batch.
    #[inline(always)]
    pub fn count(&self, bytes: isize) -> bool {
        self.uncounted.set(self.uncounted.get() + bytes);
        self.uncounted.get().abs() > self.batch
    }

    /// Gives the count, and starts it again.
    #[inline]
    pub fn take_uncounted(&self) -> isize {
        self.uncounted.take()
    }

    /// A block of the heap, or else what `slow_malloc` gives.
    #[inline(always)]
    pub fn allocate(&self, size: usize, slow_malloc: Malloc) -> *mut c_void {
        // SAFETY: the layouts agree, and `theap` is null or belongs to this thread's context and a live heap.
        unsafe { ebb_fast_malloc(size, ptr::from_ref(self).cast(), slow_malloc) }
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
