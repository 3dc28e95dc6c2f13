//! A capsule's heap: the one path that every allocation of the private code takes, is counted on, and is
//! limited on. Small blocks come from mimalloc, large ones from `spans`.
//!
//! C++ code rarely survives a failed allocation. So one that crosses a limit is refused only where that is
//! known to be handled (see `Request`). Any other is granted, and the operation's `Watcher` is told to stop it.

mod account;
pub(super) mod allocator;
mod buffer;
mod reserve;
mod shortcut;
mod spans;

pub(super) use account::Account;
pub use account::{Fault, Lease, Usage};
pub use reserve::is_exhausted;
pub(super) use shortcut::Shortcut;

use super::context::Context;
use super::sys::page_size;
use super::{Capsule, Visit, threads};
use crate::error::Result;
use crate::lock;
use account::Meter;
use mimalloc::sys as mi;
use spans::Pool;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// The size from which a block is a span.
const LARGE: usize = 64 << 10;

/// What is known of the code that asks for a block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Request {
    Plain,
    /// It asks for alignment. Small blocks of this kind include some that are never checked for null.
    Aligned,
    /// It turns a refusal into an exception, which is handled.
    Refusable,
}

impl Request {
    /// Whether a block that crosses `limit` is better refused than granted. This is only ever asked on the
    /// calling thread, since nothing catches an exception on a worker.
    ///
    /// Nor is one survived on the calling thread while it does its share of a parallel loop, because the
    /// workers use its stack. Blocks asked for there are scratch for a slice of the work, so where there are
    /// workers only a block that is large next to the limit is refused.
    fn may_refuse(self, size: usize, limit: usize, has_workers: bool) -> bool {
        let large = !has_workers || size >= limit / 8;
        match self {
            Self::Refusable => large,
            Self::Aligned => large && size >= 16 << 20,
            Self::Plain => large && size >= 1 << 30,
        }
    }
}

/// Keeps memory that stays apart from memory that comes and goes, so that neither pins the other.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Lasting,
    Scratch,
}

/// Memory that was asked for and is not there.
#[derive(Clone, Copy)]
pub struct Shortage {
    /// `None` if the system refused, and not a limit.
    pub limit: Option<usize>,
    /// The limit is a lease's, not the capsule's.
    pub of_lease: bool,
    pub used: usize,
    pub request: usize,
}

#[derive(Default)]
struct Spans {
    pools: [Pool; 2],
    /// By address: length, pool and the address of the account.
    blocks: BTreeMap<usize, (usize, Purpose, usize)>,
}

pub(super) struct Heap {
    meter: Meter,
    base: Account,
    spans: Mutex<Spans>,
    leasing: Mutex<()>,
    /// Freeing is pointless, because the whole heap is about to go.
    doomed: AtomicBool,
    _purge: PurgeOnDrop,
}

/// As the last field, it drops after the accounts have destroyed their heaps.
struct PurgeOnDrop;

impl Drop for PurgeOnDrop {
    fn drop(&mut self) {
        allocator::purge(std::iter::empty);
    }
}

/// Reports a context's batch to the meters, and a crossed limit to the watcher.
#[inline]
pub(super) fn settle(context: &Context) {
    let bytes = context.shortcut.unsettled.take();
    let visit = context.visit.get();
    if bytes != 0
        && let Some((heap, account)) = visit.heap()
    {
        heap.count(account, bytes);
        if bytes > 0 {
            heap.granted(account, bytes as usize, &visit);
        }
    }
}

#[inline(always)]
fn count_in_batch(context: &Context, bytes: isize) {
    let unsettled = context.shortcut.unsettled.get() + bytes;
    context.shortcut.unsettled.set(unsettled);
    if unsettled.abs() > context.shortcut.batch {
        settle(context);
    }
}

impl Visit {
    #[inline(always)]
    pub(super) fn heap(&self) -> Option<(&Heap, &Account)> {
        // SAFETY: a visit that has a capsule has one of its accounts, and both are alive; see `Visit`.
        self.capsule().map(|capsule| (&capsule.heap, unsafe { &*self.account }))
    }

    fn report(&self, shortage: Shortage) {
        if let Some(watcher) = self.watcher() {
            watcher.short_of_memory(shortage);
        }
    }
}

impl Heap {
    pub fn new(limit: usize) -> Result<Self> {
        let meter = Meter::default();
        meter.limit.store(limit, Relaxed);
        Ok(Self {
            meter,
            base: Account::new()?,
            spans: Mutex::default(),
            leasing: Mutex::default(),
            doomed: false.into(),
            _purge: PurgeOnDrop,
        })
    }

