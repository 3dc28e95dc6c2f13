//! Blocks that belong to a heap, but are kept by someone else.

use super::large::Freed;
use super::sub_heap::SubHeap;
use ebb_guest::heap::Block;
use std::sync::Arc;

/// A range of addresses with blocks of its own. They are counted like the heap's.
pub trait Annex: Send + Sync {
    /// A new block. With `None`, the heap makes one as it would without the annex.
    fn allocate(&self, _size: usize, _align: usize, _owner: &Arc<SubHeap>) -> Option<Block> {
        None
    }

    /// Whether `address` is in its range, all of which stays readable while it lives.
    fn holds(&self, address: usize) -> bool;

    /// The usable size of the block at `start`, which it holds.
    fn len_of(&self, start: usize) -> usize;

    /// # Safety
    /// It holds a live block at `start`, which is not used again.
    unsafe fn free(&self, start: usize) -> Freed;

    /// The size of its range.
    fn reserved(&self) -> usize;
}
