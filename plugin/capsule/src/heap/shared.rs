//! The part of a capsule's heap that all of its threads share.

use super::large::LargeBlocks;
use super::meter::Meter;
use super::sub_heap::{Fault, SubHeap};
use super::watcher::{Limit, Purpose, Shortage};
use crate::error::Result;
use crate::profile::Overrun;
use ebb_guest::heap::{self as small, HeapId};
use ebb_guest::{Context, lock};
use ebb_sys::thread::STACK_SIZE;
use std::ffi::c_void;
use std::iter;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// What a capsule or an account uses. Sizes are in bytes.
pub struct Usage {
    /// Allocated and not freed.
    pub live: usize,
    /// The most that was live since the last reset.
    pub peak: usize,
    /// The lowest limit that applies.
    pub limit: usize,
    /// Served files that are mapped. No limit counts them.
    pub mapped: usize,
    /// Free, and kept for reuse.
    pub cached: usize,
    /// The heap that is backed by memory.
    pub committed: usize,
    /// Address space: heap, mapped files, stacks and code.
    pub reserved: usize,
    /// The number of threads, callers aside.
    pub threads: usize,
}

pub struct Heap {
    pub meter: Meter,
    pub(super) may_refuse: fn(&Overrun) -> bool,
    pub(super) large: Mutex<LargeBlocks>,
    /// What is charged to no account. It is also the head of the list of sub-heaps.
    base: Arc<SubHeap>,
    taking_sub_heap: Mutex<()>,
    skips_frees: AtomicBool,
    /// Last, so that it drops after the sub-heaps have freed their blocks.
    _purge: PurgeOnDrop,
}

struct PurgeOnDrop;

impl Drop for PurgeOnDrop {
    fn drop(&mut self) {
        ebb_guest::in_context(|context| small::purge(context, iter::empty()));
    }
}

impl Heap {
    pub fn new(context: &Context, limit: usize, may_refuse: fn(&Overrun) -> bool) -> Result<Self> {
        Ok(Self {
            meter: Meter::new(limit),
            may_refuse,
            large: Mutex::default(),
            base: SubHeap::new(context)?,
            taking_sub_heap: Mutex::default(),
            skips_frees: false.into(),
            _purge: PurgeOnDrop,
        })
    }

    #[inline]
    pub fn base(&self) -> &Arc<SubHeap> {
        &self.base
    }

    pub fn take_sub_heap(&self, context: &Context, limit: usize, fault: Fault) -> Result<Arc<SubHeap>> {
        let _alone = lock(&self.taking_sub_heap);
        let sub_heap = self.base.take_from_list(context)?;
        sub_heap.restart(limit, fault);
        Ok(sub_heap)
    }

    pub fn skip_frees(&self) {
        self.skips_frees.store(true, Relaxed);
    }

    #[inline]
    pub(super) fn skips_frees(&self) -> bool {
        self.skips_frees.load(Relaxed)
    }

    /// Charges `sub_heap`, or credits it if `bytes` is negative.
    #[inline]
    pub(super) fn count(&self, sub_heap: &SubHeap, bytes: isize) {
        sub_heap.meter.add(bytes);
        self.meter.add(bytes);
    }

    /// The limit that `request` more bytes would cross.
    pub fn shortage(&self, sub_heap: &SubHeap, request: usize) -> Option<Shortage> {
        self.shortage_given(sub_heap, request, Meter::live)
    }

    /// Notes the peaks after `granted` bytes were counted, and gives the limit that those crossed.
    #[inline]
    pub(super) fn note_granted(&self, sub_heap: &SubHeap, granted: usize) -> Option<Shortage> {
        sub_heap.meter.note_peak();
        self.meter.note_peak();
        self.shortage_given(sub_heap, granted, |meter| meter.live().saturating_sub(granted))
    }

