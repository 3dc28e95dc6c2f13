//! Large blocks, in mappings of their own.
//!
//! mimalloc keeps the address space of whatever it has once held, and decides for itself when to give pages
//! back. Tensors and weights need neither, and they gain from huge pages. A free range here is either kept
//! whole for reuse or unmapped, so what is reserved is also what is committed.

use crate::capsule::sys::{Mapping, page_size};
use std::collections::{BTreeMap, BTreeSet};

pub const HUGE_PAGE: usize = 2 << 20;
/// Below this size a pool maps exactly what is asked for, so that tiny models stay tiny.
const SMALL_POOL: usize = 1 << 20;

/// Best fit over free ranges, which are merged with their neighbours.
#[derive(Default)]
pub struct Pool {
    by_address: BTreeMap<usize, usize>,
    by_size: BTreeSet<(usize, usize)>,
    free: usize,
    used: usize,
    /// The most that was in use since the last purge.
    peak: usize,
    /// The start of the latest mapping. The next is asked for just below, so that their free ends merge.
    floor: usize,
}

impl Pool {
    pub fn free_bytes(&self) -> usize {
        self.free
    }

    pub fn used_bytes(&self) -> usize {
        self.used
    }

    /// How much free memory is worth keeping beside a new block of `len`, if the same work is to come again.
    pub fn worth_keeping(&self, len: usize) -> usize {
        let peak = self.peak.max(self.used + len);
        peak + peak / 4 + 2 * HUGE_PAGE - (self.used + len)
    }

    /// Takes `len` bytes, a whole number of pages, from what is free.
    pub fn reuse(&mut self, len: usize) -> Option<usize> {
        let &(size, start) = self.by_size.range((len, 0)..).next()?;
        self.remove(start, size);
        if size > len {
            self.insert(start, size - len);
        }
        self.used += len;
        self.peak = self.peak.max(self.used);
        Some(start + size - len)
    }

    /// Maps enough for `reuse(len)` to succeed. `exact` forgoes huge pages to map no more than that.
    pub fn grow(&mut self, len: usize, exact: bool) -> bool {
        let mapping = if exact || self.used + len < SMALL_POOL || page_size() > 4096 {
            // With larger base pages a huge page is 32 MiB or more, too coarse to round up to.
            Mapping::anonymous(0, len, Mapping::READ_WRITE, 0)
        } else {
            let len = len.next_multiple_of(HUGE_PAGE);
            Mapping::aligned(self.floor.saturating_sub(len), len, HUGE_PAGE, Mapping::READ_WRITE).inspect(
                |huge| {
                    huge.advise(libc::MADV_HUGEPAGE);
                    self.floor = huge.start;
                },
            )
        };
        let Ok(mapping) = mapping else { return false };
        let len = mapping.len;
        self.merge(mapping.leak(), len);
        true
    }

    /// Takes back a block that `reuse` gave.
    pub fn put_back(&mut self, start: usize, len: usize) {
        self.used -= len;
        self.merge(start, len);
    }

    /// Unmaps free ranges, the least useful first, until at most `keep` bytes are free.
    pub fn shrink(&mut self, keep: usize) {
        while self.free > keep
            && let Some(&(len, start)) = self.by_size.first()
        {
            self.remove(start, len);
            drop(Mapping { start, len });
        }
    }

    pub fn purge(&mut self) {
        self.shrink(0);
        self.peak = self.used;
    }

    fn merge(&mut self, mut start: usize, mut len: usize) {
        if let Some((&below, &size)) = self.by_address.range(..start).next_back()
            && below + size == start
        {
            self.remove(below, size);
            (start, len) = (below, len + size);
        }
        if let Some(&size) = self.by_address.get(&(start + len)) {
            self.remove(start + len, size);
            len += size;
        }
        self.insert(start, len);
    }

    fn insert(&mut self, start: usize, len: usize) {
        self.by_address.insert(start, len);
        self.by_size.insert((len, start));
        self.free += len;
    }

    fn remove(&mut self, start: usize, len: usize) {
        self.by_address.remove(&start);
        self.by_size.remove(&(len, start));
        self.free -= len;
    }
}
