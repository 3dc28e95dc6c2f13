//! A lock that is never waited for.

use crate::sync::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Whoever takes it sees all that its last holder did.
pub struct InUse(AtomicBool);

impl InUse {
    pub fn taken() -> Self {
        Self(AtomicBool::new(true))
    }

    #[inline]
    pub fn try_take(&self) -> bool {
        // Looking first keeps a search from writing to the cache lines of other threads.
        !self.0.load(Relaxed) && !self.0.swap(true, Acquire)
    }

    #[inline]
    pub fn release(&self) {
        self.0.store(false, Release);
    }
}
