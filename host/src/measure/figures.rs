//! The numbers that describe a process, and how they are printed.

use std::ops::{Index, IndexMut, Sub};
use std::{fmt, io};

use super::probes;

/// One thing that is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// Bytes of address space. The main stack is left out, since it grows with the deepest call and never shrinks.
    VirtualSize,
    /// Resident bytes that no file backs.
    AnonymousMemory,
    /// Resident bytes of mapped files and shared memory.
    FileMemory,
    /// Bytes in use in glibc's `malloc`. It does not see a replacement such as jemalloc.
    LibcHeap,
    /// Lines of `/proc/self/maps`, the main stack aside.
    Mappings,
    /// Threads that have not begun to exit.
    Threads,
    /// Open file descriptors.
    Descriptors,
    /// Keys from `pthread_key_create`.
    Keys,
}

impl Metric {
    /// Every metric, in the order of reports.
    pub const ALL: &[Metric] = &[
        Self::VirtualSize,
        Self::AnonymousMemory,
        Self::FileMemory,
        Self::LibcHeap,
        Self::Mappings,
        Self::Threads,
        Self::Descriptors,
        Self::Keys,
    ];

    /// A stable name for machines, such as `virtual_bytes`.
    pub fn key(self) -> &'static str {
        self.names().0
    }

    /// Whether it counts bytes rather than things.
    pub fn is_bytes(self) -> bool {
        self.key().ends_with("_bytes")
    }

    /// Wraps a value of this metric for printing.
    pub fn amount(self, value: i64) -> Amount {
        Amount { value, bytes: self.is_bytes() }
    }

    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::VirtualSize => ("virtual_bytes", "virtual size"),
            Self::AnonymousMemory => ("anonymous_bytes", "anonymous memory"),
            Self::FileMemory => ("file_bytes", "file-backed memory"),
            Self::LibcHeap => ("heap_bytes", "libc heap"),
            Self::Mappings => ("mappings", "mappings"),
            Self::Threads => ("threads", "threads"),
            Self::Descriptors => ("descriptors", "descriptors"),
            Self::Keys => ("keys", "pthread keys"),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names().1)
    }
}

/// A value that prints with its unit: `1.5 MiB`, or with `{:+}`, `+1.5 MiB`.
#[derive(Clone, Copy, Debug)]
pub struct Amount {
    value: i64,
    bytes: bool,
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = self.value.unsigned_abs();
        let scaled = |shift: u32| size as f64 / (1u64 << shift) as f64;
        let text = match size {
            _ if !self.bytes || size == 0 => size.to_string(),
            ..0x400 => format!("{size} B"),
            0x400..0x2800 if !size.is_multiple_of(1024) => format!("{:.1} KiB", scaled(10)),
            0x400..0x10_0000 => format!("{:.0} KiB", scaled(10)),
            0x10_0000..0x4000_0000 => format!("{:.1} MiB", scaled(20)),
            _ => format!("{:.2} GiB", scaled(30)),
        };
        f.pad_integral(self.value >= 0, "", &text)
    }
}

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
        probes::measure(&mut |_| Ok(()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_print_with_sign_unit_and_width() {
        let bytes = |value| Metric::LibcHeap.amount(value);
        assert_eq!(format!("{:+} {} {:+}", bytes(0), bytes(1536), bytes(-4096)), "+0 1.5 KiB -4 KiB");
        assert_eq!(format!("{:>+10}|{}", bytes(64 << 20), Metric::Keys.amount(2048)), " +64.0 MiB|2048");
    }
}
