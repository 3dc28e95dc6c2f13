//! The heap that a snapshot has brought. It makes no new block. One that is freed is only counted, and the pages of a unit
//! that has none left go back to the system.

use super::contents::SavedHeap;
use super::site;
use super::stubs::Stubs;
use super::units::{UNIT, Unit};
use crate::error::{Error, Result};
use crate::heap::{Annex, Freed, SubHeap};
use ebb_sys::memory::{Mapping, Protection, page_size};
use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;

pub struct Frozen {
    blocks: Mapping,
    units: Mapping,
    /// By `Owner`.
    owners: [Arc<SubHeap>; 2],
    /// They are kept here, as the heap is the last part of a capsule to go.
    _stubs: Stubs,
}

impl Frozen {
    pub fn map(saved: &SavedHeap, file: &File, owners: [Arc<SubHeap>; 2], stubs: Stubs) -> Result<Self> {
        let SavedHeap { blocks, units, .. } = saved;
        assert_eq!(units.len, blocks.len / UNIT * size_of::<Unit>());
        Ok(Self {
            blocks: site::map(
                blocks.address,
                blocks.len,
                Protection::READ_WRITE,
                Some((file, blocks.offset)),
            )?,
            units: Mapping::of_file(file, units.offset, units.len)
                .map_err(Error::while_trying("cannot map it"))?,
            owners,
            _stubs: stubs,
        })
    }

    /// Panics unless it holds the address.
    fn unit_of(&self, address: usize) -> &Unit {
        assert!(self.holds(address));
        // SAFETY: the table has an entry for each unit of the blocks, and only its atomics are written.
        unsafe { &*self.units.at(0).cast::<Unit>().add((address - self.blocks.start()) / UNIT) }
    }
}

impl Annex for Frozen {
    fn holds(&self, address: usize) -> bool {
        self.blocks.range().contains(&address)
    }

    fn len_of(&self, start: usize) -> usize {
        self.unit_of(start).block_len
    }

    unsafe fn free(&self, start: usize) -> Freed {
        let unit = self.unit_of(start);
        if unit.live.fetch_sub(1, AcqRel) == 1 {
            let first = (start - self.blocks.start()) / UNIT * UNIT;
            let pages =
                first.next_multiple_of(page_size())..(first + unit.span()) / page_size() * page_size();
            if !pages.is_empty() {
                // SAFETY: every block in those pages has been freed.
                unsafe { self.blocks.drop_pages(pages) };
            }
        }
        Freed { len: unit.block_len, owner: self.owners[unit.owner() as usize].clone() }
    }

    fn reserved(&self) -> usize {
        self.blocks.len() + self.units.len()
    }
}
