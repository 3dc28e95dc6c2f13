//! How much may be left behind.

use std::fmt;

use super::{Figures, Metric};

/// The most that each metric may rise. The default is what Ebb promises after unload: 256 KiB of anonymous
/// memory, 32 KiB of libc heap, and nothing else. File-backed memory has no limit, since the kernel pages the
/// host's own code in as it runs and can drop it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thresholds([Option<u64>; Metric::ALL.len()]);

impl Default for Thresholds {
    fn default() -> Self {
        Self([Some(0); _])
            .with(Metric::AnonymousMemory, 256 << 10)
            .with(Metric::LibcHeap, 32 << 10)
            .without(Metric::FileMemory)
    }
}

impl Thresholds {
    /// No limits at all, to build on.
    pub fn none() -> Self {
        Self([None; _])
    }

    /// Lets `metric` rise by at most `limit`.
    #[must_use]
    pub fn with(mut self, metric: Metric, limit: u64) -> Self {
        self.0[metric as usize] = Some(limit);
        self
    }

    /// Lets `metric` rise freely.
    #[must_use]
    pub fn without(mut self, metric: Metric) -> Self {
        self.0[metric as usize] = None;
        self
    }

    /// The limit on `metric`, if it has one.
    pub fn limit(&self, metric: Metric) -> Option<u64> {
        self.0[metric as usize]
    }

    /// The metrics that rose by more than their limits. It allocates nothing.
    pub fn excesses(&self, change: &Figures) -> impl Iterator<Item = Excess> {
        change.iter().filter_map(|(metric, change)| {
            let limit = self.limit(metric)?;
            (u64::try_from(change).ok()? > limit).then_some(Excess { metric, change, limit })
        })
    }
}

/// A metric that rose by more than its threshold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Excess {
    /// What rose.
    pub metric: Metric,
    /// By how much.
    pub change: i64,
    /// The most that was allowed.
    pub limit: u64,
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { metric, change, limit } = *self;
        write!(f, "{metric} {:+} (limit {:+})", metric.amount(change), metric.amount(limit as i64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_is_inclusive_and_a_fall_is_no_excess() {
        let mut change = Figures::default();
        change[Metric::AnonymousMemory] = 256 << 10;
        change[Metric::LibcHeap] = (32 << 10) + 1;
        change[Metric::FileMemory] = 1 << 30;
        change[Metric::Threads] = -1;
        let over: Vec<_> = Thresholds::default().excesses(&change).map(|excess| excess.metric).collect();
        assert_eq!(over, [Metric::LibcHeap]);
    }
}
