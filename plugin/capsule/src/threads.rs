//! The list of a capsule's threads. A worker is started first and given its job later, so that starting it,
//! which can fail, need not wait until the library asks.

use crate::heap::SubHeap;
use crate::home::Home;
use ebb_guest::{Context, lock};
use ebb_sys::thread::{self, ThreadId};
use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, ptr};

/// How a capsule's threads are scheduled, whatever the thread that creates them.
#[derive(Clone, Default)]
pub struct Scheduling {
    /// Added to the process's own niceness.
    pub nice: i32,
    /// Where they may run; empty to inherit that. Each is below [`Scheduling::MAX_CPUS`].
    pub cpus: Vec<u32>,
}

impl Scheduling {
    /// The number of CPUs that can be named.
    pub const MAX_CPUS: u32 = thread::MAX_CPUS;

    /// Only an error's kind is logged: `strerror` can call libc's `malloc`, which would leave an arena.
    pub(crate) fn apply_to_this_thread(&self) {
        if let Err(cause) = thread::set_niceness(self.nice)
            && self.nice != 0
        {
            tracing::warn!("cannot set a worker's priority: {}", cause.kind());
        }
        if !self.cpus.is_empty()
            && let Err(cause) = thread::set_affinity(&self.cpus)
        {
            tracing::warn!("cannot set a worker's CPUs: {}", cause.kind());
        }
    }
}

/// What a worker is to do. Its result is what `pthread_join` gives.
pub type Job = Box<dyn FnOnce() -> *mut c_void + Send>;

/// What the library asks a new thread to do.
#[derive(Clone, Copy)]
pub struct Routine {
    pub function: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    pub argument: *mut c_void,
}

// SAFETY: the library has asked for the argument to be passed to another thread.
unsafe impl Send for Routine {}

impl Routine {
    /// # Safety
    /// The job is for a worker of the library's capsule, and no other is made of this.
    pub unsafe fn into_job(self) -> Job {
        Box::new(move || {
            let routine = self;
            // SAFETY: the library gave this function and this argument to `pthread_create`, and a worker runs its job
            // once, in a scope of the capsule that started it.
            unsafe { (routine.function)(routine.argument) }
        })
    }
}

/// How a worker is given its job, and says that it has done it.
#[derive(Default)]
pub struct Inbox {
    state: Mutex<InboxState>,
    changed: Condvar,
}

#[derive(Default)]
struct InboxState {
    job: Option<Job>,
    is_done: bool,
}

