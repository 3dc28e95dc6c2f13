//! Everything that one capsule holds, which its threads share; and the list of the capsules that are open.

use crate::heap::Heap;
use crate::ledger::Ledger;
use crate::loader::Images;
use crate::loans::Loans;
use crate::locals::{Destructor, Storage};
use crate::log::Log;
use crate::observer::Observer;
use crate::profile::Profile;
use crate::threads::{Scheduling, Threads};
use ebb_guest::{lock, read, write};
use ebb_sys::linker::Library;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

/// How long threads are given to end by themselves.
pub const PATIENCE: Duration = Duration::from_secs(1);

pub struct ExitHandler {
    /// Tells which module registered it.
    pub module: usize,
    pub call: Destructor,
}

pub struct State {
    pub profile: &'static Profile,
    pub log: Arc<Log>,
    /// What the library has registered with `atexit`, its static objects among them.
    pub exit_handlers: Mutex<Vec<ExitHandler>>,
    /// What the library has opened through the system linker, and not closed.
    pub opened_libraries: Mutex<Vec<Library>>,
    pub threads: Threads,
    pub locals: Storage,
    pub ledger: Ledger,
    pub loans: Loans,
    pub images: Images,
    pub observer: Option<Arc<dyn Observer>>,
    /// Last: it gives free pages back to the system as it drops, those that the other fields freed too.
    pub heap: Heap,
}

impl State {
    pub fn new(heap: Heap, profile: &'static Profile, scheduling: Scheduling, log: Arc<Log>) -> Self {
        Self {
            profile,
            log,
            exit_handlers: Mutex::default(),
            opened_libraries: Mutex::default(),
            threads: Threads::new(scheduling),
            locals: Storage::default(),
            ledger: Ledger::default(),
            loans: Loans::default(),
            images: Images::default(),
            observer: None,
            heap,
        }
    }

    pub fn has_added_libraries(&self) -> bool {
        self.images.iter().nth(1).is_some()
    }

    /// Runs the handlers that `module` has registered, or else all, newest first.
    ///
    /// # Safety
    /// The thread is in this capsule, and those modules have come to their end.
    pub unsafe fn run_exit_handlers(&self, module: Option<usize>) {
        // A handler may register another, so the list is not locked while one runs.
        let next = || {
            let mut handlers = lock(&self.exit_handlers);
            let index =
                handlers.iter().rposition(|handler| module.is_none_or(|module| handler.module == module))?;
            Some(handlers.remove(index))
        };
        while let Some(handler) = next() {
            // SAFETY: the thread is in the capsule, and the module registered this call for its end.
            unsafe { handler.call.run() };
        }
    }

    /// Runs the destructors of the libraries that were added. False if there are none left.
    ///
    /// # Safety
    /// The thread is in this capsule, and nothing calls those libraries afterwards.
    pub unsafe fn stop_added_libraries(&self) -> bool {
        let added: Vec<_> = self.images.iter().skip(1).filter(|image| image.is_constructed()).collect();
        if added.is_empty() {
            return false;
        }
        self.threads.wait_for_detached(PATIENCE);
        for image in added.into_iter().rev() {
            // SAFETY: the thread is in the capsule, and whatever needs the image was added later.
            unsafe { image.destruct() };
        }
        true
    }

    /// Brings the library to its end. Afterwards none of its code is running.
    ///
    /// # Safety
    /// Its constructors have run, the thread is in this capsule, and nothing calls the library afterwards.
    pub unsafe fn stop_library(&self) {
        // SAFETY: the thread is in the capsule, and nothing is called afterwards.
        if unsafe { self.stop_added_libraries() } {
            self.threads.wait_for_all(PATIENCE);
        }
        // No destructor waits for a detached thread, which may be finishing with what they destroy. But it may
        // also be waiting for one of them to stop it, so it is not waited for without end.
        self.threads.wait_for_detached(PATIENCE);
        // Their destructors may call the library, so they come before its own.
        while let Some(library) = pop(&self.opened_libraries) {
            drop(library);
        }
        // SAFETY: the thread is in the capsule, and nothing needs the library any more.
        unsafe {
            self.run_exit_handlers(None);
            self.images.iter().take(1).for_each(|first| first.destruct());
        }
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
