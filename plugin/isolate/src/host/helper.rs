//! One helper, and its channels: as many as it has had calls at once.
#![forbid(unsafe_code)]

use super::ceiling::Ceiling;
use super::channel::{Channel, Wait};
use super::ending::{Verdict, Witness};
use super::life::Life;
use super::watch::Watch;
use crate::protocol::{Id, Preamble, Request};
use crate::wire::{Broken, Take};
use ebb_engine::{Error, Log, Result, Status, error};
use ebb_guest::lock;
use ebb_sys::errno::Errno;
use ebb_sys::socket::Socket;
use std::mem;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Objects are released with the next request, unless those that wait for one come to this many bytes.
pub const WORTH_A_REQUEST: usize = 256 << 10;

pub struct Helper {
    pub life: Life,
    ceiling: Arc<Ceiling>,
    idle: Mutex<Vec<Channel>>,
    released: Mutex<Released>,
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
    /// Whether the helper has crashed in this very request.
    pub is_own_crash: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_own_crash: false }
    }
}

impl Helper {
    pub fn new(life: Life, ceiling: Arc<Ceiling>) -> Self {
        Self {
            life,
            ceiling,
            idle: Mutex::default(),
            released: Mutex::default(),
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
        let outcome = self.request(watch, request, descriptor);
        if outcome.is_err() && self.life.is_over() {
            self.is_mourned.store(true, Relaxed);
        }
        outcome
    }

    /// Makes a request that no caller is waiting for. If the helper dies, the next caller is told.
    pub fn tell(&self, watch: Watch, request: &Request) {
        if !self.life.is_over() {
            let _ = self.request::<()>(watch, request, None);
        }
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
        let outcome =
            channel.send(&mut wait, &preamble, request, descriptor).and_then(|()| channel.receive(&mut wait));
        let witness = Witness { stop: wait.stop(), thread: channel.thread, takes_memory: watch.takes_memory };
        let outcome = outcome.map_err(|broken| self.fail(broken, witness))?;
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
        let mut wait =
            Wait::new(&self.life, &self.ceiling, Watch { timeout: watch.timeout, ..watch.for_chore() });
        let thread = channel.receive(&mut wait);
        let witness = Witness { stop: wait.stop(), ..Witness::default() };
        channel.thread = Some(thread.map_err(|broken| self.fail(broken, witness))??);
        wait.stop().map_or(Ok(channel), |stop| Err(Error::from(stop).into()))
    }

    fn fail(&self, broken: Broken, witness: Witness) -> Failure {
        let ending = match broken {
            Broken::NoMemory => {
                return error!(OutOfMemory, "this process has no room for what the engine's helper has sent")
                    .into();
            }
            Broken::Closed => self.life.end(Verdict::Gone),
            Broken::Malformed => self.life.end(Verdict::Malformed),
        };
        Failure { error: ending.error_for(witness), is_own_crash: ending.is_fault_of(witness) }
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
            drop(released);
            self.tell(Watch::of_chore(), &Request::Nothing);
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
