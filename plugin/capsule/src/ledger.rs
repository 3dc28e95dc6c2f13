//! The mappings that the library has made and not unmapped, so that they can be unmapped for it.

use crate::heap::SubHeap;
use ebb_guest::lock;
use ebb_sys::memory::{Mapping, page_size};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

/// Address ranges that do not overlap, as their ends by their starts.
#[derive(Default)]
struct Ranges(BTreeMap<usize, usize>);

impl Ranges {
    /// Replaces whatever it overlaps, as a new mapping does.
    fn insert(&mut self, range: Range<usize>) {
        self.remove(range.clone());
        if !range.is_empty() {
            self.0.insert(range.start, range.end);
        }
    }

    fn remove(&mut self, hole: Range<usize>) {
        if hole.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.0.range(..hole.end).next_back()
            && end > hole.start
        {
            self.0.remove(&start);
            if start < hole.start {
                self.0.insert(start, hole.start);
            }
            if hole.end < end {
                self.0.insert(hole.end, end);
            }
        }
    }
}

/// What a system call did to the address space. Each range starts a page, and need not end one.
#[derive(Default)]
pub struct Change {
    pub unmapped: Range<usize>,
    pub mapped: Range<usize>,
}

/// Part of a mapping of a real file, which counts among a sub-heap's mapped bytes until it drops.
pub struct CountedMapping {
    pub mapping: Arc<Mapping>,
    pub len: usize,
    sub_heap: Arc<SubHeap>,
}

impl CountedMapping {
    pub fn new(mapping: Arc<Mapping>, len: usize, sub_heap: &Arc<SubHeap>) -> Self {
        sub_heap.mapped.fetch_add(len, Relaxed);
        Self { mapping, len, sub_heap: sub_heap.clone() }
    }
}

impl Drop for CountedMapping {
    fn drop(&mut self) {
        self.sub_heap.mapped.fetch_sub(self.len, Relaxed);
    }
}

/// What the library was given when it asked to map part of a served file.
pub enum Served {
    Mapped(CountedMapping),
    /// A block of the capsule's heap.
    Copied,
}

#[derive(Default)]
pub struct Ledger {
    pages: Mutex<Ranges>,
    /// By the address that the library was given, which need not start a page. Parts of one mapping can have the same.
    served: Mutex<BTreeMap<usize, Vec<Served>>>,
}

impl Ledger {
    /// Makes a system call and notes what it did. The lock is held throughout, or another thread could be
    /// given the same addresses in between.
    ///
    /// # Safety
    /// What `call` reports as mapped is the library's own, to be unmapped when the capsule goes.
    pub unsafe fn record<R>(&self, call: impl FnOnce() -> (R, Change)) -> R {
        let whole_pages = |range: Range<usize>| range.start..range.end.next_multiple_of(page_size());
        let mut pages = lock(&self.pages);
        let (returned, change) = call();
        pages.remove(whole_pages(change.unmapped));
        pages.insert(whole_pages(change.mapped));
        returned
    }

    /// Whether the library has a mapping of its own.
    pub fn has_pages(&self) -> bool {
        !lock(&self.pages).0.is_empty()
    }

    /// What `describe` says of each part of a served file that the library has, by its address.
    pub fn list_served<T>(&self, describe: impl Fn(usize, &Served) -> T) -> Vec<T> {
        let all = lock(&self.served);
        let parts = all.iter().flat_map(|(&address, parts)| parts.iter().map(move |part| (address, part)));
        parts.map(|(address, part)| describe(address, part)).collect()
    }

    pub fn add_served(&self, address: usize, served: Served) {
        lock(&self.served).entry(address).or_default().push(served);
    }

    /// A part at `address`. Of several, it is the one for which the library has asked for `len` bytes. A part is
    /// only ever given back whole, so if none has that length, any will do.
    pub fn take_served(&self, address: usize, len: usize) -> Option<Served> {
        let mut all = lock(&self.served);
        let parts = all.get_mut(&address)?;
        let counted_len = len.saturating_add(address % page_size());
        let has_len = |part: &Served| matches!(part, Served::Mapped(counted) if counted.len == counted_len);
        let taken = parts.swap_remove(parts.iter().position(has_len).unwrap_or(0));
        if parts.is_empty() {
            all.remove(&address);
        }
        Some(taken)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        for (&start, &end) in &lock(&self.pages).0 {
            // SAFETY: `record` lists only the library's own pages, and the library has stopped.
            drop(unsafe { Mapping::from_raw(start..end) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeSet;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn holds_exactly_what_was_mapped_and_not_unmapped(
            steps in prop::collection::vec((any::<bool>(), 0..60usize, 0..20usize), 0..60),
        ) {
            let mut ranges = Ranges::default();
            let mut expected = BTreeSet::new();
            for (is_mapped, start, len) in steps {
                let range = start..start + len;
                if is_mapped {
                    ranges.insert(range.clone());
                    expected.extend(range);
                } else {
                    ranges.remove(range.clone());
                    expected.retain(|address| !range.contains(address));
                }
                // An overlap would show as an address that comes twice.
                let held: Vec<_> = ranges.0.iter().flat_map(|(&start, &end)| start..end).collect();
                prop_assert_eq!(held, Vec::from_iter(expected.iter().copied()));
                prop_assert!(ranges.0.iter().all(|(start, end)| start < end));
            }
        }
    }
}
