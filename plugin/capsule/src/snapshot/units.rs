//! How a snapshot's heap is divided. Each *unit* is a *slab* of small blocks of one size and one owner, or is part of
//! one large block, or is free. The blocks have no headers, so a table of the units says all that is known of them.

use super::contents::Owner;
use std::sync::atomic::AtomicU32;

pub const UNIT: usize = 16 << 10;
/// A larger block takes whole units.
pub const LARGEST_SMALL: usize = UNIT / 4;

/// An entry of the table. It is stored as it is, and any bytes are valid for it.
#[derive(Default)]
#[repr(C)]
pub struct Unit {
    /// The size of each block that starts in it; 0 if none does.
    pub block_len: usize,
    /// How many of those are live.
    pub live: AtomicU32,
    owner: u32,
}

impl Unit {
    pub fn new(block_len: usize, owner: Owner) -> Self {
        Self { block_len, live: 0.into(), owner: owner as u32 }
    }

    pub fn owner(&self) -> Owner {
        if self.owner == Owner::Capsule as u32 { Owner::Capsule } else { Owner::Account }
    }

    pub fn is_slab(&self) -> bool {
        (1..=LARGEST_SMALL).contains(&self.block_len)
    }

    /// The bytes of the units that its blocks are in.
    pub fn span(&self) -> usize {
        self.block_len.next_multiple_of(UNIT)
    }
}

/// The size of the block for a request. In a slab, each block of that size has the alignment.
pub fn block_len_for(size: usize, align: usize) -> usize {
    /// So at most an eighth of a block is wasted.
    const SIZES_PER_DOUBLING: usize = 8;
    let size = size.max(1).next_multiple_of(align.max(16));
    if size > LARGEST_SMALL {
        return size;
    }
    size.next_multiple_of((size.next_power_of_two() / (2 * SIZES_PER_DOUBLING)).max(1))
}
