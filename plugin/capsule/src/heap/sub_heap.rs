//! Sub-heaps: what an account is made of.
//!
//! Each has a mimalloc heap of its own, so the address of a block tells whom to credit when it is freed. The
//! library builds globals lazily, under whichever account is current, so a sub-heap can be destroyed only with
//! its capsule. When an account closes, its sub-heap is kept for the next.

use super::meter::Meter;
use crate::error::{Error, ErrorKind, Result};
use ebb_guest::Context;
use ebb_guest::heap::SmallHeap;
use once_cell::race::OnceBox;
use std::iter;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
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
    first_fault: AtomicU64,
    fault_repeats: AtomicBool,
    refusable_requests: AtomicU64,
    is_taken: AtomicBool,
    next: OnceBox<Arc<SubHeap>>,
}

impl SubHeap {
    /// One that is taken, and has no limit.
    pub(super) fn new(context: &Context) -> Result<Arc<Self>> {
        let no_memory = || Error { kind: ErrorKind::OutOfMemory, message: "cannot create a heap".into() };
        Ok(Arc::new(Self {
            small: SmallHeap::new(context).ok_or_else(no_memory)?,
            meter: Meter::new(usize::MAX),
            mapped: 0.into(),
            threads: 0.into(),
            first_fault: 0.into(),
            fault_repeats: false.into(),
            refusable_requests: 0.into(),
            is_taken: true.into(),
            next: OnceBox::new(),
        }))
    }

    /// This one and all that were made after it.
    pub(super) fn and_later(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Self>> {
        iter::successors(Some(self), |sub_heap| sub_heap.next.get())
    }

    /// Takes the first one on the list that is free, or else adds one. Callers must take turns.
    pub(super) fn take_from_list(self: &Arc<Self>, context: &Context) -> Result<Arc<Self>> {
        let mut last = self;
        for sub_heap in self.and_later() {
            if !sub_heap.is_taken.swap(true, Acquire) {
                return Ok(sub_heap.clone());
            }
            last = sub_heap;
        }
        let new = Self::new(context)?;
        last.next.get_or_init(|| Box::new(new.clone()));
        Ok(new)
    }

    /// Starts its figures afresh, for a new account.
    pub(super) fn restart(&self, limit: usize, fault: Fault) {
        self.meter.restart();
        self.meter.set_limit(limit);
        self.refusable_requests.store(0, Relaxed);
        self.first_fault.store(fault.first, Relaxed);
        self.fault_repeats.store(fault.repeats, Relaxed);
    }

    pub fn give_back(&self) {
        self.meter.set_limit(usize::MAX);
        self.is_taken.store(false, Release);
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
