//! What a thread allocates for, and who is told when memory runs short.

use serde::{Deserialize, Serialize};

/// Told about the work that a calling thread does in a capsule. It is called from inside the library's code.
pub trait Watcher {
    /// A limit was crossed, or the system refused memory. The work should stop.
    fn short_of_memory(&self, shortage: Shortage);
    /// Whether the work should stop. Served files then stop reading.
    fn is_stopped(&self) -> bool;
    /// Whether to refuse a block, which is right only where the library survives that. It is asked about each
    /// large block that would cross a limit, and about every block once the work is stopped. It must not use
    /// the library's heap.
    fn refuses(&self, _request: &Request) -> bool {
        false
    }
    /// This many more bytes were served from files.
    fn served(&self, _bytes: u64) {}
}

/// A block that a [`Watcher`] may refuse.
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// Its size in bytes.
    pub size: usize,
    /// The code that asks for it.
    pub caller: Caller,
    /// An address a little below that code's stack frame. It is the same for like requests from one place, and so
    /// tells apart the callers of a wrapper such as `operator new`.
    pub stack_position: usize,
    /// The bytes that the account that it is for has in use.
    pub used: usize,
    /// Whether it would cross a limit. Otherwise it is asked about only because the work is stopped.
    pub crosses_limit: bool,
    /// Whether other threads do work for that account.
    pub has_workers: bool,
}

/// The code that asks for a block.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Caller {
    /// It called [`allocate_refusable`](crate::allocate_refusable), or is the capsule itself. Both cope with null.
    Prepared,
    /// It called `malloc` or its like, which returns to this address.
    At(usize),
}

/// What large blocks are for. Each purpose has its own pool, so that short-lived blocks leave no holes among
/// long-lived ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    /// What is left stays for long. Little free memory is kept, so that the peak is low.
    Lasting,
    /// The same work will come again. Free memory is kept for it, so that it is quick.
    Scratch,
}

/// What a thread is doing in a capsule.
#[derive(Clone, Copy)]
pub enum Activity<'a> {
    /// Work that could not cope with a refusal and cannot be stopped: a worker's, or a caller's when it starts
    /// or releases something. Its memory is counted as lasting, and is never refused for a limit.
    Unwatched,
    /// A caller's work, which reports a refusal as an error.
    Watched { purpose: Purpose, watcher: &'a dyn Watcher },
}

impl<'a> Activity<'a> {
    pub fn purpose(self) -> Purpose {
        match self {
            Self::Unwatched => Purpose::Lasting,
            Self::Watched { purpose, .. } => purpose,
        }
    }

    #[inline]
    pub fn watcher(self) -> Option<&'a dyn Watcher> {
        match self {
            Self::Unwatched => None,
            Self::Watched { watcher, .. } => Some(watcher),
        }
    }

    #[inline]
    pub fn is_watched(self) -> bool {
        matches!(self, Self::Watched { .. })
    }
}

/// Memory that was asked for and is not there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shortage {
    /// What stood in the way.
    pub limit: Limit,
    /// The bytes that were in use under it.
    pub used: usize,
    /// The bytes that were asked for.
    pub request: usize,
}

/// What stands in the way of an allocation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    /// An account's limit, in bytes.
    Account(usize),
    /// The capsule's limit, in bytes.
    Capsule(usize),
    /// The system refused.
    System,
}

/// Ends the process. It is called once a limit has been passed by more than 12 MiB, before the last block is touched.
/// Up to there, work that is stopped has the chance to return.
pub type OnOverrun = fn(Shortage) -> !;

pub(super) const OVERRUN: usize = 12 << 20;
