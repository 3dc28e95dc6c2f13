//! One call on one channel: sending the request, and waiting for the answer while the call may be stopped.
#![forbid(unsafe_code)]

use super::ceiling::Ceiling;
use super::ending::{Verdict, Witness};
use super::life::Life;
use super::watch::{GRACE, TICK, Watch};
use crate::protocol::{LONGEST_MESSAGE, Message, Preamble, Request, SPIN};
use crate::wire::{Broken, Inbox, Reader, Sink, Source, Take, Writer};
use ebb_engine::{Error, Stop};
use ebb_guest::{is_exhausted, with_current_context};
use ebb_sys::socket::{self, Event, Socket, awaited, has_happened};
use std::mem;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

pub struct Channel {
    socket: Socket,
    inbox: Inbox,
    outbox: Vec<u8>,
    /// The helper's thread for it, once that has said which it is.
    pub thread: Option<u32>,
}

/// One wait for the helper.
pub struct Wait<'a> {
    life: &'a Life,
    ceiling: &'a Ceiling,
    watch: Watch<'a>,
    since: Instant,
    /// When it last looked for a reason to stop.
    last_look: Instant,
    /// How long it has waited, less the time in which the host was suspended, which is no fault of the helper's.
    watched: Duration,
    /// The reason, and what `watched` was when it found that.
    stopped: Option<(Stop, Duration)>,
}

/// A channel's socket, during a wait.
struct Watched<'a, 'w> {
    socket: &'a Socket,
    wait: &'a mut Wait<'w>,
    /// It goes with the first bytes that are sent.
    descriptor: Option<BorrowedFd<'a>>,
    has_received: bool,
    /// Whether what it receives is the reply, after the messages.
    is_at_reply: bool,
}

impl<'a> Wait<'a> {
    pub fn new(life: &'a Life, ceiling: &'a Ceiling, watch: Watch<'a>) -> Self {
        let now = Instant::now();
        Self { life, ceiling, watch, since: now, last_look: now, watched: Duration::ZERO, stopped: None }
    }

    pub fn stop(&self) -> Option<Stop> {
        self.stopped.map(|(stop, _)| stop)
    }

    pub fn witness(&self, channel: &Channel) -> Witness {
        Witness {
            stop: self.stop(),
            thread: channel.thread,
            takes_memory: self.watch.takes_memory,
            has_judged: self.is_out_of_patience(),
            was_alone: false,
        }
    }

    fn is_out_of_patience(&self) -> bool {
        self.watch.patience.is_some_and(|patience| self.watched > patience)
    }

    fn look_for_stop(&mut self) {
        /// A longer time between two looks is taken for a suspension.
        const LONGEST_STEP: Duration = Duration::from_millis(200);
        let now = Instant::now();
        self.watched += (now - mem::replace(&mut self.last_look, now)).min(LONGEST_STEP);
        self.stopped =
            self.stopped.or_else(|| self.watch.stop(now - self.since).map(|stop| (stop, self.watched)));
    }

    /// Fails if there is no more point in waiting. The helper has then ended.
    fn check(&mut self) -> Result<(), Broken> {
        self.look_for_stop();
        let verdict = if self.stopped.is_some_and(|(_, stopped_after)| self.watched > stopped_after + GRACE) {
            Verdict::Disobedient
        } else if self.is_out_of_patience() {
            Verdict::Unresponsive
        } else if let Some(shortage) = self.ceiling.overrun_of(self.life.process.pid(), self.last_look) {
            Verdict::Overrun(shortage)
        } else if self.life.is_over() {
            Verdict::Gone
        } else {
            return Ok(());
        };
        self.life.end(verdict);
        Err(Broken::Closed)
    }

    /// A call whose reply is coming in at speed has stopped, however long that reply is.
    fn note_reply(&mut self, bytes: usize) {
        const AT_SPEED: usize = 4 << 10;
        if let Some((_, stopped_after)) = self.stopped.as_mut().filter(|_| bytes >= AT_SPEED) {
            *stopped_after = self.watched;
        }
    }