    #[inline]
    fn shortage_given(
        &self,
        sub_heap: &SubHeap,
        request: usize,
        used: impl Fn(&Meter) -> usize,
    ) -> Option<Shortage> {
        let check = |meter: &Meter, whose: fn(usize) -> Limit| {
            let used = used(meter);
            let limit = meter.limit();
            (used.saturating_add(request) > limit).then(|| Shortage { limit: whose(limit), used, request })
        };
        check(&sub_heap.meter, Limit::Account).or_else(|| check(&self.meter, Limit::Capsule))
    }

    /// The usable size of `block`, if it is a small block of any capsule or a large one of this. It needs no
    /// context, so it has an answer on any thread.
    ///
    /// # Safety
    /// `block` is null or a live block of some allocator.
    pub unsafe fn size_of(&self, block: *const c_void) -> Option<usize> {
        // SAFETY: the block is live, and this heap's base sub-heap is alive.
        match unsafe { small::heap_of(block) } {
            // SAFETY: the block is live, and is of a small heap.
            Some(_) => Some(unsafe { small::size_of(block) }),
            None => lock(&self.large).len_of(block.addr()),
        }
    }

    /// Frees `block` if it is from this heap, and says whether it was.
    ///
    /// # Safety
    /// `block` is a live block of some allocator, and is not used again.
    pub unsafe fn free(&self, context: &Context, block: *mut c_void) -> bool {
        // SAFETY: the block is live, and this heap's base sub-heap is alive.
        match unsafe { small::heap_of(block) } {
            // SAFETY: the block is of that heap, and the caller is done with it.
            Some(id) => unsafe { self.free_small(context, block, id) },
            None => self.free_large(block),
        }
    }

    /// # Safety
    /// `block` is a live block of the heap `id`, and is not used again.
    pub(super) unsafe fn free_small(&self, context: &Context, block: *mut c_void, id: HeapId) -> bool {
        let Some(owner) = self.base.and_later().find(|sub_heap| sub_heap.small.is(id)) else { return false };
        if !self.skips_frees() {
            // SAFETY: the block is of a small heap, and the caller is done with it.
            let size = unsafe { small::free(context, block) };
            self.count(owner, -(size as isize));
        }
        true
    }

    #[inline(never)]
    pub(super) fn free_large(&self, block: *mut c_void) -> bool {
        // Credited under the lock, so that nobody is refused memory that is already free.
        let mut large = lock(&self.large);
        let Some(freed) = large.free(block.addr()) else { return false };
        self.count(&freed.owner, -(freed.len as isize));
        true
    }

    pub fn trim(&self, context: &Context, purposes: &[Purpose]) {
        if self.skips_frees() {
            return;
        }
        for &purpose in purposes {
            lock(&self.large).purge(purpose);
        }
        small::purge(context, self.base.and_later().map(|sub_heap| &sub_heap.small));
    }

    pub fn usage(&self) -> Usage {
        let mapped: usize = self.base.and_later().map(|sub_heap| sub_heap.mapped.load(Relaxed)).sum();
        let threads: usize = self.base.and_later().map(|sub_heap| sub_heap.threads.load(Relaxed)).sum();
        let large = lock(&self.large);
        let large_used = large.used_bytes();
        let cached = large.free_bytes();
        drop(large);
        // mimalloc's arenas are shared by every capsule, so each is told of all of them.
        let arenas = ebb_guest::footprint();
        let live = self.meter.live();
        Usage {
            live,
            peak: self.meter.peak(),
            limit: self.meter.limit(),
            mapped,
            cached,
            committed: (large_used + arenas.resident).max(live) + cached,
            reserved: large_used + cached + arenas.reserved + mapped + threads * STACK_SIZE,
            threads,
        }
    }

    pub fn usage_of(&self, sub_heap: &SubHeap) -> Usage {
        let live = sub_heap.meter.live();
        let mapped = sub_heap.mapped.load(Relaxed);
        let threads = sub_heap.threads.load(Relaxed);
        Usage {
            live,
            peak: sub_heap.meter.peak(),
            limit: sub_heap.meter.limit().min(self.meter.limit()),
            mapped,
            cached: 0,
            committed: live,
            reserved: live + mapped + threads * STACK_SIZE,
            threads,
        }
    }
}
