//! Accounts: who a capsule's memory and threads are charged to, and their limits.

use crate::capsule::Capsule;
use crate::error::{Result, error};
use crate::lock;
use once_cell::race::OnceBox;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize};
use std::{iter, ptr};

/// A count of bytes with its peak and its limit.
#[derive(Default)]
pub struct Meter {
    /// Threads report in batches, so this can be a little off, and even negative.
    live: AtomicIsize,
    /// What `live` was when its present holder began.
    zero: AtomicIsize,
    peak: AtomicUsize,
    pub limit: AtomicUsize,
}

impl Meter {
    pub fn live(&self) -> usize {
        (self.live.load(Relaxed) - self.zero.load(Relaxed)).max(0) as usize
    }

    pub fn add(&self, bytes: isize) {
        self.live.fetch_add(bytes, Relaxed);
    }

    pub fn note_peak(&self) {
        let live = self.live();
        if live > self.peak.load(Relaxed) {
            self.peak.fetch_max(live, Relaxed);
        }
    }

    pub fn peak(&self) -> usize {
        self.peak.load(Relaxed).max(self.live())
    }

    pub fn reset_peak(&self) {
        self.peak.store(self.live(), Relaxed);
    }

    pub fn headroom(&self) -> usize {
        self.limit.load(Relaxed).saturating_sub(self.live())
    }
}

/// Refusable allocations to fail on purpose, counted from 1.
#[derive(Clone, Copy, Default)]
pub struct Fault {
    pub first: u64,
    pub lasting: bool,
}

/// Each account has its own mimalloc heap, so a block tells whose it is. The private code builds globals
/// lazily, under whichever account is current, so a heap is destroyed only with its capsule. When a lease
/// ends, the account is kept for the next.
pub struct Account {
    pub(super) heap: ManuallyDrop<mimalloc::Heap>,
    pub(super) meter: Meter,
    pub(in crate::capsule) mapped: AtomicUsize,
    pub(in crate::capsule) threads: AtomicUsize,
    fault: AtomicU64,
    fault_lasts: AtomicBool,
    refusable_count: AtomicU64,
    leased: AtomicBool,
    next: OnceBox<Account>,
}

impl Account {
    pub(super) fn new() -> Result<Self> {
        let heap =
            mimalloc::Heap::try_new().ok_or_else(|| error!(EBB_OUT_OF_MEMORY, "cannot create a heap"))?;
        Ok(Self {
            heap: ManuallyDrop::new(heap),
            meter: Meter { limit: usize::MAX.into(), ..Meter::default() },
            mapped: 0.into(),
            threads: 0.into(),
            fault: 0.into(),
            fault_lasts: false.into(),
            refusable_count: 0.into(),
            leased: true.into(),
            next: OnceBox::new(),
        })
    }

    /// This account and all made after it.
    pub(super) fn and_later(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |account| account.next.get())
    }

    /// Counts a refusable allocation, and says whether it is one to fail.
    #[inline]
    pub(super) fn is_faulted(&self) -> bool {
        let first = self.fault.load(Relaxed);
        first != 0 && {
            let number = self.refusable_count.fetch_add(1, Relaxed) + 1;
            number == first || (number > first && self.fault_lasts.load(Relaxed))
        }
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        // SAFETY: accounts drop only with their capsule, whose code has stopped for good. `Heap`'s own drop,
        // which would keep the live blocks, never runs.
        unsafe { mimalloc::sys::mi_heap_destroy(self.heap.as_ptr()) };
    }
}

/// What a capsule or a lease uses, in bytes.
#[derive(Default)]
pub struct Usage {
    pub live: usize,
    pub peak: usize,
    pub limit: usize,
    pub mapped: usize,
    pub cached: usize,
    pub committed: usize,
    pub reserved: usize,
    pub threads: usize,
}

/// The use of one account.
pub struct Lease {
    capsule: Arc<Capsule>,
    account: usize,
}

impl Capsule {
    pub fn lease(self: &Arc<Self>, limit: usize, fault: Fault) -> Result<Lease> {
        let _alone = lock(&self.heap.leasing);
        let mut account = self.heap.base();
        while account.leased.swap(true, Acquire) {
            account = account.next.get_or_try_init(|| {
                Account::new().inspect(|new| new.leased.store(false, Relaxed)).map(Box::new)
            })?;
        }
        account.meter.zero.store(account.meter.live.load(Relaxed), Relaxed);
        account.meter.reset_peak();
        account.meter.limit.store(limit, Relaxed);
        account.refusable_count.store(0, Relaxed);
        account.fault.store(fault.first, Relaxed);
        account.fault_lasts.store(fault.lasting, Relaxed);
        Ok(Lease { capsule: self.clone(), account: ptr::from_ref(account) as usize })
    }
}

impl Lease {
    fn account(&self) -> &Account {
        // SAFETY: leased accounts are boxed, and live as long as their capsule, which `self` keeps.
        unsafe { &*(self.account as *const Account) }
    }

    pub(in crate::capsule) fn account_in(&self, capsule: &Capsule) -> &Account {
        assert!(ptr::eq(&*self.capsule, capsule), "a lease is used in its own capsule");
        self.account()
    }

    pub fn usage(&self) -> Usage {
        let account = self.account();
        let (live, mapped) = (account.meter.live(), account.mapped.load(Relaxed));
        let threads = account.threads.load(Relaxed);
        Usage {
            live,
            peak: account.meter.peak(),
            limit: account.meter.limit.load(Relaxed).min(self.capsule.heap.meter.limit.load(Relaxed)),
            mapped,
            cached: 0,
            committed: live,
            reserved: live + mapped + threads * crate::capsule::threads::STACK,
            threads,
        }
    }

    pub fn reset_peak(&self) {
        self.account().meter.reset_peak();
    }

    /// What would be short if `request` more bytes were charged.
    pub fn shortage(&self, request: usize) -> Option<super::Shortage> {
        self.capsule.heap.shortage(self.account(), request, 0)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.account().meter.limit.store(usize::MAX, Relaxed);
        self.account().leased.store(false, Release);
    }
}
