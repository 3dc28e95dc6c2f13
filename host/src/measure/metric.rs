//! The things that are measured, and how an amount of one is printed.

use std::fmt;

/// One thing that is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metric {
    /// Bytes of address space. The main stack is left out, since it grows with the deepest call and never
    /// shrinks.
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
        self.names().key
    }

    /// Whether it counts bytes rather than things.
    pub fn is_bytes(self) -> bool {
        self.key().ends_with("_bytes")
    }

    /// Wraps a value of this metric for printing.
    pub fn amount(self, value: i64) -> Amount {
        Amount { value, is_bytes: self.is_bytes() }
    }

    fn names(self) -> Names {
        let (key, label) = match self {
            Self::VirtualSize => ("virtual_bytes", "virtual size"),
            Self::AnonymousMemory => ("anonymous_bytes", "anonymous memory"),
            Self::FileMemory => ("file_bytes", "file-backed memory"),
            Self::LibcHeap => ("heap_bytes", "libc heap"),
            Self::Mappings => ("mappings", "mappings"),
            Self::Threads => ("threads", "threads"),
            Self::Descriptors => ("descriptors", "descriptors"),
            Self::Keys => ("keys", "pthread keys"),
        };
        Names { key, label }
    }
}

struct Names {
    /// For machines.
    key: &'static str,
    /// For people.
    label: &'static str,
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.names().label)
    }
}

/// A value that prints with its unit: `1.5 MiB`, or with `{:+}`, `+1.5 MiB`.
#[derive(Clone, Copy, Debug)]
pub struct Amount {
    value: i64,
    is_bytes: bool,
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KIB: u64 = 1 << 10;
        const MIB: u64 = 1 << 20;
        const GIB: u64 = 1 << 30;
        let size = self.value.unsigned_abs();
        let scaled = |unit: u64| size as f64 / unit as f64;
        let text = match size {
            _ if !self.is_bytes || size == 0 => size.to_string(),
            ..KIB => format!("{size} B"),
            KIB..MIB if size < 10 * KIB && !size.is_multiple_of(KIB) => format!("{:.1} KiB", scaled(KIB)),
            KIB..MIB => format!("{:.0} KiB", scaled(KIB)),
            MIB..GIB => format!("{:.1} MiB", scaled(MIB)),
            GIB.. => format!("{:.2} GiB", scaled(GIB)),
        };
        f.pad_integral(self.value >= 0, "", &text)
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
