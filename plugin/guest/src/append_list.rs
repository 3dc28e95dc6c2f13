//! Collections that only grow, and so can be read with no lock: by an unwinder, by `free`, or in a signal handler.
#![forbid(unsafe_code)]

use once_cell::race::OnceBox;
use std::iter;

/// A short list whose items stay where they are until it drops.
pub struct AppendList<T>(OnceBox<Node<T>>);

struct Node<T> {
    item: T,
    rest: AppendList<T>,
}

impl<T> Default for AppendList<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> AppendList<T> {
    /// An empty one.
    pub const fn new() -> Self {
        Self(OnceBox::new())
    }

    /// Its items, oldest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        iter::successors(self.0.get(), |node| node.rest.0.get()).map(|node| &node.item)
    }

    /// Adds an item at the end.
    pub fn push(&self, item: T) -> &T {
        let mut new = Box::new(Node { item, rest: Self::new() });
        let mut list = self;
        loop {
            let outcome = list.0.set(new);
            let node = list.0.get().expect("this thread or another has set it");
            let Err(not_placed) = outcome else { return &node.item };
            new = not_placed;
            list = &node.rest;
        }
    }
}

const BUCKETS: usize = 256;

/// A hash table of such lists. The caller picks its item out of the bucket.
pub struct AppendTable<T>([AppendList<T>; BUCKETS]);

impl<T> Default for AppendTable<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> AppendTable<T> {
    /// An empty one.
    pub const fn new() -> Self {
        Self([const { AppendList::new() }; _])
    }

    /// The list for the items that have `key`, which has others too.
    #[inline]
    pub fn bucket(&self, key: u64) -> &AppendList<T> {
        const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;
        &self.0[(key.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - BUCKETS.ilog2())) as usize]
    }

    /// Every item, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(AppendList::iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_that_threads_push_at_once_are_all_kept_and_each_thread_gets_its_own() {
        let table = &AppendTable::new();
        std::thread::scope(|threads| {
            for first in [0, 1000, 2000] {
                threads.spawn(move || {
                    (first..first + 1000)
                        .for_each(|item| assert_eq!(*table.bucket(item % 7).push(item), item))
                });
            }
        });
        assert_eq!(table.iter().count(), 3000);
        assert!((0..3000).all(|item| table.bucket(item % 7).iter().any(|&kept| kept == item)));
    }
}
