//! Threads that leave nothing behind, their scheduling, and deferring cancellation.

use crate::c_library::pthread_setcancelstate;
use crate::memory::{Advice, Mapping, Protection, page_size};
use std::ffi::{CStr, c_int, c_void};
use std::{io, mem, ptr};

/// The address space of an ordinary thread's stack, with its guard. The host's static thread-locals come out of it too.
pub const STACK_SIZE: usize = 4 << 20;
const GUARD_SIZE: usize = 64 << 10;
/// The number of CPUs that an affinity mask can name.
pub const MAX_CPUS: u32 = libc::CPU_SETSIZE as u32;

/// What `pthread_self` gives.
pub type ThreadId = libc::pthread_t;

/// A bare thread on a stack of its own, since glibc would cache one that it made. It is joined on drop.
pub struct Thread {
    id: ThreadId,
    /// The process that it runs in. The child of a fork has this value, but not the thread.
    process: u32,
    is_joined: bool,
    _stack: Mapping,
}

impl Thread {
    /// Starts a thread that takes no signal but its own faults. Its stack has [`STACK_SIZE`], or more if
    /// `least_stack` bytes need that. On failure `main` is never called.
    ///
    /// # Safety
    /// It is sound to call `main(argument)` on another thread, at any time until that is joined.
    pub unsafe fn spawn(
        least_stack: usize,
        main: extern "C" fn(*mut c_void) -> *mut c_void,
        argument: *mut c_void,
    ) -> io::Result<Self> {
        let guard = GUARD_SIZE.max(page_size());
        let pages = least_stack.div_ceil(page_size());
        let size = pages.saturating_mul(page_size()).saturating_add(guard).max(STACK_SIZE);
        let stack = Mapping::stack(size)?;
        stack.advise(Advice::NoHugePages);
        stack.protect(0..guard, Protection::NONE)?;

        let mut id = 0;
        let mut attributes = mem::MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are initialized before use and destroyed after. The stack outlives the
        // thread, since `Thread` joins before it unmaps. The caller vouches for `main`.
        let code = with_signals_blocked(&FAULTS, || unsafe {
            libc::pthread_attr_init(attributes);
            libc::pthread_attr_setstack(attributes, stack.at(guard).cast(), size - guard);
            let code = libc::pthread_create(&mut id, attributes, main, argument);
            libc::pthread_attr_destroy(attributes);
            code
        });
        if code != 0 {
            return Err(io::Error::from_raw_os_error(code));
        }
        Ok(Self { id, process: std::process::id(), is_joined: false, _stack: stack })
    }

    /// What `pthread_self` gives on the thread.
    pub fn id(&self) -> ThreadId {
        self.id
    }

    /// False in the child of a fork, for a thread of its parent's.
    pub fn is_in_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    /// Waits for the thread, and gives what its function returned; null if it was joined before, or is the parent's.
    ///
    /// A thread that joins itself cannot wait, so its stack is leaked rather than unmapped under it.
    pub fn join(&mut self) -> *mut c_void {
        let mut returned = ptr::null_mut();
        if !self.is_joined && self.is_in_this_process() {
            self.is_joined = true;
            // SAFETY: the thread is joinable, and the flag lets this happen once.
            if unsafe { libc::pthread_join(self.id, &mut returned) } != 0 {
                mem::forget(mem::take(&mut self._stack));
            }
        }
        returned
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.join();
    }
}

/// What a new thread leaves unblocked. A fault with its signal blocked kills the process before the host's crash reporter
/// sees it.
const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS];

/// Runs `work` with every signal blocked but those that are `spared`. A thread or a process that it starts inherits that.
pub(crate) fn with_signals_blocked<R>(spared: &[c_int], work: impl FnOnce() -> R) -> R {
    // SAFETY: signal sets are plain data, and the mask that changes is this thread's own.
    let previous = unsafe {
        let mut blocked = mem::zeroed();
        libc::sigfillset(&mut blocked);
        for &signal in spared {
            libc::sigdelset(&mut blocked, signal);
        }
        let mut previous = mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut previous);
        previous
    };
    let answer = work();
    // SAFETY: puts back the mask that this thread had.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &previous, ptr::null_mut()) };
    answer
}

/// Names the calling thread. To name another takes a file in `/proc`, which is slow and may not be there.
pub fn set_name(name: &CStr) {
    let _ = rustix::thread::set_name(name);
}

/// Gives the calling thread the ordinary scheduler, and the process's own niceness plus `extra`.
pub fn set_niceness(extra: i32) -> io::Result<()> {
    /// C libraries have different names for it.
    const SCHED_NORMAL: c_int = 0;
    // SAFETY: the parameters are plain data. On Linux, "process 0" is the calling thread.
    let code = unsafe {
        libc::sched_setscheduler(0, SCHED_NORMAL, &mem::zeroed());
        let of_process = libc::getpriority(libc::PRIO_PROCESS, std::process::id());
        libc::setpriority(
            libc::PRIO_PROCESS,
            0,
            of_process.max(crate::c_library::LEAST_INHERITED_NICENESS) + extra,
        )
    };
    if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Keeps the calling thread from taking the processor away from a thread that wakes it. Its share stays the same.
pub fn never_preempt_on_waking() {
    // SAFETY: the parameters are plain data, and only the calling thread changes.
    unsafe { libc::sched_setscheduler(0, libc::SCHED_BATCH, &mem::zeroed()) };
}

/// Confines the calling thread to these CPUs. Panics on one that is not below [`MAX_CPUS`].
pub fn set_affinity(cpus: &[u32]) -> io::Result<()> {
    // SAFETY: the set is plain data, `CPU_SET` checks its index, and only the calling thread changes.
    let code = unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        for &cpu in cpus {
            libc::CPU_SET(cpu as usize, &mut set);
        }
        libc::sched_setaffinity(0, size_of_val(&set), &set)
    };
    if code == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Defers `pthread_cancel` of the calling thread until it drops.
#[must_use]
pub struct Uncancellable {
    previous: c_int,
    _this_thread_only: std::marker::PhantomData<*const ()>,
}

impl Uncancellable {
    /// Begins to defer.
    #[inline]
    pub fn begin() -> Self {
        const PTHREAD_CANCEL_DISABLE: c_int = 1;
        let mut previous = PTHREAD_CANCEL_DISABLE;
        // SAFETY: changes only this thread's state, which `drop` puts back.
        unsafe { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous) };
        Self { previous, _this_thread_only: std::marker::PhantomData }
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: a deferred request acts only at the host's next cancellation point.
        unsafe { pthread_setcancelstate(self.previous, ptr::null_mut()) };
    }
}
