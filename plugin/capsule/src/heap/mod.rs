//! A capsule's heap: the one path that every allocation of the library takes, is counted on, and is limited on.
//! Small blocks come from mimalloc, and large ones from mappings of their own.
//!
//! C++ code rarely survives a failed allocation. So the watcher is told when a limit is crossed, stops the
//! work, and decides which blocks it is safe to refuse meanwhile. Any other is granted.

mod allocator;
mod annex;
mod crossings;
mod large;
mod meter;
mod shared;
mod spans;
mod sub_heap;
mod watcher;

pub use allocator::{Allocator, CACHE_LINE};
pub use annex::Annex;
pub use large::Freed;
pub use shared::{Heap, Usage};
pub use sub_heap::{Fault, SubHeap};
pub use watcher::{Activity, Caller, Limit, OnOverrun, Purpose, Request, Shortage, Watcher};
