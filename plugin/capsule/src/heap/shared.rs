//! The part of a capsule's heap that all of its threads share.

use super::annex::Annex;
use super::large::LargeBlocks;
use super::meter::Meter;
use super::sub_heap::{Fault, SubHeap};
use super::watcher::{Limit, OVERRUN, OnOverrun, Purpose, Shortage};
use crate::error::Result;
use ebb_guest::heap::{self as small, HeapId};
use ebb_guest::{AppendTable, Context, lock};
use ebb_sys::thread::STACK_SIZE;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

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

impl Usage {
    /// Counts memory that is in use outside the capsule's heap.
    pub fn add_uncounted(&mut self, bytes: usize) {
        self.live += bytes;
        self.committed += bytes;
        self.reserved += bytes;
    }
}

pub struct Heap {
    pub meter: Meter,
    pub(super) large: Mutex<LargeBlocks>,
    annex: OnceLock<Arc<dyn Annex>>,
    /// Whether new blocks go to the annex.
    pub(super) fills_annex: bool,
    /// What is charged to no account.
    base: Arc<SubHeap>,
    /// Every one, by the id of its small heap.
    sub_heaps: AppendTable<Arc<SubHeap>>,
    /// Those that no account has at the moment.
    vacant: Mutex<Vec<Arc<SubHeap>>>,
    skips_frees: AtomicBool,
    on_overrun: Option<OnOverrun>,
    /// Last, so that it drops after the sub-heaps have freed their blocks.
    _purge: PurgeOnDrop,
}

struct PurgeOnDrop;

impl Drop for PurgeOnDrop {
    fn drop(&mut self) {
        ebb_guest::in_context(small::purge_own);
    }
}

impl Heap {
    pub fn new(context: &Context, limit: usize, on_overrun: Option<OnOverrun>) -> Result<Self> {
        let heap = Self {
            meter: Meter::new(limit),
            large: Mutex::default(),
            annex: OnceLock::new(),
            fills_annex: false,
            base: SubHeap::new(context)?,
            sub_heaps: AppendTable::new(),
            vacant: Mutex::default(),
            skips_frees: false.into(),
            on_overrun,
            _purge: PurgeOnDrop,
        };
        heap.list(heap.base.clone());
        Ok(heap)
    }

    /// Has `annex` make the new blocks.
    pub fn allocate_in(&mut self, annex: Arc<dyn Annex>) {
        self.annex = OnceLock::from(annex);
        self.fills_annex = true;
    }

    /// Takes on the blocks of `annex`, of which each of `owners` has so many bytes. A heap has at most one annex.
    pub fn adopt(&self, annex: Arc<dyn Annex>, owners: [(&SubHeap, usize); 2]) {
        assert!(self.annex.set(annex).is_ok(), "the heap has an annex already");
        for (owner, bytes) in owners {
            self.count(owner, bytes as isize);
            owner.meter.note_peak();
        }
        self.meter.note_peak();
    }

    pub(super) fn annex(&self) -> Option<&dyn Annex> {
        self.annex.get().map(|annex| &**annex)
    }

    fn annex_of(&self, block: *const c_void) -> Option<&dyn Annex> {
        self.annex().filter(|annex| annex.holds(block.addr()))
    }

    fn list(&self, sub_heap: Arc<SubHeap>) -> &Arc<SubHeap> {
        self.sub_heaps.bucket(sub_heap.small.id().key()).push(sub_heap)
    }

    #[inline]
    pub fn base(&self) -> &Arc<SubHeap> {
        &self.base
    }

    pub fn take_sub_heap(&self, context: &Context, limit: usize, fault: Fault) -> Result<Arc<SubHeap>> {
        let vacant = lock(&self.vacant).pop();
        let sub_heap = match vacant {
            Some(sub_heap) => sub_heap,
            None => self.list(SubHeap::new(context)?).clone(),
        };
        sub_heap.restart(limit, fault);
        Ok(sub_heap)
    }

