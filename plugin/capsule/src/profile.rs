//! What one particular library needs of its capsule.

use std::ffi::CStr;

/// What one particular library needs of its capsule. Start from [`Profile::new`].
pub struct Profile {
    /// A function that it exports. A library without it is refused as some other one.
    pub entry: &'static CStr,
    /// Variables that it sees in place of the process's, as names and values.
    pub environment: &'static [(&'static CStr, &'static CStr)],
    /// libc functions that are harmless in this library's hands, beside those that are in any. The names are
    /// separated by white space, and a line that starts with `#` is a comment.
    pub safe_imports: &'static str,
    /// Whether it survives the refusal of a block. If not, the block is granted, and the
    /// [`Watcher`](crate::Watcher) is left to stop the work.
    pub may_refuse: fn(&Overrun) -> bool,
    /// About how much it allocates in small blocks as it starts. That much is faulted in at once.
    pub start_up_bytes: usize,
}

impl Profile {
    /// The profile of a library that needs nothing special, and is never refused memory.
    pub const fn new(entry: &'static CStr) -> Self {
        Self { entry, environment: &[], safe_imports: "", may_refuse: |_| false, start_up_bytes: 0 }
    }
}

/// A request for a large block that would cross a limit. It is always on a thread that has a watcher.
pub struct Overrun {
    /// How the block was asked for.
    pub request: Request,
    /// Its size in bytes.
    pub size: usize,
    /// The limit that it would cross.
    pub limit: usize,
    /// Whether the account that it is for has threads of its own.
    pub has_workers: bool,
}

/// How a block was asked for, which is all that is known of the code that asks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    /// Through `malloc`, `calloc` or `realloc`.
    Plain,
    /// Through `aligned_alloc` and its like.
    Aligned,
    /// Through [`allocate_refusable`](crate::allocate_refusable).
    Refusable,
}
