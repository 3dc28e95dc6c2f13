//! Creating and joining threads. The library's threads are the capsule's workers.

use crate::scope::{Scope, with_current_scope};
use crate::threads::{Routine, Worker};
use crate::workers;
use ebb_sys::errno::{self, Errno};
use std::ffi::{c_int, c_void};
use std::{io, mem, ptr};

unsafe extern "C" {
    fn pthread_attr_getdetachstate(attributes: &libc::pthread_attr_t, state: &mut c_int) -> c_int;
}

pub fn is_detached(attributes: &libc::pthread_attr_t) -> bool {
    let mut state = libc::PTHREAD_CREATE_JOINABLE;
    // SAFETY: it only reads the attributes.
    unsafe { pthread_attr_getdetachstate(attributes, &mut state) };
    state == libc::PTHREAD_CREATE_DETACHED
}

pub fn stack_size(attributes: &libc::pthread_attr_t) -> usize {
    let mut size = 0;
    // SAFETY: it only reads the attributes.
    unsafe { libc::pthread_attr_getstacksize(attributes, &mut size) };
    size
}

/// What libc gives a thread that asks for no size.
pub fn default_stack_size() -> usize {
    // SAFETY: attributes are plain data, and new ones hold nothing that would have to be destroyed.
    let attributes = unsafe {
        let mut attributes = mem::zeroed();
        libc::pthread_attr_init(&mut attributes);
        attributes
    };
    stack_size(&attributes)
}

/// A worker that was started ahead, unless a large stack is asked for. Any other gets the stack that libc's would.
fn worker_for(scope: &Scope, attributes: Option<&libc::pthread_attr_t>) -> io::Result<Worker> {
    let default = default_stack_size();
    let wanted = attributes.map_or(default, stack_size);
    if wanted <= default
        && let Some(spare) = scope.state.threads.take_spare(scope.allocator.sub_heap())
    {
        return Ok(spare);
    }
    workers::start_in(scope, wanted)
}

/// Of the attributes only the detached state and the stack's size count: priority and CPUs are the capsule's.
pub unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    function: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    with_current_scope(|scope| {
        let Some(scope) = scope else { return libc::EAGAIN };
        // SAFETY: the library passes null or attributes. They are read before the thread can free them.
        let attributes = unsafe { attributes.as_ref() };
        let is_detached = attributes.is_some_and(is_detached);
        let Ok(worker) = worker_for(scope, attributes) else { return libc::EAGAIN };
        let worker_id = worker.id();
        // Before the thread has its job, as that may look at it.
        // SAFETY: the library gives room for the id.
        unsafe { id.write(worker_id) };
        // SAFETY: the worker is of the capsule whose library has asked for it.
        scope.state.threads.add_with_job(worker, unsafe { Routine { function, argument }.into_job() });
        if is_detached {
            scope.state.threads.detach(worker_id);
        }
        0
    })
}

pub extern "C" fn pthread_join(id: libc::pthread_t, out: Option<&mut *mut c_void>) -> c_int {
    // SAFETY: takes no arguments.
    if id == unsafe { libc::pthread_self() } {
        return libc::EDEADLK;
    }
    let Some(mut worker) = with_current_scope(|scope| scope?.state.threads.take_by_id(id)) else {
        return libc::ESRCH;
    };
    let result = worker.join();
    if let Some(out) = out {
        *out = result;
    }
    0
}

/// Starts a worker in the calling thread's capsule, for a library whose own `pthread_create` is libc's. It gives the
/// number to join it by.
///
/// # Safety
/// The library has asked for `function(argument)` to be called on a new thread.
pub unsafe fn start_thread(
    function: unsafe extern "C" fn(*mut c_void),
    argument: *mut c_void,
) -> Option<usize> {
    let argument = argument.expose_provenance();
    with_current_scope(|scope| {
        let worker = worker_for(scope?, None).ok()?;
        let id = worker.id();
        let job = move || {
            // SAFETY: this is the new thread.
            unsafe { function(ptr::with_exposed_provenance_mut(argument)) };
            ptr::null_mut()
        };
        scope?.state.threads.add_with_job(worker, Box::new(job));
        Some(id as usize)
    })
}

/// Joins what [`start_thread`] has started in the calling thread's capsule.
pub fn join_thread(id: usize) {
    pthread_join(id as libc::pthread_t, None);
}

pub extern "C" fn pthread_detach(id: libc::pthread_t) -> c_int {
    with_current_scope(|scope| {
        if let Some(scope) = scope {
            scope.state.threads.detach(id);
        }
    });
    0
}

/// Only a worker may be given another signal stack. A host's thread would keep it after the capsule has gone.
pub unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    let is_worker =
        with_current_scope(|scope| scope.is_some_and(|scope| !scope.allocator.context().is_on_host_thread()));
    if !new.is_null() && !is_worker {
        errno::set(Errno::PERM);
        return -1;
    }
    // SAFETY: the library passes null or a stack, and null or room for one.
    unsafe { libc::sigaltstack(new, old) }
}