    pub fn base(&self) -> &Account {
        &self.base
    }

    fn count(&self, account: &Account, bytes: isize) {
        account.meter.add(bytes);
        self.meter.add(bytes);
    }

    /// The limit that `request` crosses, of which `counted` bytes are in the meters already.
    fn shortage(&self, account: &Account, request: usize, counted: usize) -> Option<Shortage> {
        [(&account.meter, true), (&self.meter, false)].into_iter().find_map(|(meter, of_lease)| {
            let (limit, used) = (meter.limit.load(Relaxed), meter.live().saturating_sub(counted));
            (used.saturating_add(request) > limit).then_some(Shortage {
                limit: Some(limit),
                of_lease,
                used,
                request,
            })
        })
    }

    fn granted(&self, account: &Account, bytes: usize, visit: &Visit) {
        account.meter.note_peak();
        self.meter.note_peak();
        if let Some(shortage) = self.shortage(account, bytes, bytes) {
            visit.report(shortage);
        }
    }

    #[cold]
    fn system_refused(&self, request: usize, visit: &Visit) -> *mut c_void {
        visit.report(Shortage { limit: None, of_lease: false, used: self.meter.live(), request });
        ptr::null_mut()
    }

    /// A block for the visited account; null if there is none. `align` is a power of two.
    #[inline(always)]
    pub fn allocate(
        &self,
        context: &Context,
        account: &Account,
        size: usize,
        align: usize,
        kind: Request,
    ) -> *mut c_void {
        if kind == Request::Refusable && !context.visit.get().watcher.is_null() && account.is_faulted() {
            return self.system_refused(size, &context.visit.get());
        }
        if size >= LARGE && align <= page_size() {
            return self.allocate_span(account, size, kind, &context.visit.get());
        }
        if kind == Request::Refusable && size <= 1024 && align == 64 {
            // Small blocks whose size is a power of two are aligned to it.
            return context.shortcut.allocate(size.max(align).next_power_of_two());
        }
        let heap = account.heap.as_ptr();
        // SAFETY: the heap lives as long as the capsule, and the thread has a context. A size of at least 16
        // gives the alignment that `malloc` promises.
        let (block, usable) = unsafe {
            let block = match align {
                ..=16 => mi::mi_heap_malloc(heap, size.max(align)),
                _ => mi::mi_heap_malloc_aligned(heap, size, align),
            };
            (block, mi::mi_usable_size(block))
        };
        if block.is_null() {
            return self.system_refused(size, &context.visit.get());
        }
        context.shortcut.open(account);
        count_in_batch(context, usable as isize);
        block
    }

    #[inline(never)]
    fn allocate_span(&self, account: &Account, size: usize, kind: Request, visit: &Visit) -> *mut c_void {
        let len = size.min(1 << 60).next_multiple_of(page_size());
        let mut spans = lock(&self.spans);
        if !visit.watcher.is_null()
            && let Some(shortage @ Shortage { limit: Some(limit), .. }) =
                self.shortage(account, size.max(len), 0)
            && kind.may_refuse(size, limit, account.threads.load(Relaxed) != 0)
        {
            drop(spans);
            visit.report(shortage);
            return ptr::null_mut();
        }
        let headroom = account.meter.headroom().min(self.meter.headroom()).saturating_sub(len);
        let Some(start) = spans.take(account, visit, len, headroom) else {
            drop(spans);
            return self.system_refused(size, visit);
        };
        spans.blocks.insert(start, (len, visit.purpose, ptr::from_ref(account) as usize));
        self.count(account, len as isize);
        drop(spans);
        self.granted(account, len, visit);
        start as *mut c_void
    }

    /// The size of `block`, if it is from this heap.
    pub fn size_of(&self, block: *const c_void) -> Option<usize> {
        // SAFETY: `mi_heap_of` takes any address, and `mi_usable_size` gets only one of mimalloc's.
        unsafe {
            if !mi::mi_heap_of(block).is_null() {
                return Some(mi::mi_usable_size(block));
            }
        }
        lock(&self.spans).blocks.get(&(block as usize)).map(|&(len, ..)| len)
    }

