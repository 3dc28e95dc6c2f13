//! The heap of a draft. It is simple, as it serves one thread for one load. Free memory is all zeros, so that nothing
//! which the library has finished with gets into the snapshot.

use super::contents::Owner;
use super::site;
use super::units::{UNIT, Unit, block_len_for};
use crate::error::{Error, Result};
use ebb_sys::memory::{Mapping, Protection};
use std::collections::BTreeMap;
use std::ops::Range;

/// It is whole pages and whole units everywhere.
const GROWTH: usize = 256 << 10;

pub struct Filling {
    base: usize,
    /// From the base. Empty at first.
    pages: Mapping,
    units: Vec<Unit>,
    /// The ends of the runs of free units, by their starts.
    free_runs: BTreeMap<usize, usize>,
    /// The free blocks of the slabs, by their size and owner.
    free_blocks: BTreeMap<(usize, Owner), Vec<usize>>,
}

impl Filling {
    pub fn new(base: usize) -> Self {
        let pages = Mapping::default();
        Self { base, pages, units: Vec::new(), free_runs: BTreeMap::new(), free_blocks: BTreeMap::new() }
    }

    pub fn range(&self) -> Range<usize> {
        self.base..self.base + self.pages.len()
    }

    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    pub fn unit_of(&mut self, address: usize) -> &mut Unit {
        &mut self.units[(address - self.base) / UNIT]
    }

    /// The addresses of each slab.
    pub fn slabs(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = (self.base..).step_by(UNIT);
        self.units.iter().zip(starts).filter(|(unit, _)| unit.is_slab()).map(|(_, start)| start..start + UNIT)
    }

    /// The bytes of the blocks that `owner` has.
    pub fn live_bytes(&mut self, owner: Owner) -> usize {
        let of_owner = self.units.iter_mut().filter(|unit| unit.owner() == owner);
        of_owner.map(|unit| unit.block_len * *unit.live.get_mut() as usize).sum()
    }

    /// The addresses of a new block, which is zeroed. `align` is a power of two.
    pub fn allocate(&mut self, size: usize, align: usize, owner: Owner) -> Result<Range<usize>> {
        /// More than any site has, and little enough to round up without overflow.
        const ABSURD: usize = 1 << 60;
        if align > UNIT || size > ABSURD {
            return Err(Error::unusable(format!("it has no block of {size} bytes at a multiple of {align}")));
        }
        let unit = Unit::new(block_len_for(size, align), owner);
        let len = unit.block_len;
        let start = if unit.is_slab() { self.take_from_slab(unit)? } else { self.take_units(unit)? };
        *self.unit_of(start).live.get_mut() += 1;
        Ok(start..start + len)
    }

    fn take_from_slab(&mut self, slab: Unit) -> Result<usize> {
        let (len, owner) = (slab.block_len, slab.owner());
        if let Some(block) = self.free_blocks.get_mut(&(len, owner)).and_then(Vec::pop) {
            return Ok(block);
        }
        let first = self.take_units(slab)?;
        self.free_blocks
            .insert((len, owner), (1..UNIT / len).rev().map(|index| first + index * len).collect());
        Ok(first)
    }

    /// Takes the lowest run that has room for what `first` says, and gives its address.
    fn take_units(&mut self, first: Unit) -> Result<usize> {
        let len = first.span();
        let run = loop {
            match self.free_runs.iter().find(|&(start, end)| end - start >= len) {
                Some((&start, &end)) => break start..end,
                None => self.grow(len.next_multiple_of(GROWTH))?,
            }
        };
        self.free_runs.remove(&run.start);
        if run.len() > len {
            self.free_runs.insert(run.start + len, run.end);
        }
        *self.unit_of(run.start) = first;
        Ok(run.start)
    }

    fn grow(&mut self, len: usize) -> Result<()> {
        let more = site::map(self.range().end, len, Protection::READ_WRITE, None)?;
        self.add_free_run(more.range());
        if self.pages.is_empty() {
            self.pages = more;
        } else {
            self.pages.append(more);
        }
        self.units.resize_with(self.pages.len() / UNIT, Unit::default);
        Ok(())
    }

    fn add_free_run(&mut self, run: Range<usize>) {
        let end = self.free_runs.remove(&run.end).unwrap_or(run.end);
        let below = self.free_runs.range(..run.start).next_back().filter(|&(_, &end)| end == run.start);
        self.free_runs.insert(below.map_or(run.start, |(&start, _)| start), end);
    }

    /// Gives the block's size and owner.
    ///
    /// # Safety
    /// It has a live block at `start`, which is not used again.
    pub unsafe fn free(&mut self, start: usize) -> (usize, Owner) {
        let unit = self.unit_of(start);
        let (len, owner) = (unit.block_len, unit.owner());
        *unit.live.get_mut() -= 1;
        if unit.is_slab() {
            self.free_blocks.entry((len, owner)).or_default().push(start);
        } else {
            let span = std::mem::take(unit).span();
            self.add_free_run(start..start + span);
        }
        // SAFETY: the block is in the pages, has that size, and is nobody's any more.
        unsafe { self.pages.at(start - self.base).write_bytes(0, len) };
        (len, owner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::site::Site;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn bytes(block: &Range<usize>) -> &'static mut [u8] {
        // SAFETY: the test has the heap mapped, and holds one such slice at a time.
        unsafe {
            std::slice::from_raw_parts_mut(std::ptr::with_exposed_provenance_mut(block.start), block.len())
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 48, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn blocks_are_aligned_apart_and_counted_and_free_memory_is_zero(
            steps in prop::collection::vec((0..19u32, any::<usize>(), 0..=14u32, any::<bool>(), 0..3u8), 1..200),
        ) {
            let mut heap = Filling::new(Site::at_random().base);
            let mut live: Vec<(Range<usize>, Owner)> = Vec::new();
            for (size_bits, random, align_bits, is_accounts, action) in steps {
                if action == 0 && !live.is_empty() {
                    let (block, owner) = live.swap_remove(random % live.len());
                    prop_assert!(bytes(&block) == vec![1; block.len()]);
                    // SAFETY: the block is live, and has left the list.
                    prop_assert_eq!(unsafe { heap.free(block.start) }, (block.len(), owner));
                    continue;
                }
                let (size, align) = (random % (1 << size_bits), 1 << align_bits);
                let owner = if is_accounts { Owner::Account } else { Owner::Capsule };
                let block = heap.allocate(size, align, owner).unwrap();
                prop_assert!(block.len() >= size && block.start.is_multiple_of(align.max(16)));
                prop_assert!(bytes(&block) == vec![0; block.len()]);
                bytes(&block).fill(1);
                live.push((block, owner));
            }
            for owner in [Owner::Capsule, Owner::Account] {
                let expected: usize = live.iter().filter(|(_, its)| *its == owner).map(|(block, _)| block.len()).sum();
                prop_assert_eq!(heap.live_bytes(owner), expected);
            }
            // SAFETY: each block is live, and is freed once.
            live.iter().for_each(|(block, _)| _ = unsafe { heap.free(block.start) });
            prop_assert!(bytes(&heap.range()) == vec![0; heap.range().len()]);
        }
    }
}
