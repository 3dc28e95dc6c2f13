//! A pool of spans: runs of whole pages, for large blocks.
//!
//! mimalloc keeps the address space of whatever it has once held, and decides for itself when to give pages
//! back. Large blocks need neither, and they gain from huge pages. A free span here is either kept whole for
//! reuse or unmapped, so what is reserved is also what is committed.
#![forbid(unsafe_code)]

use ebb_sys::memory::{Advice, HUGE_PAGE, Mapping, Protection, has_small_huge_pages};
use std::collections::{BTreeMap, BTreeSet};
use std::io;

/// Below this size a pool maps exactly what is asked for, so that a small user stays small.
const SMALL_POOL: usize = 1 << 20;

/// Best fit over free spans, which are merged with their neighbours.
#[derive(Default)]
pub struct Pool {
    by_start: BTreeMap<usize, Mapping>,
    by_len: BTreeSet<Key>,
    free_bytes: usize,
    used_bytes: usize,
    /// The most that was in use since the last purge.
    peak_bytes: usize,
    /// The start of the latest mapping. The next is asked for just below, so that their free ends merge.
    floor: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    len: usize,
    start: usize,
}

impl Pool {
    pub fn free_bytes(&self) -> usize {
        self.free_bytes
    }

    pub fn used_bytes(&self) -> usize {
        self.used_bytes
    }

    /// How much free memory to keep beside a new span of `len`, so that the same work can come again without
    /// mapping: the peak, and some more for fragments.
    pub fn worth_keeping(&self, len: usize) -> usize {
        let used = self.used_bytes + len;
        let peak = self.peak_bytes.max(used);
        peak + peak / 4 + 2 * HUGE_PAGE - used
    }

    /// Takes `len` bytes, a whole number of pages, from the top of the smallest free span that has them.
    pub fn reuse(&mut self, len: usize) -> Option<Mapping> {
        let best = self.by_len.range(Key { len, start: 0 }..).next()?;
        let mut rest = self.remove(best.start)?;
        let span = rest.split_off(rest.len() - len);
        if !rest.is_empty() {
            self.insert(rest);
        }
        self.used_bytes += len;
        self.peak_bytes = self.peak_bytes.max(self.used_bytes);
        Some(span)
    }

    /// Maps enough for `reuse(len)` to succeed, in huge pages where they pay.
    pub fn grow(&mut self, len: usize) -> io::Result<()> {
        if self.used_bytes + len < SMALL_POOL || !has_small_huge_pages() {
            return self.grow_exactly(len);
        }
        let len = len.next_multiple_of(HUGE_PAGE);
        let huge = Mapping::aligned(self.floor.saturating_sub(len), len, HUGE_PAGE, Protection::READ_WRITE)?;
        huge.advise(Advice::HugePages);
        self.floor = huge.start();
        self.merge(huge);
        Ok(())
    }

    /// Maps `len` bytes and no more.
    pub fn grow_exactly(&mut self, len: usize) -> io::Result<()> {
        self.merge(Mapping::anonymous(len)?);
        Ok(())
    }

    /// Takes back a span that `reuse` gave.
    pub fn put_back(&mut self, span: Mapping) {
        self.used_bytes -= span.len();
        self.merge(span);
    }

    /// Unmaps free spans, the smallest first, until at most `keep` bytes are free.
    pub fn shrink(&mut self, keep: usize) {
        while self.free_bytes > keep
            && let Some(smallest) = self.by_len.first()
        {
            drop(self.remove(smallest.start));
        }
    }

    pub fn purge(&mut self) {
        self.shrink(0);
        self.peak_bytes = self.used_bytes;
    }

    fn merge(&mut self, mut span: Mapping) {
        if let Some(above) = self.remove(span.range().end) {
            span.append(above);
        }
        if let Some((&start, below)) = self.by_start.range(..span.start()).next_back()
            && below.range().end == span.start()
            && let Some(mut below) = self.remove(start)
        {
            below.append(span);
            span = below;
        }
        self.insert(span);
    }

    fn insert(&mut self, span: Mapping) {
        self.by_len.insert(Key { len: span.len(), start: span.start() });
        self.free_bytes += span.len();
        self.by_start.insert(span.start(), span);
    }

    fn remove(&mut self, start: usize) -> Option<Mapping> {
        let span = self.by_start.remove(&start)?;
        self.by_len.remove(&Key { len: span.len(), start });
        self.free_bytes -= span.len();
        Some(span)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ebb_sys::memory::page_size;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    #[derive(Clone, Debug)]
    enum Step {
        Take { pages: usize },
        PutBack(Index),
        Shrink { pages: usize },
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            4 => (1..700usize).prop_map(|pages| Step::Take { pages }),
            4 => any::<Index>().prop_map(Step::PutBack),
            1 => (0..1000usize).prop_map(|pages| Step::Shrink { pages }),
        ]
    }

    fn take(pool: &mut Pool, len: usize) -> Mapping {
        let smallest_fit =
            pool.by_start.values().filter(|free| free.len() >= len).min_by_key(|free| free.len());
        if let Some(end) = smallest_fit.map(|free| free.range().end) {
            let span = pool.reuse(len).unwrap();
            assert_eq!(span.range(), end - len..end);
            return span;
        }
        assert!(pool.reuse(len).is_none());
        pool.grow(len).unwrap();
        pool.reuse(len).unwrap()
    }

    fn check(pool: &Pool, used: &[Mapping]) {
        let free: Vec<_> = pool.by_start.values().map(Mapping::range).collect();
        assert!(free.windows(2).all(|pair| pair[0].end < pair[1].start), "free neighbours are not merged");
        let mut all: Vec<_> = used.iter().map(Mapping::range).chain(free.clone()).collect();
        all.sort_by_key(|range| range.start);
        assert!(all.windows(2).all(|pair| pair[0].end <= pair[1].start), "spans overlap");
        assert_eq!(pool.by_len.len(), free.len());
        assert_eq!(pool.free_bytes(), free.iter().map(|range| range.len()).sum());
        assert_eq!(pool.used_bytes(), used.iter().map(Mapping::len).sum());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn gives_the_best_fit_and_loses_nothing(steps in prop::collection::vec(step(), 0..80)) {
            let mut pool = Pool::default();
            let mut used = Vec::new();
            for step in steps {
                match step {
                    Step::Take { pages } => used.push(take(&mut pool, pages * page_size())),
                    Step::PutBack(_) if used.is_empty() => {}
                    Step::PutBack(index) => pool.put_back(used.swap_remove(index.index(used.len()))),
                    Step::Shrink { pages } => {
                        pool.shrink(pages * page_size());
                        prop_assert!(pool.free_bytes() <= pages * page_size());
                    }
                }
                check(&pool, &used);
            }
        }
    }
}
