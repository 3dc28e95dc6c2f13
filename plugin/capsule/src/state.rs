//! Everything that one capsule holds, which its threads share; and the list of the capsules that are open.

use crate::heap::Heap;
use crate::ledger::Ledger;
use crate::loader::Image;
use crate::loans::Loans;
use crate::locals::{Destructor, Storage};
use crate::log::Log;
use crate::profile::Profile;
use crate::threads::{Scheduling, Threads};
use ebb_guest::{lock, read, write};
use ebb_sys::linker::Library;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

pub struct State {
    pub profile: &'static Profile,
    pub log: Arc<Log>,
    /// What the library has registered with `atexit`, its static objects among them.
    pub exit_handlers: Mutex<Vec<Destructor>>,
    /// What the library has opened through the system linker, and not closed.
    pub opened_libraries: Mutex<Vec<Library>>,
    pub threads: Threads,
    pub locals: Storage,
    pub ledger: Ledger,
    pub loans: Loans,
    pub image: Image,
    /// Last: it gives free pages back to the system as it drops, those that the other fields freed too.
    pub heap: Heap,
}

impl State {
    pub fn new(
        image: Image,
        heap: Heap,
        profile: &'static Profile,
        scheduling: Scheduling,
        log: Arc<Log>,
    ) -> Self {
        Self {
            profile,
            log,
            exit_handlers: Mutex::default(),
            opened_libraries: Mutex::default(),
            threads: Threads::new(scheduling),
            locals: Storage::default(),
            ledger: Ledger::default(),
            loans: Loans::default(),
            image,
            heap,
        }
    }

    /// Brings the library to its end. Afterwards none of its code is running.
    ///
    /// # Safety
    /// Its constructors have run, the thread is in this capsule, and nothing calls the library afterwards.
    pub unsafe fn stop_library(&self) {
        // No destructor waits for a detached thread, which may be finishing with what they destroy. But it may
        // also be waiting for one of them to stop it, so it is not waited for without end.
        self.threads.wait_for_detached(Duration::from_secs(1));
        // Their destructors may call the library, so they come before its own.
        while let Some(library) = pop(&self.opened_libraries) {
            drop(library);
        }
        while let Some(handler) = pop(&self.exit_handlers) {
            // SAFETY: the thread is in the capsule, and the library registered this call for its end.
            unsafe { handler.run() };
        }
        // SAFETY: the constructors have run, the thread is in the capsule, and this happens once.
        unsafe { self.image.destruct() };
        // A thread may run until its owner's destructor stops it, so the rest cannot be joined earlier.
        self.threads.join_all();
    }
}

/// Holds the lock only to take the item, since what is then run may add to the list.
fn pop<T>(list: &Mutex<Vec<T>>) -> Option<T> {
    lock(list).pop()
}

/// The capsules whose code may run. It is how a thread that is in none finds the owner of an address.
static OPEN: RwLock<Vec<Arc<State>>> = RwLock::new(Vec::new());

pub fn register(state: &Arc<State>) {
    write(&OPEN).push(state.clone());
}

pub fn unregister(state: &Arc<State>) {
    write(&OPEN).retain(|open| !Arc::ptr_eq(open, state));
}

/// The first answer that `find` gives for an open capsule.
pub fn find_in_any<T>(mut find: impl FnMut(&State) -> Option<T>) -> Option<T> {
    read(&OPEN).iter().find_map(|state| find(state))
}
