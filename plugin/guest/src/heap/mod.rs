//! Heaps of small blocks that can be destroyed whole, for code that frees less than it allocates.

mod fast_path;
mod small;

pub use fast_path::MallocFastPath;
pub use small::{Block, HeapId, SmallHeap, free, heap_of, purge, purge_own, read_if_in_any, size_of};