    pub fn give_back(&self, sub_heap: Arc<SubHeap>) {
        sub_heap.meter.set_limit(usize::MAX);
        lock(&self.vacant).push(sub_heap);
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

    /// How many more bytes the limits allow `sub_heap`.
    pub(super) fn headroom(&self, sub_heap: &SubHeap) -> usize {
        sub_heap.meter.headroom().min(self.meter.headroom())
    }

    /// Whether more than half of a limit is in use. Free memory is then not worth keeping, since small and large
    /// blocks cannot use each other's, and the two together could far exceed the limit.
    #[inline]
    pub(super) fn is_tight(&self, sub_heap: &SubHeap) -> bool {
        [&sub_heap.meter, &self.meter].iter().any(|meter| meter.live() > meter.limit() / 2)
    }

    pub fn system_shortage(&self, request: usize) -> Shortage {
        Shortage { limit: Limit::System, used: self.meter.live(), request }
    }

    /// Notes the peaks after `granted` bytes were counted, and gives the limit that those crossed.
    #[inline]
    pub(super) fn note_granted(&self, sub_heap: &SubHeap, granted: usize) -> Option<Shortage> {
        sub_heap.meter.note_peak();
        self.meter.note_peak();
        let used_before = |meter: &Meter| meter.live().saturating_sub(granted);
        let shortage = self.shortage_given(sub_heap, granted, used_before)?;
        if let Some(end_process) = self.on_overrun
            && let Some(overrun) =
                self.shortage_given(sub_heap, 0, |meter| meter.live().saturating_sub(OVERRUN))
        {
            end_process(Shortage {
                used: (overrun.used + OVERRUN).saturating_sub(granted),
                request: granted,
                ..overrun
            });
        }
        Some(shortage)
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

    /// The usable size of `block`, if it is a small block of any capsule or another of this. It needs no
    /// context, so it has an answer on any thread.
    ///
    /// # Safety
    /// `block` is null or a live block of some allocator.
    pub unsafe fn size_of(&self, block: *const c_void) -> Option<usize> {
        // SAFETY: the block is live, and this heap's base sub-heap is alive.
        match unsafe { small::heap_of(block) } {
            // SAFETY: the block is live, and is of a small heap.
            Some(_) => Some(unsafe { small::size_of(block) }),
            None => match self.annex_of(block) {
                Some(annex) => Some(annex.len_of(block.addr())),
                None => lock(&self.large).len_of(block.addr()),
            },
        }
    }

    /// The word at `address`, if that is in this heap's annex or among the small blocks of any heap. It may be any number.
    #[allow(dead_code, reason = "only one C library's part of `crt` needs it")]
    pub fn word_at(&self, address: usize) -> Option<usize> {
        let word =
            Some(std::ptr::with_exposed_provenance::<usize>(address)).filter(|word| word.is_aligned())?;
        match self.annex_of(word.cast()) {
            // SAFETY: the word is aligned, and the annex stays readable while this heap lives.
            Some(_) => Some(unsafe { AtomicUsize::from_ptr(word.cast_mut()) }.load(Relaxed)),
            // SAFETY: the word is aligned, and this heap's base sub-heap is alive.
            None => unsafe { small::read_if_in_any(word) },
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
            // SAFETY: the caller is done with the block.
            None => unsafe { self.free_other(block) },
        }
    }

    /// # Safety
    /// `block` is a live block of the heap `id`, and is not used again.
    pub(super) unsafe fn free_small(&self, context: &Context, block: *mut c_void, id: HeapId) -> bool {
        let mut candidates = self.sub_heaps.bucket(id.key()).iter();
        let Some(owner) = candidates.find(|sub_heap| sub_heap.small.id() == id) else { return false };
        if !self.skips_frees() {
            // SAFETY: the block is of a small heap, and the caller is done with it.
            let size = unsafe { small::free(context, block) };
            self.count(owner, -(size as isize));
        }
        true
    }

    /// Frees `block` if it is a large one of this heap, or one of its annex, and says whether it was.
    ///
    /// # Safety
    /// `block` is a live block of some allocator, and is not used again.
    #[inline(never)]
    pub(super) unsafe fn free_other(&self, block: *mut c_void) -> bool {
        let Some(annex) = self.annex_of(block) else { return self.free_large(block) };
        if !self.skips_frees() {
            // SAFETY: the block is the annex's, and the caller is done with it.
            let freed = unsafe { annex.free(block.addr()) };
            self.count(&freed.owner, -(freed.len as isize));
        }
        true
    }

    fn free_large(&self, block: *mut c_void) -> bool {
        // Credited under the lock, so that nobody is refused memory that is already free.
        let mut large = lock(&self.large);
        let Some(freed) = large.free(block.addr()) else { return false };
        self.count(&freed.owner, -(freed.len as isize));
        true
    }

    pub fn sub_heaps(&self) -> impl Iterator<Item = &Arc<SubHeap>> {
        self.sub_heaps.iter()
    }

    /// Gives back the large blocks that were kept for `purposes`, and the free pages of `sub_heaps`.
    pub fn trim<'a>(&self, purposes: &[Purpose], sub_heaps: impl Iterator<Item = &'a Arc<SubHeap>>) {
        if self.skips_frees() {
            return;
        }
        ebb_guest::in_context(|context| {
            for &purpose in purposes {
                lock(&self.large).purge(purpose);
            }
            small::purge(context, sub_heaps.map(|sub_heap| &sub_heap.small));
        });
    }

    pub fn usage(&self) -> Usage {
        let mapped: usize = self.sub_heaps().map(|sub_heap| sub_heap.mapped.load(Relaxed)).sum();
        let threads: usize = self.sub_heaps().map(|sub_heap| sub_heap.threads.load(Relaxed)).sum();
        let large = lock(&self.large);
        let large_used = large.used_bytes();
        let cached = large.free_bytes();
        drop(large);
        // mimalloc's arenas are shared by every capsule, so each is told of all of them.
        let arenas = ebb_guest::footprint();
        let live = self.meter.live();
        let in_annex = self.annex().map_or(0, Annex::reserved);
        Usage {
            live,
            peak: self.meter.peak(),
            limit: self.meter.limit(),
            mapped,
            cached,
            committed: (large_used + arenas.resident).max(live) + cached,
            reserved: large_used + cached + in_annex + arenas.reserved + mapped + threads * STACK_SIZE,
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
