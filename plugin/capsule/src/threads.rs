//! The list of a capsule's threads. A worker is started first and given its job later, so that starting it,
//! which can fail, need not wait until the library asks.

use crate::heap::SubHeap;
use ebb_guest::{Context, lock};
use ebb_sys::thread::{self, ThreadId};
use std::ffi::{CStr, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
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

/// Where a worker waits for its job.
#[derive(Default)]
pub struct Inbox {
    job: Mutex<Option<Job>>,
    filled: Condvar,
}

impl Inbox {
    pub fn wait(&self) -> Job {
        let mut slot = lock(&self.job);
        loop {
            if let Some(job) = slot.take() {
                return job;
            }
            slot = self.filled.wait(slot).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

enum Stage {
    /// It has no job yet.
    Spare(Arc<Inbox>),
    Joinable,
    Detached,
}

/// A thread that is charged to a sub-heap. It is joined on drop.
pub struct Worker {
    thread: ebb_guest::Thread,
    stage: Stage,
    sub_heap: Arc<SubHeap>,
}

impl Worker {
    /// Starts a thread that runs `main`, which must take a job from the inbox and give its result.
    pub fn start(
        context: &Context,
        name: &CStr,
        sub_heap: &Arc<SubHeap>,
        main: impl FnOnce(&Context, &Inbox) -> *mut c_void + Send + 'static,
    ) -> io::Result<Self> {
        let inbox = Arc::<Inbox>::default();
        let stage = Stage::Spare(inbox.clone());
        let thread = ebb_guest::Thread::spawn(context, name, move |context| main(context, &inbox))?;
        sub_heap.threads.fetch_add(1, Relaxed);
        Ok(Self { thread, stage, sub_heap: sub_heap.clone() })
    }

    pub fn id(&self) -> ThreadId {
        self.thread.id()
    }

    /// Does nothing if it has a job already.
    pub fn assign(&mut self, job: Job) {
        if let Stage::Spare(inbox) = &self.stage {
            *lock(&inbox.job) = Some(job);
            inbox.filled.notify_one();
            self.stage = Stage::Joinable;
        }
    }

    pub fn join(&mut self) -> *mut c_void {
        self.assign(Box::new(ptr::null_mut));
        self.thread.join()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.join();
        self.sub_heap.threads.fetch_sub(1, Relaxed);
    }
}

/// The library's threads, and those that were started ahead for it.
pub struct Threads {
    pub scheduling: Scheduling,
    workers: Mutex<Vec<Worker>>,
}

impl Threads {
    pub fn new(scheduling: Scheduling) -> Self {
        Self { scheduling, workers: Mutex::default() }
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
        self.take(|worker| matches!(worker.stage, Stage::Spare(_)) && Arc::ptr_eq(&worker.sub_heap, sub_heap))
    }

    pub fn take_by_id(&self, id: ThreadId) -> Option<Worker> {
        self.take(|worker| worker.id() == id)
    }

    /// A detached thread stays on the list, since its stack and its code must outlive it.
    pub fn detach(&self, id: ThreadId) {
        let mut workers = lock(&self.workers);
        let is_it = |worker: &&mut Worker| worker.id() == id && matches!(worker.stage, Stage::Joinable);
        if let Some(worker) = workers.iter_mut().find(is_it) {
            worker.stage = Stage::Detached;
        }
    }

    pub fn join_detached(&self) {
        while let Some(mut worker) = self.take(|worker| matches!(worker.stage, Stage::Detached)) {
            worker.join();
        }
    }

    pub fn join_all(&self) {
        while let Some(mut worker) = self.take(|_| true) {
            worker.join();
        }
    }
}
