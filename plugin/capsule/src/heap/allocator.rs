//! One thread's use of a capsule's heap, for the length of one scope.

use super::shared::Heap;
use super::sub_heap::SubHeap;
use super::watcher::{Activity, Caller, Purpose, Request, Shortage};
use ebb_guest::heap::{self as small, MallocFastPath};
use ebb_guest::{Context, lock};
use ebb_sys::memory::page_size;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::{ptr, slice};

/// The size from which a block is large.
const LARGE: usize = 64 << 10;
/// The alignment of blocks that stand in for a file's content, which suits any vector load.
pub const CACHE_LINE: usize = 64;

/// The fast path comes first here and in a scope, which saves each `malloc` an addition.
#[repr(C)]
pub struct Allocator<'a> {
    /// Serves most small blocks by itself, and holds the count that the meters have not been told of.
    pub fast_path: MallocFastPath<'a>,
    heap: &'a Heap,
    sub_heap: &'a Arc<SubHeap>,
    pub activity: Activity<'a>,
}

impl<'a> Allocator<'a> {
    #[inline]
    pub fn new(
        context: &'a Context,
        heap: &'a Heap,
        sub_heap: &'a Arc<SubHeap>,
        activity: Activity<'a>,
    ) -> Self {
        Self { fast_path: MallocFastPath::new(context, &sub_heap.small), heap, sub_heap, activity }
    }

    /// One like this, with a count of its own.
    pub fn another(&self) -> Self {
        Self::new(self.context(), self.heap, self.sub_heap, self.activity)
    }