    /// Lets a little time pass, or less if the event comes.
    fn pause(&self, socket: &Socket, event: Event) {
        let waited = self.since.elapsed();
        if waited < SPIN {
            return std::thread::yield_now();
        }
        let until_timeout = self.watch.timeout.and_then(|timeout| timeout.checked_sub(waited));
        let mut events = [awaited(&socket.0, event), awaited(&self.life.output.0, Event::Readable)];
        socket::wait(&mut events, Some(until_timeout.unwrap_or(TICK).min(TICK)));
        if has_happened(&events[1]) {
            self.life.log_output();
        }
    }
}

/// The small blocks for what was read last may have come from the plugin's reserve, which must not run out.
pub fn is_short_of_memory() -> bool {
    with_current_context(|context| context.is_some_and(is_exhausted))
}

impl Source for Watched<'_, '_> {
    fn receive(&mut self, to: &mut [u8]) -> Result<usize, Broken> {
        if mem::replace(&mut self.has_received, true) && is_short_of_memory() {
            return Err(Broken::NoMemory);
        }
        loop {
            self.wait.check()?;
            if self.wait.stopped.is_some() {
                self.socket.hang_up();
            }
            match self.socket.receive(to) {
                Ok(Some(0)) | Err(_) => return Err(Broken::Closed),
                Ok(Some(count)) => {
                    if self.is_at_reply {
                        self.wait.note_reply(count);
                    }
                    return Ok(count);
                }
                Ok(None) => self.wait.pause(self.socket, Event::Readable),
            }
        }
    }
}

impl Sink for Watched<'_, '_> {
    fn send(&mut self, bytes: &[u8]) -> Result<usize, Broken> {
        loop {
            if let Some(count) = self.socket.send(bytes, self.descriptor).map_err(|_| Broken::Closed)? {
                self.descriptor = None;
                return Ok(count);
            }
            self.wait.pause(self.socket, Event::Writable);
            self.wait.check()?;
        }
    }
}

impl Channel {
    pub fn new(socket: Socket) -> Self {
        Self { socket, inbox: Inbox::default(), outbox: Vec::new(), thread: None }
    }

    pub fn send(
        &mut self,
        wait: &mut Wait,
        preamble: &Preamble,
        request: &Request,
        descriptor: Option<BorrowedFd>,
    ) -> Result<(), Broken> {
        let mut watched =
            Watched { socket: &self.socket, wait, descriptor, has_received: false, is_at_reply: false };
        let mut to = Writer::new(&mut watched, &mut self.outbox);
        to.put(preamble);
        to.put(request);
        to.finish()
    }

    /// Passes the log and the progress on, up to the outcome of the call.
    pub fn receive<R: Take>(&mut self, wait: &mut Wait) -> Result<Result<R, Error>, Broken> {
        let (budget, log, on_progress) = (wait.ceiling.for_reply(), &wait.life.log, wait.watch.progress);
        let mut watched =
            Watched { socket: &self.socket, wait, descriptor: None, has_received: false, is_at_reply: false };
        let outcome = loop {
            match Reader::new(&mut watched, &mut self.inbox, LONGEST_MESSAGE).take()? {
                Message::Done => {
                    watched.is_at_reply = true;
                    break Ok(Reader::new(&mut watched, &mut self.inbox, budget).take()?);
                }
                Message::Failed { status, message } => break Err(Error::new(status, message)),
                Message::Log { line } => log.add(line),
                Message::Progress { progress } => {
                    on_progress.ok_or(Broken::Malformed)?(progress);
                    // After a stop the next `receive` hangs up, which the helper takes for the answer.
                    watched.wait.look_for_stop();
                    if watched.wait.stopped.is_none() {
                        watched.send(&[0])?;
                    }
                }
            }
        };
        if self.inbox.is_empty() { Ok(outcome) } else { Err(Broken::Malformed) }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.socket.hang_up();
    }
}
