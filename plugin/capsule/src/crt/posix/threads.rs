//! Creating and joining threads. The library's threads are the capsule's workers.

use crate::scope::with_current_scope;
use crate::workers;
use std::ffi::{c_int, c_void};

/// What the library asks a new thread to do.
struct Routine {
    function: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
}

// SAFETY: the library has asked for the argument to be passed to another thread.
unsafe impl Send for Routine {}

impl Routine {
    /// # Safety
    /// This is the new thread, and it is in the library's capsule.
    unsafe fn run(self) -> *mut c_void {
        // SAFETY: the library gave this function and this argument to `pthread_create`.
        unsafe { (self.function)(self.argument) }
    }
}

/// The attributes are ignored: stack, priority and CPUs are the capsule's.
pub unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    _attributes: *const c_void,
    function: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    with_current_scope(|scope| {
        let Some(scope) = scope else { return libc::EAGAIN };
        let Ok(worker) = workers::spare_or_new(scope) else { return libc::EAGAIN };
        // Before the thread has its job, as that may look at it.
        // SAFETY: the library gives room for the id.
        unsafe { id.write(worker.id()) };
        let routine = Routine { function, argument };
        // SAFETY: a worker runs its job once, in a scope of the capsule that started it.
        scope.state.threads.add_with_job(worker, Box::new(|| unsafe { routine.run() }));
        0
    })
}

pub extern "C" fn pthread_join(id: libc::pthread_t, out: Option<&mut *mut c_void>) -> c_int {
    let Some(mut worker) = with_current_scope(|scope| scope?.state.threads.take_by_id(id)) else {
        return libc::ESRCH;
    };
    let result = worker.join();
    if let Some(out) = out {
        *out = result;
    }
    0
}

pub extern "C" fn pthread_detach(id: libc::pthread_t) -> c_int {
    with_current_scope(|scope| {
        if let Some(scope) = scope {
            scope.state.threads.detach(id);
        }
    });
    0
}
