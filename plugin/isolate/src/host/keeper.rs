//! The thread that starts an engine's helpers, one after another, and collects each as soon as it has ended.
//!
//! The kernel kills a helper when the thread that started it ends. This one lasts as long as the engine, so a helper dies
//! with its host, however that dies, and not with one of the host's threads.
#![forbid(unsafe_code)]

use super::program::Program;
use ebb_guest::{AtWork, Context, Thread, lock};
use ebb_sys::child::{Child, Exit};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;
use std::{io, mem, ptr};

pub struct Keeper {
    desk: Arc<Desk>,
    /// It is joined as this drops, after the keeper has told it to end.
    _thread: Thread,
}

#[derive(Default)]
struct Desk {
    order: Mutex<Order>,
    changed: Condvar,
}

#[derive(Default)]
enum Order {
    #[default]
    None,
    /// Start a helper with these descriptors.
    Start {
        output: OwnedFd,
        control: OwnedFd,
    },
    Started(io::Result<Arc<Process>>),
    End,
}

/// A helper's process.
pub struct Process {
    pid: u32,
    /// `None` once it has been collected, after which its number may be another's.
    child: Mutex<Option<Child>>,
    collected: Condvar,
    exit: OnceLock<Exit>,
}

impl Process {
    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn has_ended(&self) -> bool {
        self.exit.get().is_some()
    }

    /// Kills it, unless it has ended or this process has since given up the right to.
    pub fn kill(&self) {
        lock(&self.child).iter().for_each(|child| child.kill());
    }

    /// Waits until it has been collected. `None` if that takes longer than `patience`.
    pub fn wait(&self, patience: Duration) -> Option<Exit> {
        drop(self.collected.wait_timeout_while(lock(&self.child), patience, |child| child.is_some()));
        self.exit.get().copied()
    }

    fn collect_when_it_ends(&self, child: Child) {
        let is_still_ours = child.wait();
        let mut held = lock(&self.child);
        self.exit.get_or_init(|| {
            if !is_still_ours {
                return Exit::Unknown;
            }
            // What it has started goes with it.
            child.kill();
            child.collect()
        });
        *held = None;
        self.collected.notify_all();
    }
}

impl Desk {
    fn place(&self, order: Order) {
        *lock(&self.order) = order;
        self.changed.notify_all();
    }

    fn wait_for(&self, is_wanted: impl Fn(&Order) -> bool) -> MutexGuard<'_, Order> {
        self.changed
            .wait_while(lock(&self.order), |order| !is_wanted(order))
            .unwrap_or_else(PoisonError::into_inner)
    }
}

impl Keeper {
    pub fn new(context: &Context, program: Program) -> io::Result<Self> {
        let desk = Arc::<Desk>::default();
        let own_desk = desk.clone();
        let work = move |context: &Context| {
            keep(context, &own_desk, &program);
            ptr::null_mut()
        };
        Ok(Self { desk, _thread: Thread::spawn(context, c"ebb-keeper", 0, work)? })
    }

    /// Starts a helper. The last must have ended, and no other thread may be doing this.
    pub fn start(&self, output: OwnedFd, control: OwnedFd) -> io::Result<Arc<Process>> {
        self.desk.place(Order::Start { output, control });
        match mem::take(&mut *self.desk.wait_for(|order| matches!(order, Order::Started(_)))) {
            Order::Started(process) => process,
            _ => unreachable!("that is what was waited for"),
        }
    }
}

impl Drop for Keeper {
    /// The last helper must have ended.
    fn drop(&mut self) {
        self.desk.place(Order::End);
    }
}

fn keep(context: &Context, desk: &Desk, program: &Program) {
    // A helper inherits this, and the thread that started the engine may be a real-time one.
    let _ = ebb_sys::thread::set_niceness(0);
    loop {
        let order = mem::take(&mut *desk.wait_for(|order| matches!(order, Order::Start { .. } | Order::End)));
        let Order::Start { output, control } = order else { return };
        let started = program.start(&output, &control);
        drop((output, control));
        let child = match started {
            Ok(child) => child,
            Err(cause) => {
                desk.place(Order::Started(Err(cause)));
                continue;
            }
        };
        let process = Arc::new(Process {
            pid: child.pid(),
            child: Mutex::new(Some(child)),
            collected: Condvar::new(),
            exit: OnceLock::new(),
        });
        desk.place(Order::Started(Ok(process.clone())));
        process.collect_when_it_ends(child);
        // Freeing may take a lock of the allocator's, which a fork must not leave held.
        let _at_work = AtWork::begin(context);
        drop(process);
    }
}
