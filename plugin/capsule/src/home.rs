//! The process in which a capsule can be used.

use ebb_guest::process_number;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// The process that a capsule's threads are in. The child of a fork has none of them, so it can take over only a
/// capsule that had none.
pub struct Home {
    process: AtomicU32,
    threads: AtomicUsize,
    is_kept_from_children: AtomicBool,
}

impl Home {
    /// The calling process.
    pub fn here() -> Self {
        Self { process: process_number().into(), threads: 0.into(), is_kept_from_children: false.into() }
    }

    /// Whether this process may use the capsule. It is async-signal-safe.
    #[inline]
    pub fn is_here(&self) -> bool {
        self.process.load(SeqCst) == process_number() || self.take_over()
    }

    #[cold]
    fn take_over(&self) -> bool {
        if self.threads.load(SeqCst) == 0 && !self.is_kept_from_children.load(SeqCst) {
            self.process.store(process_number(), SeqCst);
        }
        // Another thread may have taken it over, and have started the threads that were just counted.
        self.process.load(SeqCst) == process_number()
    }

    /// Keeps every child from using the capsule, as for code whose threads cannot be counted.
    pub fn keep_from_children(&self) {
        self.is_kept_from_children.store(true, SeqCst);
    }

    pub(crate) fn add_thread(&self) {
        self.threads.fetch_add(1, SeqCst);
    }

    pub(crate) fn remove_thread(&self) {
        self.threads.fetch_sub(1, SeqCst);
    }
}
