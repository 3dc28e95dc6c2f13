//! Streams of bytes between a process and its child. They have no address, so nobody else can reach them.
#![forbid(unsafe_code)]

use crate::errno::Errno;
use crate::file::above_standard_streams;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};
use rustix::pipe::{PipeFlags, pipe_with};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

/// One end of a stream in both directions. Nothing that it does waits, or raises a signal.
pub struct Socket(pub OwnedFd);

/// `None` if it would have to wait.
fn unless_blocked<T>(attempt: impl FnMut() -> Result<T, Errno>) -> Result<Option<T>, Errno> {
    match retry_on_intr(attempt) {
        Err(Errno::AGAIN) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Socket {
    /// Both ends of a new stream.
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) =
            net::socketpair(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        Ok((Self(above_standard_streams(one)?), Self(above_standard_streams(other)?)))
    }

    /// Sends the start of `bytes`, and with that a copy of `descriptor`. It gives how many, or `None` if there is no room.
    pub fn send(&self, bytes: &[u8], descriptor: Option<BorrowedFd>) -> Result<Option<usize>, Errno> {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let Some(descriptor) = descriptor else { return unless_blocked(|| net::send(&self.0, bytes, flags)) };
        let descriptors = [descriptor];
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut room);
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        unless_blocked(|| net::sendmsg(&self.0, &[IoSlice::new(bytes)], &mut control, flags))
    }

    /// Fills the start of `to`. It gives how many bytes, which is 0 at the end, or `None` if none has come yet.
    /// Descriptors that were sent are closed.
    pub fn receive(&self, to: &mut [u8]) -> Result<Option<usize>, Errno> {
        unless_blocked(|| net::recv(&self.0, &mut *to, RecvFlags::DONTWAIT).map(|(count, _)| count))
    }

    /// The same, but a descriptor that was sent goes into `descriptor`.
    pub fn receive_with(
        &self,
        to: &mut [u8],
        descriptor: &mut Option<OwnedFd>,
    ) -> Result<Option<usize>, Errno> {
        let mut room = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut room);
        let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
        let received =
            unless_blocked(|| net::recvmsg(&self.0, &mut [IoSliceMut::new(to)], &mut control, flags))?;
        if let Some(RecvAncillaryMessage::ScmRights(mut sent)) = control.drain().next() {
            *descriptor = sent.next();
        }
        Ok(received.map(|received| received.bytes))
    }

    /// Tells the other end that nothing more will be sent, even if a forked process has this descriptor too.
    pub fn hang_up(&self) {
        let _ = net::shutdown(&self.0, Shutdown::Write);
    }
}

/// The reading end of a pipe. It never waits.
pub struct Drain(pub OwnedFd);

impl Drain {
    /// It, and the writing end.
    pub fn pipe() -> io::Result<(Self, OwnedFd)> {
        let (reading, writing) = pipe_with(PipeFlags::CLOEXEC)?;
        fcntl_setfl(&reading, OFlags::NONBLOCK)?;
        Ok((Self(above_standard_streams(reading)?), above_standard_streams(writing)?))
    }

    /// What has been written, as far as it fits in `room`.
    pub fn read<'a>(&self, room: &'a mut [u8]) -> &'a [u8] {
        let count = retry_on_intr(|| rustix::io::read(&self.0, &mut *room)).unwrap_or(0);
        &room[..count]
    }
}

/// What a descriptor is waited for.
#[derive(Clone, Copy, PartialEq)]
pub enum Event {
    /// It has something to receive.
    Readable,
    /// It has room to send.
    Writable,
    /// The other end has hung up.
    HungUp,
}

/// One of the descriptors that [`wait`] is given.
pub type Awaited<'a> = PollFd<'a>;

/// Has [`wait`] end on this event, or if the descriptor can never have it.
pub fn awaited(descriptor: &OwnedFd, event: Event) -> Awaited<'_> {
    let flags = match event {
        Event::Readable => PollFlags::IN,
        Event::Writable => PollFlags::OUT,
        Event::HungUp => PollFlags::RDHUP,
    };
    PollFd::from_borrowed_fd(descriptor.as_fd(), flags)
}

/// Whether the last wait ended for this one.
pub fn has_happened(awaited: &Awaited) -> bool {
    !awaited.revents().is_empty()
}

/// Sleeps until one of the events, a signal, or the end of `patience`.
pub fn wait(events: &mut [Awaited], patience: Option<Duration>) {
    let patience = patience.and_then(|patience| Timespec::try_from(patience).ok());
    let _ = poll(events, patience.as_ref());
}
