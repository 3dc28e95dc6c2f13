//! What an engine or a model costs.

use ebb_ffi::ebb_memory;

/// What an engine or a model costs. `live_bytes` is `weights_bytes + scratch_bytes + result_bytes`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Memory {
    /// Allocated and not freed: tensors, weights and the runtime's own objects. Limits apply to this.
    pub live_bytes: u64,
    /// The most that `live_bytes` has been since the start, the load or the last reset.
    pub peak_bytes: u64,
    /// File-backed weights.
    pub mapped_bytes: u64,
    /// Weights and graphs; for an engine, also the runtime's own state.
    pub weights_bytes: u64,
    /// Held by runs under way, and what operators keep between runs.
    pub scratch_bytes: u64,
    /// Outputs and values that you hold.
    pub result_bytes: u64,
    /// Free, and kept for the next run until [`trim`](crate::Engine::trim). 0 for a model.
    pub cached_bytes: u64,
    /// Private heap that is backed by memory: live, cached and the allocator's slack.
    pub committed_bytes: u64,
    /// Address space: heap, mapped weights, stacks and, for an engine, the runtime's code.
    pub reserved_bytes: u64,
    /// The limit in force.
    pub limit_bytes: Option<u64>,
    /// Threads that Ebb has started for it. Callers are not counted.
    pub threads: u32,
}

impl Memory {
    pub(crate) fn from_raw(raw: ebb_memory) -> Self {
        Self {
            live_bytes: raw.live_bytes,
            peak_bytes: raw.peak_bytes,
            mapped_bytes: raw.mapped_bytes,
            weights_bytes: raw.weights_bytes,
            scratch_bytes: raw.scratch_bytes,
            result_bytes: raw.result_bytes,
            cached_bytes: raw.cached_bytes,
            committed_bytes: raw.committed_bytes,
            reserved_bytes: raw.reserved_bytes,
            limit_bytes: (raw.limit_bytes != u64::MAX).then_some(raw.limit_bytes),
            threads: raw.threads,
        }
    }
}