    /// Frees `block` if it is from this heap, and says whether it was.
    ///
    /// # Safety
    /// `block` is a live block of some allocator, and is not used again.
    #[inline(always)]
    pub unsafe fn release(&self, context: &Context, block: *mut c_void) -> bool {
        // SAFETY: takes any address.
        let owner = unsafe { mi::mi_heap_of(block) };
        if owner.is_null() {
            return self.release_span(block as usize);
        }
        if self.doomed.load(Relaxed) {
            // A thread that is not inside asks each capsule in turn, and the block may be another's.
            let is_inside = context.visit.get().heap().is_some_and(|(visited, _)| ptr::eq(visited, self));
            context.shortcut.doomed.set(is_inside);
            return is_inside || self.base.and_later().any(|account| account.heap.as_ptr() == owner);
        }
        let free = || {
            let mut size = 0;
            // SAFETY: it is mimalloc's, and the caller is done with it.
            unsafe { mi::mi_ufree(block, &mut size) };
            -(size as isize)
        };
        if let Some((_, visited)) = context.visit.get().heap()
            && visited.heap.as_ptr() == owner
        {
            context.shortcut.open(visited);
            count_in_batch(context, free());
        } else if let Some(account) = self.base.and_later().find(|account| account.heap.as_ptr() == owner) {
            self.count(account, free());
        } else {
            return false;
        }
        true
    }

    #[inline(never)]
    fn release_span(&self, start: usize) -> bool {
        let mut spans = lock(&self.spans);
        let Some((len, purpose, account)) = spans.blocks.remove(&start) else { return false };
        spans.pools[purpose as usize].put_back(start, len);
        // SAFETY: accounts live as long as their heap.
        self.count(unsafe { &*(account as *const Account) }, -(len as isize));
        true
    }
}

impl Spans {
    /// `headroom` is how much more than this block the limits allow; free ranges are held to that too.
    fn take(&mut self, account: &Account, visit: &Visit, len: usize, headroom: usize) -> Option<usize> {
        let ([lasting, scratch], purpose) = (&mut self.pools, visit.purpose);
        let (pool, other) = if purpose == Purpose::Lasting { (lasting, scratch) } else { (scratch, lasting) };
        if let Some(start) = pool.reuse(len) {
            return Some(start);
        }
        // A load is judged by its peak, and a run by its speed.
        let keep = if purpose == Purpose::Lasting { 1 << 20 } else { pool.worth_keeping(len) };
        // A worker has no watcher, and its blocks count as lasting during a run too.
        if purpose == Purpose::Lasting && !visit.watcher.is_null() {
            account.heap.collect(true);
        }
        pool.shrink(keep.min(headroom));
        other.shrink(headroom - pool.free_bytes());
        if !pool.grow(len, false) {
            pool.purge();
            other.purge();
            pool.grow(len, true);
        }
        pool.reuse(len)
    }
}

impl Drop for Spans {
    fn drop(&mut self) {
        for (start, (len, purpose, _)) in std::mem::take(&mut self.blocks) {
            self.pools[purpose as usize].put_back(start, len);
        }
        self.pools.iter_mut().for_each(Pool::purge);
    }
}

impl Capsule {
    /// Says that the capsule is about to be dropped, so small blocks need not be freed one by one.
    pub fn doom(&self) {
        self.heap.doomed.store(true, Relaxed);
    }

    /// Gives free memory back to the system: that of loads, and with `scratch` that of runs too.
    pub fn trim(&self, scratch: bool) {
        if !self.heap.doomed.load(Relaxed) {
            lock(&self.heap.spans).pools.iter_mut().take(1 + usize::from(scratch)).for_each(Pool::purge);
            allocator::purge(|| self.heap.base.and_later().map(|account| &*account.heap));
        }
    }

    pub fn live(&self) -> usize {
        self.heap.meter.live()
    }

    pub fn reset_peak(&self) {
        self.heap.meter.reset_peak();
    }

    pub fn usage(&self) -> Usage {
        let heap = &self.heap;
        let sum = |of: fn(&Account) -> &AtomicUsize| heap.base.and_later().map(|a| of(a).load(Relaxed)).sum();
        let (mapped, threads): (usize, usize) = (sum(|a| &a.mapped), sum(|a| &a.threads));
        let (used, cached) = (lock(&heap.spans).pools.iter())
            .fold((0, 0), |(used, free), pool| (used + pool.used_bytes(), free + pool.free_bytes()));
        // Arenas are shared by every capsule, so each is told of all of them.
        let (arenas, resident) = allocator::footprint();
        let images: usize = self.modules().iter().map(|module| module.range().len()).sum();
        let live = heap.meter.live();
        let committed = (used + resident).max(live) + cached;
        Usage {
            live,
            peak: heap.meter.peak(),
            limit: heap.meter.limit.load(Relaxed),
            mapped,
            cached,
            committed,
            reserved: used + cached + arenas + mapped + images + threads * threads::STACK,
            threads,
        }
    }
}
