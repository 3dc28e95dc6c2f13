//! How live memory divides into weights, scratch and results.

use ebb_capsule::{Account, Purpose, Usage};
use ebb_ffi::ebb_memory;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The live bytes that are not weights.
#[derive(Clone, Copy, Default)]
pub struct Transient {
    pub scratch: usize,
    pub results: usize,
}

impl std::ops::Add for Transient {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { scratch: self.scratch + other.scratch, results: self.results + other.results }
    }
}

/// What one model uses. Its results share this, since they outlive it.
pub struct ModelUsage {
    pub account: Account,
    /// What was live when the load ended. Until then, everything is weights.
    weight_bytes: AtomicUsize,
    pub result_bytes: AtomicUsize,
}

impl ModelUsage {
    pub fn new(account: Account) -> Self {
        Self { account, weight_bytes: usize::MAX.into(), result_bytes: 0.into() }
    }

    pub fn note_load_ended(&self) {
        self.weight_bytes.store(self.account.usage().live, Relaxed);
    }

    /// For a further handle to a model: its weights count here as if this one had loaded them too.
    pub fn note_weights_are_shared_with(&self, first: &Self) {
        self.account.count_as_own(first.weight_bytes.load(Relaxed));
        self.note_load_ended();
    }

    pub fn memory(&self) -> ebb_memory {
        let usage = self.account.usage();
        report(&usage, self.transient(&usage))
    }

    /// The same, with the threads and the mapped files of the handle that loaded the model.
    pub fn memory_beside(&self, first: &Self) -> ebb_memory {
        let (mut usage, shared) = (self.account.usage(), first.account.usage());
        usage.threads += shared.threads;
        usage.mapped += shared.mapped;
        usage.reserved += shared.reserved - shared.live;
        report(&usage, self.transient(&usage))
    }

    pub fn transient(&self, usage: &Usage) -> Transient {
        let results = self.result_bytes.load(Relaxed).min(usage.live);
        Transient { scratch: (usage.live - results).saturating_sub(self.weight_bytes.load(Relaxed)), results }
    }
}

/// A model's hold on its figures. Whatever was freed before this drops goes back to the system.
pub struct TrimOnDrop(pub Arc<ModelUsage>);

impl Deref for TrimOnDrop {
    type Target = Arc<ModelUsage>;

    fn deref(&self) -> &Arc<ModelUsage> {
        &self.0
    }
}

impl Drop for TrimOnDrop {
    fn drop(&mut self) {
        self.account.trim(&[Purpose::Lasting, Purpose::Scratch]);
    }
}

/// The figures are read one after another while runs go on, so they are clamped to add up.
pub fn report(usage: &Usage, transient: Transient) -> ebb_memory {
    let results = transient.results.min(usage.live);
    let scratch = transient.scratch.min(usage.live - results);
    ebb_memory {
        threads: usage.threads as u32,
        live_bytes: usage.live as u64,
        peak_bytes: usage.peak.max(usage.live) as u64,
        mapped_bytes: usage.mapped as u64,
        weights_bytes: (usage.live - results - scratch) as u64,
        scratch_bytes: scratch as u64,
        result_bytes: results as u64,
        cached_bytes: usage.cached as u64,
        committed_bytes: usage.committed as u64,
        reserved_bytes: usage.reserved as u64,
        limit_bytes: usage.limit as u64,
        ..ebb_memory::default()
    }
}
