//! A capsule's threads, on stacks of its own. glibc would cache the stacks that it makes.

use super::context::{self, Loan, Seated};
use super::heap::Account;
use super::locals::Locals;
use super::sys::{Mapping, page_size};
use super::{Capsule, Inside, Visit};
use crate::lock;
use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::{io, mem, ptr};

/// With its guard. The host's static thread-locals come out of it too.
pub const STACK: usize = 4 << 20;
const GUARD: usize = 64 << 10;

/// How a capsule's threads are scheduled, whatever the thread that creates them.
#[derive(Clone, Default)]
pub struct Policy {
    /// Added to the process's own niceness.
    pub nice: i32,
    /// Empty: inherited.
    pub cpus: Vec<u32>,
}

impl Policy {
    pub const MAX_CPUS: u32 = libc::CPU_SETSIZE as u32;

    fn apply(&self) {
        // Only the kind: `strerror` can call libc's malloc, which would leave an arena for this thread.
        let warn = |what: &str| {
            tracing::warn!("cannot set a worker's {what}: {}", io::Error::last_os_error().kind())
        };
        // SAFETY: each call changes only the calling thread, and reads only the locals that it is given.
        unsafe {
            libc::sched_setscheduler(0, libc::SCHED_OTHER, &mem::zeroed());
            let nice = libc::getpriority(libc::PRIO_PROCESS, std::process::id()) + self.nice;
            // On Linux, "process 0" is the calling thread.
            if libc::setpriority(libc::PRIO_PROCESS, 0, nice) != 0 && self.nice != 0 {
                warn("priority");
            }
            let mut set: libc::cpu_set_t = mem::zeroed();
            self.cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu as usize, &mut set));
            if !self.cpus.is_empty() && libc::sched_setaffinity(0, size_of_val(&set), &set) != 0 {
                warn("CPUs");
            }
        }
    }
}

type Job = Box<dyn FnOnce() -> usize + Send>;

/// How a waiting thread is told what to do.
#[derive(Default)]
struct Inbox {
    job: Mutex<Option<Job>>,
    filled: Condvar,
}

/// A running thread, which is joined on drop.
struct Running {
    id: libc::pthread_t,
    account: usize,
    /// Present until the thread has its job.
    inbox: Option<Arc<Inbox>>,
    _stack: Mapping,
}

/// What a new thread starts with. Its creator gathers all that can fail.
struct Start {
    capsule: *const Capsule,
    account: *const Account,
    loan: Loan,
    locals: Box<Locals>,
    inbox: Arc<Inbox>,
}

impl Running {
    /// Starts a thread that waits for a job. It is charged to the account that the caller is visiting.
    fn start(visit: &Visit, name: &CStr) -> io::Result<Self> {
        let (Some(capsule), Some((_, account))) = (visit.capsule(), visit.heap()) else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let stack = Mapping::anonymous(0, STACK, Mapping::READ_WRITE, libc::MAP_STACK | libc::MAP_NORESERVE)?;
        stack.advise(libc::MADV_NOHUGEPAGE);
        let guard = GUARD.max(page_size());
        // SAFETY: the range is the low end of the mapping just made.
        if unsafe { libc::mprotect(stack.start as *mut c_void, guard, libc::PROT_NONE) } != 0 {
            return Err(io::Error::last_os_error());
        }
        let inbox = Arc::<Inbox>::default();
        let loan = Loan::any().ok_or(io::ErrorKind::OutOfMemory)?;
        let locals = Locals::new(capsule.modules());
        let start = Box::into_raw(Box::new(Start { capsule, account, loan, locals, inbox: inbox.clone() }));
        let mut id = 0;
        // SAFETY: the stack outlives the thread, which `Running` joins first. The thread takes over `start`,
        // unless it was never made. It inherits the signal mask, and this thread's own is put back.
        unsafe {
            let (mut attributes, mut blocked, mut mask) = (mem::zeroed(), mem::zeroed(), mem::zeroed());
            libc::pthread_attr_init(&mut attributes);
            libc::pthread_attr_setstack(&mut attributes, (stack.start + guard) as *mut c_void, STACK - guard);
            libc::sigfillset(&mut blocked);
            // A fault with its signal blocked kills the process before the host's crash reporter sees it.
            for fault in
                [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGSYS]
            {
                libc::sigdelset(&mut blocked, fault);
            }
            libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut mask);
            let code = libc::pthread_create(&mut id, &attributes, main, start.cast());
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
            libc::pthread_attr_destroy(&mut attributes);
            if code != 0 {
                drop(Box::from_raw(start));
                return Err(io::Error::from_raw_os_error(code));
            }
            libc::pthread_setname_np(id, name.as_ptr());
        }
        account.threads.fetch_add(1, Relaxed);
        Ok(Self { id, account: ptr::from_ref(account) as usize, inbox: Some(inbox), _stack: stack })
    }

    fn assign(&mut self, job: Job) {
        if let Some(inbox) = self.inbox.take() {
            *lock(&inbox.job) = Some(job);
            inbox.filled.notify_one();
        }
    }

    fn join(&mut self) -> *mut c_void {
        let mut answer = ptr::null_mut();
        if self.id != 0 {
            self.assign(Box::new(|| 0));
            // SAFETY: the thread is joinable, and is joined once. Its account lives as long as the capsule.
            unsafe {
                libc::pthread_join(mem::take(&mut self.id), &mut answer);
                (*(self.account as *const Account)).threads.fetch_sub(1, Relaxed);
            }
        }
        answer
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.join();
    }
}

