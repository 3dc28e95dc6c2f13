//! Buffered reading and writing. Whatever a reader allocates is charged to its budget first, and may fail.

use std::ops::Range;

/// Anything larger goes past the buffers.
const BUFFER_SIZE: usize = 16 << 10;

/// Why a stream is of no more use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Broken {
    /// The other end has gone, or is no longer waited for.
    Closed,
    /// It said what the protocol does not allow.
    Malformed,
    /// What it said is past the reader's budget, or the system refused the memory.
    NoMemory,
}

/// Where a reader's bytes come from.
pub trait Source {
    /// Waits for at least one byte, and gives how many it has put at the start of `to`.
    fn receive(&mut self, to: &mut [u8]) -> Result<usize, Broken>;
}

/// Where a writer's bytes go.
pub trait Sink {
    /// Waits until it has taken at least one byte, and gives how many.
    fn send(&mut self, bytes: &[u8]) -> Result<usize, Broken>;
}

/// What can be written.
pub trait Put {
    fn put(&self, to: &mut Writer);
}

/// What can be read from any bytes at all, without a panic.
pub trait Take: Sized {
    fn take(from: &mut Reader) -> Result<Self, Broken>;
}

/// What has been received and not read yet.
pub struct Inbox {
    bytes: Box<[u8]>,
    unread: Range<usize>,
}

impl Default for Inbox {
    fn default() -> Self {
        Self { bytes: vec![0; BUFFER_SIZE].into(), unread: 0..0 }
    }
}

impl Inbox {
    pub fn is_empty(&self) -> bool {
        self.unread.is_empty()
    }
}

pub struct Reader<'a> {
    source: &'a mut dyn Source,
    inbox: &'a mut Inbox,
    /// The bytes that it may still allocate.
    budget: usize,
}

impl<'a> Reader<'a> {
    pub fn new(source: &'a mut dyn Source, inbox: &'a mut Inbox, budget: usize) -> Self {
        Self { source, inbox, budget }
    }

    pub fn take<T: Take>(&mut self) -> Result<T, Broken> {
        T::take(self)
    }

    /// Charges memory that is about to be allocated.
    pub fn spend(&mut self, bytes: usize) -> Result<(), Broken> {
        self.budget = self.budget.checked_sub(bytes).ok_or(Broken::NoMemory)?;
        Ok(())
    }

    pub fn fill(&mut self, mut to: &mut [u8]) -> Result<(), Broken> {
        while !to.is_empty() {
            let Inbox { bytes, unread } = self.inbox;
            let count = if !Range::is_empty(unread) {
                let count = unread.len().min(to.len());
                to[..count].copy_from_slice(&bytes[unread.start..][..count]);
                unread.start += count;
                count
            } else if to.len() >= BUFFER_SIZE {
                self.source.receive(to)?
            } else {
                *unread = 0..self.source.receive(bytes)?;
                0
            };
            to = &mut to[count..];
        }
        Ok(())
    }

    /// Reads `count` items. The list grows as they come, so a false count costs no memory.
    pub fn list<T>(
        &mut self,
        count: usize,
        mut take: impl FnMut(&mut Self) -> Result<T, Broken>,
    ) -> Result<Vec<T>, Broken> {
        self.spend(count.saturating_mul(size_of::<T>()))?;
        let mut items = Vec::new();
        for _ in 0..count {
            items.try_reserve(1).map_err(|_| Broken::NoMemory)?;
            items.push(take(self)?);
        }
        Ok(items)
    }

    /// Adds `len` bytes to `to`, which grows in the same way.
    pub fn append(&mut self, len: usize, to: &mut Vec<u8>) -> Result<(), Broken> {
        const STEP: usize = 1 << 20;
        self.spend(len)?;
        for done in (0..len).step_by(STEP) {
            let (start, more) = (to.len(), STEP.min(len - done));
            // One more, so that a terminator never has to be allocated.
            to.try_reserve(more + 1).map_err(|_| Broken::NoMemory)?;
            to.resize(start + more, 0);
            self.fill(&mut to[start..])?;
        }
        Ok(())
    }
}

/// After its first failure it does nothing, and [`finish`](Self::finish) tells.
pub struct Writer<'a> {
    sink: &'a mut dyn Sink,
    unsent: &'a mut Vec<u8>,
    outcome: Result<(), Broken>,
}

impl<'a> Writer<'a> {
    /// `room` is only lent, so that it need not be allocated for each message.
    pub fn new(sink: &'a mut dyn Sink, room: &'a mut Vec<u8>) -> Self {
        room.clear();
        Self { sink, unsent: room, outcome: Ok(()) }
    }

    pub fn put<T: Put + ?Sized>(&mut self, item: &T) {
        item.put(self);
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if self.unsent.len() + bytes.len() > BUFFER_SIZE {
            self.flush();
        }
        if bytes.len() > BUFFER_SIZE {
            self.outcome = self.outcome.and_then(|()| send_all(self.sink, bytes));
        } else {
            self.unsent.extend_from_slice(bytes);
        }
    }

    /// For a message that has been begun and cannot be completed.
    pub fn abandon(&mut self) {
        self.outcome = Err(Broken::Closed);
    }

    fn flush(&mut self) {
        self.outcome = self.outcome.and_then(|()| send_all(self.sink, self.unsent));
        self.unsent.clear();
    }

    pub fn finish(mut self) -> Result<(), Broken> {
        self.flush();
        self.outcome
    }
}

fn send_all(sink: &mut dyn Sink, mut bytes: &[u8]) -> Result<(), Broken> {
    while !bytes.is_empty() {
        bytes = &bytes[sink.send(bytes)?..];
    }
    Ok(())
}
