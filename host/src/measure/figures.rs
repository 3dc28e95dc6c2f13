//! The numbers that describe a process.

use std::ops::{Index, IndexMut, Sub};
use std::{fmt, io};

use super::Metric;
use super::probes::{self, Visitor};

/// A value for each [`Metric`]: the state of the process or, after a subtraction, a change.
///
/// ```
/// use ebb_host::measure::{Figures, Metric};
///
/// assert!(Figures::now()?[Metric::Threads] >= 1);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Figures([i64; Metric::ALL.len()]);

impl Figures {
    /// Measures this process. It holds no resource, so a long series of them costs only its own size.
    ///
    /// # Errors
    /// When `/proc` is not mounted or no descriptor is free.
    pub fn now() -> io::Result<Self> {
        Self::measure(&mut |_| Ok(()))
    }

    /// Measures this process, and shows `visit` each item that it counts.
    pub(super) fn measure(visit: Visitor<'_>) -> io::Result<Self> {
        let mut figures = Self::default();
        figures[Metric::LibcHeap] = probes::libc_heap() as i64;
        figures[Metric::Threads] = probes::threads(visit)?;
        figures[Metric::Descriptors] = probes::descriptors(visit)?;
        figures[Metric::Keys] = probes::keys(visit)?;
        let address_space = probes::address_space(visit)?;
        figures[Metric::VirtualSize] = address_space.bytes;
        figures[Metric::Mappings] = address_space.mappings;
        // Last, so that the stack pages that the other probes touch are part of every baseline.
        let resident = probes::resident()?;
        figures[Metric::AnonymousMemory] = resident.anonymous;
        figures[Metric::FileMemory] = resident.file_backed;
        Ok(figures)
    }

    /// Resident memory, anonymous and file-backed together, in bytes.
    pub fn resident_bytes(&self) -> i64 {
        self[Metric::AnonymousMemory] + self[Metric::FileMemory]
    }

    /// Each metric with its value.
    pub fn iter(&self) -> impl Iterator<Item = (Metric, i64)> {
        Metric::ALL.iter().map(|&metric| (metric, self[metric]))
    }
}

impl Index<Metric> for Figures {
    type Output = i64;

    fn index(&self, metric: Metric) -> &i64 {
        &self.0[metric as usize]
    }
}

impl IndexMut<Metric> for Figures {
    fn index_mut(&mut self, metric: Metric) -> &mut i64 {
        &mut self.0[metric as usize]
    }
}

impl Sub for Figures {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self(std::array::from_fn(|i| self.0[i] - earlier.0[i]))
    }
}

impl fmt::Debug for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter().map(|(metric, value)| (metric.key(), value))).finish()
    }
}

/// One line; `{:+}` gives each value a sign.
impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (i, (metric, value)) in self.iter().enumerate() {
            write!(f, "{}{metric} ", if i == 0 { "" } else { ", " })?;
            metric.amount(value).fmt(f)?;
        }
        Ok(())
    }
}
