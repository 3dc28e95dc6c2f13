//! A capsule's large blocks: a pool of spans for each purpose, and whose each live block is.
#![forbid(unsafe_code)]

use super::spans::Pool;
use super::sub_heap::SubHeap;
use super::watcher::Purpose;
use ebb_sys::memory::Mapping;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The free memory that the lasting pool keeps when it grows.
const KEPT_FOR_LASTING: usize = 1 << 20;

struct Block {
    span: Mapping,
    purpose: Purpose,
    owner: Arc<SubHeap>,
}

/// A block that has been freed, and whom to credit for it.
pub struct Freed {
    pub len: usize,
    pub owner: Arc<SubHeap>,
}

#[derive(Default)]
pub struct LargeBlocks {
    lasting: Pool,
    scratch: Pool,
    by_start: BTreeMap<usize, Block>,
}

impl LargeBlocks {
    fn pool(&mut self, purpose: Purpose) -> &mut Pool {
        match purpose {
            Purpose::Lasting => &mut self.lasting,
            Purpose::Scratch => &mut self.scratch,
        }
    }

    /// A block of `len` bytes, a whole number of pages, from free memory.
    pub fn reuse(&mut self, len: usize, purpose: Purpose, owner: &Arc<SubHeap>) -> Option<*mut u8> {
        let span = self.pool(purpose).reuse(len)?;
        let start = span.at(0);
        self.by_start.insert(span.start(), Block { span, purpose, owner: owner.clone() });
        Some(start)
    }

    /// Maps enough for `reuse` to succeed, if the system allows. Free memory that was of no use is given back
    /// first, so that no more of it stays than `headroom`: what the limits allow beside the new block.
    pub fn grow(&mut self, len: usize, purpose: Purpose, headroom: usize) {
        let (pool, other, keep) = match purpose {
            Purpose::Lasting => (&mut self.lasting, &mut self.scratch, KEPT_FOR_LASTING),
            Purpose::Scratch => {
                let keep = self.scratch.worth_keeping(len);
                (&mut self.scratch, &mut self.lasting, keep)
            }
        };
        pool.shrink(keep.min(headroom));
        other.shrink(headroom.saturating_sub(pool.free_bytes()));
        if pool.grow(len).is_err() {
            pool.purge();
            other.purge();
            // If this fails too, `reuse` tells.
            let _ = pool.grow_exactly(len);
        }
    }

    /// Gives back free memory until no more than `keep` is left.
    pub fn shrink(&mut self, keep: usize) {
        self.lasting.shrink(keep);
        self.scratch.shrink(keep - self.lasting.free_bytes());
    }

    pub fn len_of(&self, start: usize) -> Option<usize> {
        self.by_start.get(&start).map(|block| block.span.len())
    }

    /// `None` if no block starts there.
    pub fn free(&mut self, start: usize) -> Option<Freed> {
        let Block { span, purpose, owner } = self.by_start.remove(&start)?;
        let len = span.len();
        self.pool(purpose).put_back(span);
        Some(Freed { len, owner })
    }

    pub fn purge(&mut self, purpose: Purpose) {
        self.pool(purpose).purge();
    }

    pub fn used_bytes(&self) -> usize {
        self.lasting.used_bytes() + self.scratch.used_bytes()
    }

    pub fn free_bytes(&self) -> usize {
        self.lasting.free_bytes() + self.scratch.free_bytes()
    }
}

impl Drop for LargeBlocks {
    /// Merging the blocks first takes fewer system calls, and splits no huge page.
    fn drop(&mut self) {
        for block in std::mem::take(&mut self.by_start).into_values() {
            self.pool(block.purpose).put_back(block.span);
        }
    }
}
