//! Sub-heaps: what an account is made of.
//!
//! Each has a mimalloc heap of its own, so the address of a block tells whom to credit when it is freed. The
//! library builds globals lazily, under whichever account is current, so a sub-heap can be destroyed only with
//! its capsule. When an account closes, its sub-heap is kept for the next.

use super::crossings::Crossings;
use super::meter::Meter;
use crate::error::{Error, ErrorKind, Result};
use ebb_guest::Context;
use ebb_guest::heap::SmallHeap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// Refusable allocations to fail on purpose, for tests.
#[derive(Clone, Copy, Default)]
pub struct Fault {
    /// Which one fails, counted from 1; 0 for none.
    pub first: u64,
    /// Whether all later ones fail too.
    pub repeats: bool,
}

pub struct SubHeap {
    pub(super) small: SmallHeap,
    pub meter: Meter,
    /// Bytes of served files that are mapped.
    pub mapped: AtomicUsize,
    pub threads: AtomicUsize,
    /// Whether threads that are charged elsewhere do work for it.
    pub borrows_workers: AtomicBool,
    /// The size of a block that the system refused to a thread that has no watcher, or 0.
    pub unreported_refusal: AtomicUsize,
    pub crossings: Crossings,
    first_fault: AtomicU64,
    fault_repeats: AtomicBool,
    refusable_requests: AtomicU64,
}

impl SubHeap {
    /// One that has no limit.
    pub(super) fn new(context: &Context) -> Result<Arc<Self>> {
        let no_memory = || Error { kind: ErrorKind::OutOfMemory, message: "cannot create a heap".into() };
        Ok(Arc::new(Self {
            small: SmallHeap::new(context).ok_or_else(no_memory)?,
            meter: Meter::new(usize::MAX),
            mapped: 0.into(),
            threads: 0.into(),
            borrows_workers: false.into(),
            unreported_refusal: 0.into(),
            crossings: Crossings::default(),
            first_fault: 0.into(),
            fault_repeats: false.into(),
            refusable_requests: 0.into(),
        }))
    }

    /// Starts its figures afresh, for a new account.
    pub(super) fn restart(&self, limit: usize, fault: Fault) {
        self.meter.restart();
        self.meter.set_limit(limit);
        self.borrows_workers.store(false, Relaxed);
        self.unreported_refusal.store(0, Relaxed);
        self.refusable_requests.store(0, Relaxed);
        self.first_fault.store(fault.first, Relaxed);
        self.fault_repeats.store(fault.repeats, Relaxed);
    }

    /// Counts a refusable request, and says whether it is one to fail.
    #[inline]
    pub(super) fn next_request_fails(&self) -> bool {
        let first = self.first_fault.load(Relaxed);
        if first == 0 {
            return false;
        }
        let number = self.refusable_requests.fetch_add(1, Relaxed) + 1;
        number == first || (number > first && self.fault_repeats.load(Relaxed))
    }
}
