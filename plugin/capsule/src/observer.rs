//! Who is told how a library ties itself to its process, and keeps it from doing so where that can be helped.

use crate::heap::SubHeap;
use crate::threads::Routine;
use crate::vfs::View;
use ebb_sys::thread::ThreadId;
use std::ffi::CStr;
use std::fs::File;
use std::os::fd::RawFd;
use std::sync::Arc;

/// A thread that the library has asked for.
pub struct WantedThread {
    pub routine: Routine,
    /// The address at which the library keeps its id.
    pub id_place: usize,
    /// 0 for the usual size.
    pub least_stack: usize,
    pub sub_heap: Arc<SubHeap>,
}

/// It is called from inside the library's code.
pub trait Observer: Send + Sync {
    /// The library has done what only this process could go on from. `deed` reads like "opened a pipe".
    fn note_tie(&self, deed: &str);

    /// It has looked for a variable of the process's.
    fn note_variable(&self, name: &CStr);

    /// It has opened a descriptor.
    fn note_opened(&self, fd: RawFd);

    /// It has closed one, or has given it to a stream.
    fn note_given_up(&self, fd: RawFd);

    /// Takes note of a thread in place of starting it, and gives an id for that.
    fn hold_thread(&self, thread: WantedThread) -> ThreadId;

    /// The library has joined a thread that was held.
    fn forget_thread(&self, id: ThreadId);

    /// A view of `file` from `offset` to its end, in place of [`View::of`].
    fn view(&self, file: &File, offset: u64) -> Option<View>;

    /// What the library is given in place of a function of the caller's.
    fn stand_in_for(&self, function: usize) -> usize;
}
