//! The thread at the helper's end of one channel.
#![forbid(unsafe_code)]

use super::server::{Call, Server};
use crate::protocol::{LONGEST_MESSAGE, Message, Preamble, Request, SPIN};
use crate::wire::{Broken, Inbox, Put, Reader, Sink, Source, Take, Writer};
use ebb_engine::{Caller, Gate, Log, Token, error, repeats_a_schema};
use ebb_guest::{Context, catch_panic};
use ebb_sys::as_child;
use ebb_sys::socket::{self, Event, Socket, awaited};
use std::cell::RefCell;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

/// A socket that waits.
struct Patient<'a> {
    socket: &'a Socket,
    /// What has come with the bytes.
    descriptor: Option<OwnedFd>,
}

impl Source for Patient<'_> {
    fn receive(&mut self, to: &mut [u8]) -> Result<usize, Broken> {
        let since = Instant::now();
        loop {
            match self.socket.receive_with(to, &mut self.descriptor) {
                Ok(Some(0)) | Err(_) => return Err(Broken::Closed),
                Ok(Some(count)) => return Ok(count),
                Ok(None) if since.elapsed() < SPIN => std::thread::yield_now(),
                Ok(None) => socket::wait(&mut [awaited(&self.socket.0, Event::Readable)], None),
            }
        }
    }
}

impl Sink for Patient<'_> {
    fn send(&mut self, bytes: &[u8]) -> Result<usize, Broken> {
        loop {
            match self.socket.send(bytes, None).map_err(|_| Broken::Closed)? {
                Some(count) => return Ok(count),
                None => socket::wait(&mut [awaited(&self.socket.0, Event::Writable)], None),
            }
        }
    }
}

pub struct Channel<'a> {
    socket: Patient<'a>,
    inbox: Inbox,
    outbox: Vec<u8>,
}

impl<'a> Channel<'a> {
    pub fn new(socket: &'a Socket) -> Self {
        Self { socket: Patient { socket, descriptor: None }, inbox: Inbox::default(), outbox: Vec::new() }
    }

    fn read<T: Take>(&mut self) -> Result<T, Broken> {
        Reader::new(&mut self.socket, &mut self.inbox, usize::MAX).take()
    }

    /// Sends the events that wait in `logs`, and then the outcome of a call.
    pub fn answer(&mut self, logs: &[&Log], outcome: ebb_engine::Result<Box<dyn Put>>) -> Result<(), Broken> {
        let mut to = Writer::new(&mut self.socket, &mut self.outbox);
        logs.iter().flat_map(|log| log.take()).for_each(|line| to.put(&Message::Log { line }));
        match outcome {
            Ok(reply) => {
                to.put(&Message::Done);
                to.put(&*reply);
            }
            Err(error) => {
                let message = &error.message()[..error.message().floor_char_boundary(LONGEST_MESSAGE)];
                to.put(&Message::Failed { status: error.status(), message: message.into() });
            }
        }
        to.finish()
    }

    /// Waits until the host's callback has returned, since that may cancel the load.
    fn report(&mut self, message: &Message) -> Result<(), Broken> {
        let mut to = Writer::new(&mut self.socket, &mut self.outbox);
        to.put(message);
        to.finish()?;
        self.read::<u8>().map(drop)
    }
}

/// Serves calls until the channel breaks.
pub fn serve(context: &Context, server: &Server, socket: &Socket, token: &Arc<Token>) -> Result<(), Broken> {
    as_child::unshare_working_folder();
    let channel = RefCell::new(Channel::new(socket));
    channel.borrow_mut().answer(&[], Ok(Box::new(as_child::thread_id())))?;
    let never_closed = Gate::default();
    let caller = Caller { context, gate: &never_closed };
    let progress = |progress| {
        if channel.borrow_mut().report(&Message::Progress { progress }).is_err() {
            token.cancel();
        }
    };
    loop {
        let (preamble, request): (Preamble, Request) = channel.borrow_mut().read()?;
        let file = channel.borrow_mut().socket.descriptor.take().map(Into::into);
        let log = Arc::new(Log::new(preamble.log_level).with_noise(repeats_a_schema));
        let _receiving = log.receive(context);
        let work = || {
            server.objects.release(preamble.released);
            server.serve(Call { caller, token, progress: &progress, file }, request)
        };
        let outcome = catch_panic(|| context.in_standard_modes(work));
        let outcome =
            outcome.unwrap_or_else(|_| Err(error!(Internal, "a bug in Ebb: the engine's helper panicked")));
        let common_log = server.common_log();
        channel.borrow_mut().answer(&[&log, common_log.as_deref().unwrap_or(&log)], outcome)?;
    }
}
