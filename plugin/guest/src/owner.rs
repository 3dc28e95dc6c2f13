//! Which process the library's state belongs to. A forked child inherits the state, but not the ownership.

use once_cell::race::OnceRef;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

pub trait Ownership {
    /// Whether this process has claimed the state.
    fn is_ours(&self) -> bool;
    fn claim(&self);
}

pub struct Owner {
    pid: AtomicU32,
    /// True in the owner, and cleared by the kernel in a child. It saves each call a `getpid`, and is right
    /// in a new pid namespace, where a child can have its parent's number.
    flag: OnceRef<'static, AtomicBool>,
}

pub static OWNER: Owner = Owner { pid: AtomicU32::new(0), flag: OnceRef::new() };

impl Owner {
    /// Starts to use the flag, where the kernel offers one. The process must have claimed the state.
    pub fn watch_forks(&self) {
        if let Some(flag) = ebb_sys::process::flag_cleared_by_fork() {
            flag.store(true, Release);
            self.flag.get_or_init(|| flag);
        }
    }
}

impl Ownership for Owner {
    #[inline]
    fn is_ours(&self) -> bool {
        match self.flag.get() {
            Some(flag) => flag.load(Acquire),
            None => self.pid.load(Acquire) == std::process::id(),
        }
    }

    fn claim(&self) {
        self.pid.store(std::process::id(), Release);
        if let Some(flag) = self.flag.get() {
            flag.store(true, Release);
        }
    }
}
