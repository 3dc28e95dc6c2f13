//! A set of address ranges that needs no allocator.

use std::ops::Range;

/// At most `N` ranges that do not overlap. Empty ones are vacant.
#[derive(Debug)]
pub struct Regions<const N: usize>([Range<usize>; N]);

impl<const N: usize> Regions<N> {
    pub const EMPTY: Self = Self([const { 0..0 }; _]);

    pub fn iter(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().filter(|range| !Range::is_empty(range)).cloned()
    }

    /// Where a new range may be stored, if there is room.
    pub fn vacancy(&mut self) -> Option<&mut Range<usize>> {
        self.0.iter_mut().find(|range| Range::is_empty(range))
    }

    /// Takes `hole` out of the set. That fails, and changes nothing, if a range would become two and there is
    /// no room for the second.
    #[must_use]
    pub fn remove(&mut self, hole: Range<usize>) -> bool {
        for index in 0..N {
            let range = self.0[index].clone();
            if range.start.max(hole.start) >= range.end.min(hole.end) {
                continue;
            }
            let below = range.start..hole.start;
            let above = hole.end..range.end;
            if below.is_empty() {
                self.0[index] = above;
                continue;
            }
            if !above.is_empty() {
                let Some(vacancy) = self.vacancy() else { return false };
                *vacancy = above;
            }
            self.0[index] = below;
        }
        true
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
        fn holds_exactly_what_was_added_and_not_removed(
            steps in prop::collection::vec((any::<bool>(), 0..40usize, 1..12usize), 0..60),
        ) {
            let mut regions = Regions::<4>::EMPTY;
            let mut expected = BTreeSet::new();
            for (is_added, start, len) in steps {
                let range = start..start + len;
                if !is_added {
                    if regions.remove(range.clone()) {
                        expected.retain(|address| !range.contains(address));
                    } else {
                        prop_assert!(regions.vacancy().is_none());
                    }
                } else if expected.range(range.clone()).next().is_none()
                    && let Some(vacancy) = regions.vacancy()
                {
                    *vacancy = range.clone();
                    expected.extend(range);
                }
                let mut held: Vec<_> = regions.iter().flatten().collect();
                held.sort();
                prop_assert_eq!(held, Vec::from_iter(expected.iter().copied()));
            }
        }
    }
}