extern "C" fn main(start: *mut c_void) -> *mut c_void {
    // SAFETY: `start` is this thread's box. Nothing may allocate or free before the thread is seated, so the
    // loan is moved out first and the rest after.
    let mut loan = Some(unsafe { ptr::read(&raw const (*start.cast::<Start>()).loan) });
    let _seated = loop {
        match Seated::new(|_| loan.take()) {
            Ok(seated) => break seated,
            Err(_) => std::thread::yield_now(),
        }
    };
    // SAFETY: as above; the copy of the loan that is still in the box is forgotten.
    let Start { capsule, account, loan, locals, inbox } = *unsafe { Box::from_raw(start.cast::<Start>()) };
    mem::forget(loan);
    let visit = Visit { capsule, locals: &raw const *locals, account, ..Visit::NONE };
    let inside = Inside::new(visit);
    // SAFETY: a capsule joins its threads before it goes.
    let capsule = unsafe { &*capsule };
    capsule.threads.policy.apply();
    let waited = inbox.filled.wait_while(lock(&inbox.job), |job| job.is_none());
    let job = waited.unwrap_or_else(PoisonError::into_inner).take();
    let answer = job.and_then(|job| catch_unwind(AssertUnwindSafe(job)).ok()).unwrap_or(0);
    // SAFETY: these are this thread's locals, and it is still inside.
    unsafe { locals.finish(&capsule.locals) };
    drop(inside);
    answer as *mut c_void
}

pub(super) struct Threads {
    policy: Policy,
    /// Those of the private code, and those started ahead for it.
    running: Mutex<Vec<Running>>,
}

impl Threads {
    pub fn new(policy: Policy) -> Self {
        Self { policy, running: Mutex::default() }
    }

    fn take(&self, wanted: impl Fn(&Running) -> bool) -> Option<Running> {
        let mut running = lock(&self.running);
        let index = running.iter().position(wanted)?;
        Some(running.swap_remove(index))
    }

    pub fn join_all(&self) {
        while self.take(|_| true).is_some() {}
    }
}

/// A thread that runs the plugin's own code. It is joined on drop.
pub struct Thread {
    _running: Running,
    _capsule: Arc<Capsule>,
}

impl Capsule {
    /// Starts up to `count` threads ahead, for the private code to be given when `work` asks for them, and
    /// tells `work` how many there are. That code does not survive a thread that fails to start.
    pub fn with_threads<R>(&self, count: usize, work: impl FnOnce(usize) -> R) -> R {
        let inside = self.enter();
        let visit = inside.context.visit.get();
        let mut started = 0;
        while started < count {
            match Running::start(&visit, c"ebb-worker") {
                Ok(thread) => lock(&self.threads.running).push(thread),
                Err(cause) => {
                    tracing::warn!("going on with {started} of {count} worker threads: {cause}");
                    break;
                }
            }
            started += 1;
        }
        let answer = work(started);
        while self.threads.take(|thread| thread.is_spare(&visit)).is_some() {}
        answer
    }

    pub fn spawn(self: &Arc<Self>, name: &CStr, work: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
        let mut running =
            Running::start(&Visit { capsule: &**self, account: self.heap.base(), ..Visit::NONE }, name)?;
        running.assign(Box::new(|| {
            work();
            0
        }));
        Ok(Thread { _running: running, _capsule: self.clone() })
    }
}

impl Running {
    fn is_spare(&self, visit: &Visit) -> bool {
        self.inbox.is_some() && self.account == visit.account as usize
    }
}

/// `pthread_create`. The attributes are ignored: stack, priority and CPUs are the capsule's.
pub extern "C" fn create(
    id: &mut libc::pthread_t,
    _attributes: *const c_void,
    function: unsafe extern "C" fn(usize) -> usize,
    argument: usize,
) -> c_int {
    let visit = context::current().map_or(Visit::NONE, |context| context.visit.get());
    let Some(threads) = visit.capsule().map(|capsule| &capsule.threads) else { return libc::EAGAIN };
    let spare = threads.take(|thread| thread.is_spare(&visit));
    let Some(mut thread) = spare.or_else(|| Running::start(&visit, c"ebb-worker").ok()) else {
        return libc::EAGAIN;
    };
    *id = thread.id;
    let mut running = lock(&threads.running);
    // SAFETY: the private code asked for this call.
    thread.assign(Box::new(move || unsafe { function(argument) }));
    running.push(thread);
    0
}

/// `pthread_join`. A detached thread needs nothing but to be left on the list, which shutdown joins.
pub extern "C" fn join(id: libc::pthread_t, answer: Option<&mut *mut c_void>) -> c_int {
    let find =
        |context: &context::Context| context.visit.get().capsule()?.threads.take(|thread| thread.id == id);
    let Some(mut thread) = context::current().and_then(find) else { return libc::ESRCH };
    let joined = thread.join();
    if let Some(answer) = answer {
        *answer = joined;
    }
    0
}
