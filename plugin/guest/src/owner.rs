//! Which process the library's state belongs to. A forked child inherits the state, but not the ownership.

use once_cell::race::OnceRef;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub trait Ownership {
    /// Whether this process has claimed the state.
    fn is_ours(&self) -> bool;
    fn claim(&self);
}

pub struct Owner {
    pid: AtomicU32,
    /// Not zero in the owner, and cleared by the kernel in a child. It saves each call a `getpid`, and is right
    /// in a new pid namespace, where a child can have its parent's pid.
    mark: OnceRef<'static, AtomicU32>,
    /// The last number that was drawn for the mark, here or in an ancestor.
    last_mark: AtomicU32,
}

pub static OWNER: Owner =
    Owner { pid: AtomicU32::new(0), mark: OnceRef::new(), last_mark: AtomicU32::new(0) };

/// A number that tells this process from those that it was forked from. Ask only inside a call.
#[inline]
pub fn process_number() -> u32 {
    OWNER.mark.get().unwrap_or(&OWNER.pid).load(Acquire)
}

impl Owner {
    /// Starts to use the mark, where the kernel offers one. The process must have claimed the state.
    pub fn watch_forks(&self) {
        if let Some(mark) = ebb_sys::process::number_cleared_by_fork() {
            self.set(mark);
            self.mark.get_or_init(|| mark);
        }
    }

    /// Of several threads that claim at once, the first decides.
    fn set(&self, mark: &AtomicU32) {
        let _ = mark.compare_exchange(0, self.last_mark.fetch_add(1, Relaxed) + 1, AcqRel, Acquire);
    }
}

impl Ownership for Owner {
    #[inline]
    fn is_ours(&self) -> bool {
        match self.mark.get() {
            Some(mark) => mark.load(Acquire) != 0,
            None => self.pid.load(Acquire) == std::process::id(),
        }
    }

    fn claim(&self) {
        self.pid.store(std::process::id(), Release);
        if let Some(mark) = self.mark.get() {
            self.set(mark);
        }
    }
}