    #[inline(always)]
    pub fn context(&self) -> &'a Context {
        self.fast_path.context()
    }

    pub fn sub_heap(&self) -> &'a Arc<SubHeap> {
        self.sub_heap
    }

    /// Spares the first block the slow way.
    #[inline]
    pub fn open_fast_path(&self) {
        if !self.heap.fills_annex {
            self.fast_path.open();
        }
    }

    /// Tells the meters of this thread's batch, and the watcher if that crosses a limit.
    #[inline]
    pub fn flush(&self) {
        let bytes = self.fast_path.take_uncounted();
        if bytes != 0 {
            self.heap.count(self.sub_heap, bytes);
        }
        if bytes > 0 {
            self.note_granted(bytes as usize);
            if self.heap.is_tight(self.sub_heap) {
                lock(&self.heap.large).shrink(self.heap.headroom(self.sub_heap));
            }
        }
    }

    #[inline(always)]
    fn count_in_batch(&self, bytes: isize) {
        if self.fast_path.count(bytes) {
            self.flush();
        }
    }

    fn note_granted(&self, bytes: usize) {
        if let Some(shortage) = self.heap.note_granted(self.sub_heap, bytes) {
            self.report(shortage);
        }
    }

    fn report(&self, shortage: Shortage) {
        match self.activity.watcher() {
            Some(watcher) => watcher.short_of_memory(shortage),
            None => self.sub_heap.crossings.note(shortage),
        }
    }

    #[cold]
    fn report_refusal_by_system(&self, request: usize) {
        match self.activity.watcher() {
            Some(watcher) => watcher.short_of_memory(self.heap.system_shortage(request)),
            None => self.sub_heap.unreported_refusal.store(request.max(1), Relaxed),
        }
    }

    /// Counts a refusable request. If the account's `Fault` picks it, the work is stopped as if the system had
    /// no memory, and the request goes to the watcher.
    #[inline]
    pub fn count_refusable(&self, size: usize) {
        if self.activity.is_watched() && self.sub_heap.next_request_fails() {
            self.report_refusal_by_system(size);
            self.fast_path.close();
        }
    }

    #[inline]
    fn is_stopped(&self) -> bool {
        self.activity.watcher().is_some_and(|watcher| watcher.is_stopped())
    }

    #[cold]
    #[inline(never)]
    fn is_refused(&self, size: usize, caller: Caller) -> bool {
        let request = Request {
            size,
            caller,
            // Any local variable would do.
            stack_position: (&raw const size).addr(),
            used: self.sub_heap.meter.live(),
            crosses_limit: self.heap.shortage(self.sub_heap, size).is_some(),
            has_workers: self.sub_heap.threads.load(Relaxed) != 0
                || self.sub_heap.borrows_workers.load(Relaxed),
        };
        self.activity.watcher().is_some_and(|watcher| watcher.refuses(&request))
    }

    /// A block, or null. `align` is a power of two.
    #[inline(always)]
    pub fn allocate(&self, size: usize, align: usize, caller: Caller) -> *mut c_void {
        if self.heap.fills_annex
            && let Some(block) = self.allocate_in_annex(size, align, caller)
        {
            return block;
        }
        if size >= LARGE && align <= page_size() {
            return self.allocate_large(size, caller);
        }
        if self.is_stopped() {
            self.fast_path.close();
            if self.is_refused(size, caller) {
                return ptr::null_mut();
            }
        } else {
            self.fast_path.open();
        }
        let Some(block) = self.sub_heap.small.allocate(self.context(), size, align) else {
            self.report_refusal_by_system(size);
            return ptr::null_mut();
        };
        self.count_in_batch(block.size as isize);
        block.start.as_ptr()
    }

    /// `None` if the annex has no block to give.
    #[cold]
    fn allocate_in_annex(&self, size: usize, align: usize, caller: Caller) -> Option<*mut c_void> {
        if self.is_stopped() && self.is_refused(size, caller) {
            return Some(ptr::null_mut());
        }
        let block = self.heap.annex()?.allocate(size, align, self.sub_heap)?;
        self.count_in_batch(block.size as isize);
        Some(block.start.as_ptr())
    }

    #[inline(never)]
    fn allocate_large(&self, size: usize, caller: Caller) -> *mut c_void {
        /// More than any system has, and little enough to round up without overflow.
        const ABSURD: usize = 1 << 60;
        let len = size.min(ABSURD).next_multiple_of(page_size());
        let purpose = self.activity.purpose();
        // The lock is held from the check until the count, so two threads cannot both take the last room. The
        // watcher is told of a shortage without it.
        let mut large = lock(&self.heap.large);
        let shortage = self.heap.shortage(self.sub_heap, size.max(len));
        if (shortage.is_some() || self.is_stopped()) && self.is_refused(size, caller) {
            drop(large);
            if let Some(shortage) = shortage {
                self.report(shortage);
            }
            return ptr::null_mut();
        }
        let block = large.reuse(len, purpose, self.sub_heap).or_else(|| {
            // The pages of freed small blocks go back first near a limit, and in lasting work, which aims at a low peak.
            if self.heap.is_tight(self.sub_heap) {
                small::purge(self.context(), [&self.sub_heap.small]);
            } else if let Activity::Watched { purpose: Purpose::Lasting, .. } = self.activity {
                self.sub_heap.small.collect(self.context());
            }
            let headroom = self.heap.headroom(self.sub_heap);
            large.grow(len, purpose, headroom.saturating_sub(len));
            large.reuse(len, purpose, self.sub_heap)
        });
        let Some(block) = block else {
            drop(large);
            self.report_refusal_by_system(size);
            return ptr::null_mut();
        };
        self.heap.count(self.sub_heap, len as isize);
        drop(large);
        self.note_granted(len);
        block.cast()
    }

    /// Frees `block` if it is from this capsule's heap, and says whether it was.
    ///
    /// # Safety
    /// `block` is a live block of some allocator, and is not used again.
    #[inline(always)]
    pub unsafe fn free(&self, block: *mut c_void) -> bool {
        // SAFETY: the block is live, and so is this allocator's sub-heap.
        let Some(id) = (unsafe { small::heap_of(block) }) else {
            // SAFETY: the caller is done with the block.
            return unsafe { self.heap.free_other(block) };
        };
        if self.heap.skips_frees() {
            self.fast_path.skip_frees();
            return true;
        }
        if self.sub_heap.small.id() != id {
            // SAFETY: the block is of the heap `id`, and the caller is done with it.
            return unsafe { self.heap.free_small(self.context(), block, id) };
        }
        // SAFETY: the block is of a small heap, and the caller is done with it.
        let size = unsafe { small::free(self.context(), block) };
        self.count_in_batch(-(size as isize));
        true
    }

    /// Lends `work` a zeroed block. After a panic it stays until the heap goes.
    pub fn with_buffer<R>(&self, len: usize, work: impl FnOnce(&mut [u8]) -> R) -> Option<R> {
        let block = self.allocate(len, CACHE_LINE, Caller::Prepared);
        if block.is_null() {
            return None;
        }
        // SAFETY: the block is new and has `len` bytes, which are initialized before they are borrowed.
        let answer = work(unsafe {
            block.write_bytes(0, len);
            slice::from_raw_parts_mut(block.cast(), len)
        });
        // SAFETY: the block is live, and `work` could not keep its borrow.
        unsafe { self.free(block) };
        Some(answer)
    }
}

impl Drop for Allocator<'_> {
    #[inline]
    fn drop(&mut self) {
        self.flush();
    }
}
