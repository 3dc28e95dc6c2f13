//! Heaps of small blocks that can be destroyed whole, for code that frees less than it allocates.

mod fast_path;
mod small;

pub use fast_path::MallocFastPath;
pub use small::{Block, HeapId, SmallHeap, free, heap_of, is_in_any, purge, purge_own, size_of};
