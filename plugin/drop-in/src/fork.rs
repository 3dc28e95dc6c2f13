//! Keeps the locks that a worker or a run takes from being held at a fork, as libc's `malloc` does with its own.
//! Otherwise the child would wait for a thread that it does not have.

use crate::instance::Instance;
use crate::sessions;
use ebb_capsule::HeapLock;
use ebb_guest::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{mem, ptr};

/// What the forking thread holds from just before the fork until just after, in the parent and in the child.
struct Locks {
    _heap: HeapLock<'static>,
    _sessions: sessions::Lock,
}

// SAFETY: libc runs the handlers of one fork on one thread, so the thread that took them lets them go.
unsafe impl Send for Locks {}

static HELD: Mutex<Option<Locks>> = Mutex::new(None);

/// libc forgets the handlers when the library is unloaded.
pub fn watch() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        ebb_sys::process::around_fork(before, after);
    }
}

extern "C" fn before() {
    let _ = ebb_guest::call_as_is(|context| {
        let sessions = sessions::lock_all();
        if Instance::is_unloading() {
            return;
        }
        let Some(instance) = Instance::get(context) else { return };
        // SAFETY: the unloading waits for the lock of the sessions before it ends the engine, and that goes last.
        let instance: &'static Instance = unsafe { &*ptr::from_ref(instance) };
        *lock(&HELD) =
            Some(Locks { _heap: instance.engine.capsule().lock_heap(context), _sessions: sessions });
    });
}

extern "C" fn after() {
    let locks = mem::take(&mut *lock(&HELD));
    drop(locks);
}
