//! The count of the library's users: calls under way, and whatever outlives a call and needs its memory.
//!
//! The count decides two things. The library's memory is unmapped only while it is zero. And a forked child
//! may take the state over only if it was zero at the fork: otherwise threads that the child does not have
//! may hold locks and contexts.

use crate::owner::Ownership;
use crate::sync::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Why a call may not begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// This process is the child of a fork that was made while the library was in use.
    Forked,
    /// The library's destructor has run, as it does when the process exits.
    Unloaded,
    /// This thread is inside a call already.
    InCallback,
    /// The table of threads has no room for this one at the moment.
    TooManyThreads,
    /// The system refused the memory for a context or for the allocator.
    OutOfMemory,
}

/// Added to the count once the library's memory is to be unmapped.
const CLOSED: usize = 1 << 63;

#[derive(Default)]
pub struct Users {
    count: AtomicUsize,
}

#[cfg(not(test))]
pub static USERS: Users = Users { count: AtomicUsize::new(0) };
#[cfg(test)]
loom::lazy_static! { pub static ref USERS: Users = Users::default(); }

/// Keeps the library's memory from being unmapped.
#[must_use]
pub struct User<'a>(&'a Users);

impl Users {
    #[inline]
    pub fn enter(&self, owner: &impl Ownership) -> Result<User<'_>, Refusal> {
        if !owner.is_ours() {
            self.take_over(owner)?;
        }
        let before = self.count.fetch_add(1, AcqRel);
        let user = User(self);
        if before & CLOSED == 0 { Ok(user) } else { Err(Refusal::Unloaded) }
    }

    #[cold]
    fn take_over(&self, owner: &impl Ownership) -> Result<(), Refusal> {
        let has_users = self.count.load(Acquire) & !CLOSED != 0;
        // A thread of this process is counted only after it has claimed the state. So if there are users and
        // still no claim, they are the parent's.
        if has_users && !owner.is_ours() {
            return Err(Refusal::Forked);
        }
        owner.claim();
        Ok(())
    }

    /// One more user, for a caller that is inside a call and so is counted itself.
    pub fn add(&self) -> User<'_> {
        self.count.fetch_add(1, Relaxed);
        User(self)
    }

    /// Refuses every later user, unless there is one now. True only the first time that it succeeds.
    pub fn close(&self) -> bool {
        self.count.compare_exchange(0, CLOSED, Acquire, Relaxed).is_ok()
    }
}

impl Drop for User<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.count.fetch_sub(1, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::AtomicBool;
    use crate::sync::model;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use loom::thread::spawn;

    impl Ownership for AtomicBool {
        fn is_ours(&self) -> bool {
            self.load(Acquire)
        }

        fn claim(&self) {
            self.store(true, Release);
        }
    }

    struct Process {
        users: Users,
        claimed: AtomicBool,
        /// Calls read it and unloading writes it. loom fails if the two are not ordered.
        memory: UnsafeCell<()>,
    }

    impl Process {
        fn new() -> Arc<Self> {
            Arc::new(Self {
                users: Users::default(),
                claimed: AtomicBool::new(false),
                memory: UnsafeCell::new(()),
            })
        }

        fn call(&self) -> Result<(), Refusal> {
            let _user = self.users.enter(&self.claimed)?;
            self.memory.with(|_| ());
            Ok(())
        }

        fn call_on_another_thread(this: &Arc<Self>) -> loom::thread::JoinHandle<Result<(), Refusal>> {
            let process = this.clone();
            spawn(move || process.call())
        }
    }

    #[test]
    fn memory_is_never_unmapped_under_a_call() {
        model(|| {
            let process = Process::new();
            let callers = [(); 2].map(|()| Process::call_on_another_thread(&process));
            let unloaded = process.users.close();
            if unloaded {
                process.memory.with_mut(|_| ());
            }
            for caller in callers {
                let outcome = caller.join().unwrap();
                assert!(outcome.is_ok() || (unloaded && outcome == Err(Refusal::Unloaded)));
            }
            assert_eq!(process.call().is_err(), unloaded);
        });
    }

    #[test]
    fn the_first_calls_of_a_process_never_take_each_other_for_a_parent() {
        model(|| {
            let process = Process::new();
            let other = Process::call_on_another_thread(&process);
            assert_eq!(process.call(), Ok(()));
            assert_eq!(other.join().unwrap(), Ok(()));
        });
    }

    #[test]
    fn a_child_is_refused_for_good_if_any_user_was_counted_at_the_fork() {
        model(|| {
            let process = Process::new();
            let _of_the_parent = process.users.enter(&process.claimed).unwrap();
            process.claimed.store(false, Relaxed);
            let other = Process::call_on_another_thread(&process);
            assert_eq!(process.call(), Err(Refusal::Forked));
            assert_eq!(other.join().unwrap(), Err(Refusal::Forked));
        });
    }
}
