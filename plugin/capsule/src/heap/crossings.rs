//! The limits that threads with no watcher have crossed. Such threads are mostly workers, whose callers must hear of it.
#![forbid(unsafe_code)]

use super::watcher::Shortage;
use ebb_guest::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub struct Crossings {
    /// Relaxed is enough, since a caller that has waited for a worker sees what that did.
    count: AtomicUsize,
    last: Mutex<Option<Shortage>>,
}

impl Crossings {
    #[cold]
    pub(super) fn note(&self, shortage: Shortage) {
        *lock(&self.last) = Some(shortage);
        self.count.fetch_add(1, Relaxed);
    }

    /// Runs `work`, and gives the last crossing that was noted meanwhile.
    #[inline]
    pub fn during<R>(&self, work: impl FnOnce() -> R) -> (R, Option<Shortage>) {
        let before = self.count.load(Relaxed);
        let result = work();
        (result, if self.count.load(Relaxed) == before { None } else { *lock(&self.last) })
    }
}
