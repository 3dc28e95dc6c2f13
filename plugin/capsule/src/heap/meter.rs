//! A count of bytes, with its peak and its limit.

use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed};

pub struct Meter {
    /// Threads report in batches, so this can be a little off, and even negative.
    total: AtomicIsize,
    /// What `total` was at the last restart.
    zero: AtomicIsize,
    peak: AtomicUsize,
    limit: AtomicUsize,
}

impl Meter {
    pub fn new(limit: usize) -> Self {
        Self { total: 0.into(), zero: 0.into(), peak: 0.into(), limit: limit.into() }
    }

    /// Counts from zero again. Bytes that were counted before may still be taken off.
    pub fn restart(&self) {
        self.zero.store(self.total.load(Relaxed), Relaxed);
        self.reset_peak();
    }

    /// Counts `bytes` that were never added, until the next restart.
    pub fn assume(&self, bytes: usize) {
        self.zero.fetch_sub(bytes as isize, Relaxed);
        self.note_peak();
    }

    #[inline]
    pub fn live(&self) -> usize {
        (self.total.load(Relaxed) - self.zero.load(Relaxed)).max(0) as usize
    }

    #[inline]
    pub fn add(&self, bytes: isize) {
        self.total.fetch_add(bytes, Relaxed);
    }

    #[inline]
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

    #[inline]
    pub fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: usize) {
        self.limit.store(limit, Relaxed);
    }

    /// How many more bytes the limit allows.
    pub fn headroom(&self) -> usize {
        self.limit().saturating_sub(self.live())
    }
}
