//! One helper, and its channels: as many as it has had calls at once.
#![forbid(unsafe_code)]

use super::ceiling::Ceiling;
use super::channel::{Channel, Wait, is_short_of_memory};
use super::ending::{Blame, Verdict, Witness};
use super::life::Life;
use super::watch::{GRACE, PATIENCE, Watch};
use crate::protocol::{Id, Preamble, Request};
use crate::wire::{Broken, Take};
use ebb_engine::{Error, Log, Result, Status, error};
use ebb_guest::lock;
use ebb_sys::errno::Errno;
use ebb_sys::socket::Socket;
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Objects are released with the next request, unless those that wait for one come to this many bytes.
pub const WORTH_A_REQUEST: usize = 256 << 10;

pub struct Helper {
    pub life: Life,
    pub ceiling: Arc<Ceiling>,
    idle: Mutex<Vec<Channel>>,
    released: Mutex<Released>,
    /// How many loads, runs and copies are under way. Those that its death has ended stay counted.
    at_work: AtomicUsize,
    /// Whether a caller has been told of its end.
    is_mourned: AtomicBool,
    /// Whether the engine is shutting down, so that nothing need be released.
    is_leaving: AtomicBool,
}

#[derive(Default)]
struct Released {
    ids: Vec<Id>,
    bytes: usize,
}

/// Why a request has no reply.
pub struct Failure {
    pub error: Error,
    /// Whether the request is why the helper has died, if it has.
    pub blame: Blame,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, blame: Blame::No }
    }
}

impl Helper {
    pub fn new(life: Life, ceiling: Arc<Ceiling>) -> Self {
        Self {
            life,
            ceiling,
            idle: Mutex::default(),
            released: Mutex::default(),
            at_work: 0.into(),
            is_mourned: false.into(),
            is_leaving: false.into(),
        }
    }

    /// Makes a request for a caller, whose reply is an `R`.
    pub fn ask<R: Take>(&self, watch: Watch, request: &Request) -> Result<R> {
        self.ask_with(watch, request, None).map_err(|failure| failure.error)
    }

    /// The same with a descriptor, and with more about a failure.
    pub fn ask_with<R: Take>(
        &self,
        watch: Watch,
        request: &Request,
        descriptor: Option<BorrowedFd>,
    ) -> std::result::Result<R, Failure> {
        if is_short_of_memory() {
            return Err(error!(
                OutOfMemory,
                "this process has no room for an answer from the engine's helper"
            )
            .into());
        }
        let outcome = self.request(watch, request, descriptor);
        if outcome.is_err() && self.life.is_over() {
            self.is_mourned.store(true, Relaxed);
        }
        outcome
    }

    /// Makes a request that no caller is waiting for. If the helper dies, the next caller is told. False if it failed.
    pub fn tell(&self, watch: Watch, request: &Request) -> bool {
        !self.life.is_over() && self.request::<()>(watch, request, None).is_ok()
    }

    fn request<R: Take>(
        &self,
        watch: Watch,
        request: &Request,
        descriptor: Option<BorrowedFd>,
    ) -> std::result::Result<R, Failure> {
        let idle = lock(&self.idle).pop();
        let mut channel = idle.map_or_else(|| self.open_channel(watch), Ok)?;
        let mut wait = Wait::new(&self.life, &self.ceiling, watch);
        let preamble = Preamble {
            released: mem::take(&mut *lock(&self.released)).ids,
            log_level: self.life.log.or_receiver(Log::level),
        };
        let work = usize::from(watch.takes_memory);
        self.at_work.fetch_add(work, Relaxed);
        let outcome =
            channel.send(&mut wait, &preamble, request, descriptor).and_then(|()| channel.receive(&mut wait));
        let witness = || Witness { was_alone: self.at_work.load(Relaxed) == work, ..wait.witness(&channel) };
        let outcome = outcome.map_err(|broken| self.fail(broken, witness()))?;
        self.at_work.fetch_sub(work, Relaxed);
        match (wait.stop(), outcome) {
            (None, outcome) => {
                lock(&self.idle).push(channel);
                Ok(outcome?)
            }
            // The helper knows only that the host has hung up.
            (Some(stop), Err(error)) if error.status() == Status::Cancelled => Err(Error::from(stop).into()),
            (Some(_), outcome) => Ok(outcome?),
        }
    }

    fn open_channel(&self, watch: Watch) -> std::result::Result<Channel, Failure> {
        let refused = |cause: std::io::Error| {
            error!(Busy, "cannot open a channel to the engine's helper: {}", cause.kind())
        };
        let (ours, theirs) = Socket::pair().map_err(refused)?;
        match self.life.control.send(&[0], Some(theirs.0.as_fd())) {
            Ok(Some(_)) => drop(theirs),
            Err(Errno::PIPE | Errno::CONNRESET) => return Err(self.fail(Broken::Closed, Witness::default())),
            refusal => return Err(refused(refusal.err().unwrap_or(Errno::AGAIN).into()).into()),
        }
        let mut channel = Channel::new(ours);
        let mut wait = Wait::new(&self.life, &self.ceiling, watch.for_chore());
        let thread = channel.receive(&mut wait);
        channel.thread = Some(thread.map_err(|broken| self.fail(broken, wait.witness(&channel)))??);
        wait.stop().map_or(Ok(channel), |stop| Err(Error::from(stop).into()))
    }

    fn fail(&self, broken: Broken, mut witness: Witness) -> Failure {
        let verdict = match broken {
            Broken::NoMemory => Verdict::TooMuch,
            Broken::Malformed => Verdict::Malformed,
            // A process closes its sockets a moment before it ends.
            Broken::Closed if self.life.process.wait(GRACE).is_some() => Verdict::Gone,
            Broken::Closed => Verdict::CutOff,
        };
        witness.has_judged |= broken != Broken::Closed;
        let ending = self.life.end(verdict);
        Failure { error: ending.error_for(witness), blame: ending.blame(witness) }
    }

    /// Ends it for a reply that could be read, and is wrong all the same.
    pub fn reject_reply(&self) -> Error {
        self.is_mourned.store(true, Relaxed);
        self.fail(Broken::Malformed, Witness::default()).error
    }

    /// Waits until it has ended. Fails with the reason, unless a caller has been told of that.
    pub fn mourn(&self) -> Result<()> {
        let ending = self.life.end(Verdict::Gone);
        if self.is_mourned.swap(true, Relaxed) { Ok(()) } else { Err(ending.error_for(Witness::default())) }
    }

    /// Has it drop an object that takes about this many bytes.
    pub fn release(&self, id: Id, bytes: usize) {
        /// What any object takes.
        const LEAST: usize = 1 << 10;
        if self.is_leaving.load(Relaxed) {
            return;
        }
        let mut released = lock(&self.released);
        released.ids.push(id);
        released.bytes = released.bytes.saturating_add(bytes.max(LEAST));
        if released.bytes >= WORTH_A_REQUEST {
            let objects = mem::take(&mut *released).ids;
            drop(released);
            // If no channel can be had, they go with the next request.
            if !self.tell(Watch::of_chore(PATIENCE), &Request::Release { objects: objects.clone() }) {
                lock(&self.released).ids.extend(objects);
            }
        }
    }

    pub fn prepare_to_leave(&self) {
        self.is_leaving.store(true, Relaxed);
    }

    /// Closes all but one of the channels that no call is using.
    pub fn trim(&self) {
        lock(&self.idle).truncate(1);
    }
}
