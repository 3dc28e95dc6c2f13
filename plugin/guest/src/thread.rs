//! Threads that have a context from their start to their end, and so never call libc's `malloc`.

use crate::context::{Attached, Context, ContextGuard};
use crate::panics::catch_panic;
use crate::users::{USERS, User};
use ebb_sys::thread::{self, ThreadId};
use std::ffi::{CStr, c_void};
use std::{io, ptr};

/// A thread of `ebb-sys` that has a context. It is joined on drop.
pub struct Thread {
    thread: thread::Thread,
    /// After `thread`, so that the thread's context stays mapped until it has been joined.
    _user: User<'static>,
}

/// Counts as a call under way, as far as a fork is concerned. A [`Thread`] needs one whenever it may take a lock of the
/// library's or of its allocator, unless a call is waiting for it.
#[must_use]
pub struct AtWork {
    _user: User<'static>,
}

impl AtWork {
    /// Counts until it drops.
    pub fn begin(_inside: &Context) -> Self {
        Self { _user: USERS.add_call() }
    }
}

/// What a new thread starts with. Its creator gathers all that can fail.
struct Start {
    guard: Option<ContextGuard>,
    work: Box<dyn FnOnce(&Context) -> *mut c_void + Send>,
}

impl Thread {
    /// Starts a thread. What `work` returns is what [`join`](Self::join) gives; after a panic that is null.
    pub fn spawn(
        _inside: &Context,
        name: &CStr,
        least_stack: usize,
        work: impl FnOnce(&Context) -> *mut c_void + Send + 'static,
    ) -> io::Result<Self> {
        let guard = ContextGuard::any().ok_or(io::ErrorKind::OutOfMemory)?;
        let name = name.to_owned();
        let work = move |context: &Context| {
            thread::set_name(&name);
            work(context)
        };
        let start = Box::into_raw(Box::new(Start { guard: Some(guard), work: Box::new(work) }));
        // SAFETY: `main` takes over the box, all of whose content may be sent and borrows nothing.
        match unsafe { thread::Thread::spawn(least_stack, main, start.cast()) } {
            Ok(thread) => Ok(Self { thread, _user: USERS.add() }),
            Err(error) => {
                // SAFETY: no thread was made, so the box is still this function's.
                drop(unsafe { Box::from_raw(start) });
                Err(error)
            }
        }
    }

    /// What `pthread_self` gives on the thread.
    pub fn id(&self) -> ThreadId {
        self.thread.id()
    }

    /// False in the child of a fork, for a thread of its parent's.
    pub fn is_in_this_process(&self) -> bool {
        self.thread.is_in_this_process()
    }

    /// Waits for the thread to end, and gives what it returned. A second time that is null.
    pub fn join(&mut self) -> *mut c_void {
        self.thread.join()
    }
}

extern "C" fn main(start: *mut c_void) -> *mut c_void {
    let start = start.cast::<Start>();
    // The box can be freed only once the thread has its context, so that is taken out first.
    // SAFETY: `spawn` gave this thread the box.
    let Some(guard) = (unsafe { (*start).guard.take() }) else { return ptr::null_mut() };
    let attached = Attached::to(guard);
    // SAFETY: the box is still this thread's, and is freed once.
    let work = unsafe { Box::from_raw(start) }.work;
    catch_panic(|| work(attached.context())).unwrap_or(ptr::null_mut())
}