impl Inbox {
    pub fn wait_for_job(&self) -> Job {
        let mut state = lock(&self.state);
        loop {
            if let Some(job) = state.job.take() {
                self.changed.notify_all();
                return job;
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn change(&self, change: impl FnOnce(&mut InboxState)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    fn is_done(&self) -> bool {
        lock(&self.state).is_done
    }

    fn wait_until_taken(&self) {
        drop(self.changed.wait_while(lock(&self.state), |state| state.job.is_some()));
    }

    fn wait_until_done(&self, deadline: Instant) {
        let patience = deadline.saturating_duration_since(Instant::now());
        drop(self.changed.wait_timeout_while(lock(&self.state), patience, |state| !state.is_done));
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// It has no job yet.
    Spare,
    Joinable,
    Detached,
}

/// A thread of `ebb-guest` that is charged to a sub-heap. It is joined on drop.
pub struct Worker {
    thread: ebb_guest::Thread,
    inbox: Arc<Inbox>,
    stage: Stage,
    /// Whether it is known to work only for a call, and to end with the first library.
    pub is_resident: bool,
    sub_heap: Arc<SubHeap>,
    home: Arc<Home>,
}

impl Worker {
    /// Starts a thread that runs `main`, which must take a job from the inbox and give its result.
    pub fn start(
        context: &Context,
        name: &CStr,
        least_stack: usize,
        sub_heap: &Arc<SubHeap>,
        home: &Arc<Home>,
        main: impl FnOnce(&Context, &Inbox) -> *mut c_void + Send + 'static,
    ) -> io::Result<Self> {
        let inbox = Arc::<Inbox>::default();
        let own_inbox = inbox.clone();
        let thread = ebb_guest::Thread::spawn(context, name, least_stack, move |context| {
            let result = main(context, &own_inbox);
            own_inbox.change(|state| state.is_done = true);
            result
        })?;
        sub_heap.threads.fetch_add(1, Relaxed);
        home.add_thread();
        Ok(Self {
            thread,
            inbox,
            stage: Stage::Spare,
            is_resident: false,
            sub_heap: sub_heap.clone(),
            home: home.clone(),
        })
    }

    pub fn id(&self) -> ThreadId {
        self.thread.id()
    }

    /// Does nothing if it has a job already.
    pub fn assign(&mut self, job: Job) {
        if self.stage == Stage::Spare {
            self.inbox.change(|state| state.job = Some(job));
            self.stage = Stage::Joinable;
        }
    }

    /// Waits until it has taken the job that it was given.
    pub fn wait_for_start(&self) {
        self.inbox.wait_until_taken();
    }

    pub fn join(&mut self) -> *mut c_void {
        // A spare worker is still waiting for a job.
        let do_nothing = ptr::null_mut;
        self.assign(Box::new(do_nothing));
        self.thread.join()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.join();
        self.sub_heap.threads.fetch_sub(1, Relaxed);
        self.home.remove_thread();
    }
}

/// The library's threads, and those that were started ahead for it.
pub struct Threads {
    pub scheduling: Scheduling,
    pub home: Arc<Home>,
    workers: Mutex<Vec<Worker>>,
}

impl Threads {
    pub fn new(scheduling: Scheduling) -> Self {
        Self { scheduling, home: Arc::new(Home::here()), workers: Mutex::default() }
    }

    pub fn add_spare(&self, worker: Worker) {
        lock(&self.workers).push(worker);
    }

    /// Lists `worker` and gives it its job in one step, so that the job can find its own thread on the list.
    pub fn add_with_job(&self, mut worker: Worker, job: Job) {
        let mut workers = lock(&self.workers);
        worker.assign(job);
        workers.push(worker);
    }

    /// Takes a worker off the list, so that it can be joined without the lock.
    fn take(&self, wanted: impl Fn(&Worker) -> bool) -> Option<Worker> {
        let mut workers = lock(&self.workers);
        let index = workers.iter().position(wanted)?;
        Some(workers.swap_remove(index))
    }

    pub fn take_spare(&self, sub_heap: &Arc<SubHeap>) -> Option<Worker> {
        self.take(|worker| worker.stage == Stage::Spare && Arc::ptr_eq(&worker.sub_heap, sub_heap))
    }

    pub fn take_by_id(&self, id: ThreadId) -> Option<Worker> {
        self.take(|worker| worker.id() == id)
    }

    /// A detached thread stays on the list, since its stack and its code must outlive it.
    pub fn detach(&self, id: ThreadId) {
        let mut workers = lock(&self.workers);
        let is_it = |worker: &&mut Worker| worker.id() == id && worker.stage == Stage::Joinable;
        if let Some(worker) = workers.iter_mut().find(is_it) {
            worker.stage = Stage::Detached;
        }
    }

    /// Waits until the detached threads have ended, or for `patience` at most.
    pub fn wait_for_detached(&self, patience: Duration) {
        self.wait_for(|worker| worker.stage == Stage::Detached, patience);
    }

    /// The same, for every thread that is not resident.
    pub fn wait_for_all(&self, patience: Duration) {
        self.wait_for(|worker| !worker.is_resident, patience);
    }

    pub fn make_all_resident(&self) {
        lock(&self.workers).iter_mut().for_each(|worker| worker.is_resident = true);
    }

    fn wait_for(&self, wanted: impl Fn(&&Worker) -> bool, patience: Duration) {
        let deadline = Instant::now() + patience;
        self.inboxes(wanted).iter().for_each(|inbox| inbox.wait_until_done(deadline));
    }

    /// Waits until every thread of this process has taken the job that it was given.
    pub fn wait_for_start(&self) {
        self.inboxes(|worker| worker.thread.is_in_this_process())
            .iter()
            .for_each(|inbox| inbox.wait_until_taken());
    }

    /// So that they can be waited at without the list's lock.
    fn inboxes(&self, wanted: impl Fn(&&Worker) -> bool) -> Vec<Arc<Inbox>> {
        lock(&self.workers).iter().filter(wanted).map(|worker| worker.inbox.clone()).collect()
    }

    pub fn is_any_running(&self) -> bool {
        lock(&self.workers).iter().any(|worker| !worker.is_resident && !worker.inbox.is_done())
    }

    pub fn is_any_detached(&self) -> bool {
        lock(&self.workers).iter().any(|worker| worker.stage == Stage::Detached && !worker.inbox.is_done())
    }

    /// Joins the detached threads that have ended, so that their stacks do not pile up.
    pub fn reap(&self) {
        while self.take(|worker| worker.stage == Stage::Detached && worker.inbox.is_done()).is_some() {}
    }

    pub fn join_all(&self) {
        // Detached threads come first, since one of them may be about to join a thread that it owns.
        let next = || self.take(|worker| worker.stage == Stage::Detached).or_else(|| self.take(|_| true));
        while let Some(mut worker) = next() {
            worker.join();
        }
    }
}
