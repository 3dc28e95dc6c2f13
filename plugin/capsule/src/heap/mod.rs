//! A capsule's heap: the one path that every allocation of the library takes, is counted on, and is limited on.
//! Small blocks come from mimalloc, and large ones from mappings of their own.
//!
//! C++ code rarely survives a failed allocation. So a block that crosses a limit is refused only where the
//! profile knows that to be handled. Any other is granted, and the watcher is told to stop the work.

mod allocator;
mod large;
mod meter;
mod shared;
mod spans;
mod sub_heap;
mod watcher;

pub use allocator::{Allocator, CACHE_LINE};
pub use shared::{Heap, Usage};
pub use sub_heap::{Fault, SubHeap};
pub use watcher::{Activity, Limit, Purpose, Shortage, Watcher};
