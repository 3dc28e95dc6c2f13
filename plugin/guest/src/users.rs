//! The count of the library's users: calls under way, and whatever outlives a call and needs its memory.
//!
//! The count decides two things. The library's memory is unmapped only while it is zero. And a forked child
//! may take the state over only if no call was under way at the fork: otherwise a thread that the child does not
//! have may hold any lock.

use crate::owner::Ownership;
use crate::sync::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Why a call may not begin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    /// This process is the child of a fork that was made while a call was under way.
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

/// What a call adds to the count.
const CALL: usize = 1;
/// What any other user adds.
const HOLDER: usize = 1 << 32;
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
pub struct User<'a> {
    users: &'a Users,
    weight: usize,
}

impl Users {
    #[inline]
    pub fn enter(&self, owner: &impl Ownership) -> Result<User<'_>, Refusal> {
        if !owner.is_ours() {
            self.take_over(owner)?;
        }
        let before = self.count.fetch_add(CALL, AcqRel);
        let user = User { users: self, weight: CALL };
        if before & CLOSED == 0 { Ok(user) } else { Err(Refusal::Unloaded) }
    }

    #[cold]
    fn take_over(&self, owner: &impl Ownership) -> Result<(), Refusal> {
        let has_calls = !self.count.load(Acquire).is_multiple_of(HOLDER);
        // A thread of this process is counted only after it has claimed the state. So if there are calls and
        // still no claim, they are the parent's.
        if has_calls && !owner.is_ours() {
            return Err(Refusal::Forked);
        }
        owner.claim();
        Ok(())
    }

    /// One more user that takes no lock outside a call, for a caller that is counted itself.
    pub fn add(&self) -> User<'_> {
        self.count.fetch_add(HOLDER, Relaxed);
        User { users: self, weight: HOLDER }
    }

    /// One more user that is as good as a call, for a caller that is counted itself.
    pub fn add_call(&self) -> User<'_> {
        self.count.fetch_add(CALL, AcqRel);
        User { users: self, weight: CALL }
    }

    /// For the child of a fork that has thrown its parent's state away.
    pub fn forget_all(&self) {
        self.count.fetch_and(CLOSED, Release);
    }

    /// Refuses every later user, unless there is one now. True only the first time that it succeeds.
    pub fn close(&self) -> bool {
        self.count.compare_exchange(0, CLOSED, Acquire, Relaxed).is_ok()
    }
}

impl Drop for User<'_> {
    #[inline]
    fn drop(&mut self) {
        self.users.count.fetch_sub(self.weight, Release);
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
    fn a_child_is_refused_if_a_call_was_under_way_at_the_fork() {
        model(|| {
            let process = Process::new();
            let _of_the_parent = process.users.enter(&process.claimed).unwrap();
            process.claimed.store(false, Relaxed);
            let other = Process::call_on_another_thread(&process);
            assert_eq!(process.call(), Err(Refusal::Forked));
            assert_eq!(other.join().unwrap(), Err(Refusal::Forked));
        });
    }

    #[test]
    fn a_child_takes_over_from_a_parent_whose_users_were_all_at_rest() {
        model(|| {
            let process = Process::new();
            let _of_the_parent = process.users.add();
            let other = Process::call_on_another_thread(&process);
            assert_eq!(process.call(), Ok(()));
            assert_eq!(other.join().unwrap(), Ok(()));
            assert!(!process.users.close());
        });
    }

    #[test]
    fn no_call_gets_in_before_a_restart_has_finished() {
        model(|| {
            let process = Process::new();
            std::mem::forget(process.users.add_call());
            let other = Process::call_on_another_thread(&process);
            process.memory.with_mut(|_| ());
            process.users.forget_all();
            assert_eq!(process.call(), Ok(()));
            assert!(matches!(other.join().unwrap(), Ok(()) | Err(Refusal::Forked)));
        });
    }
}
