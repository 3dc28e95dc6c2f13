//! A library's tables of relocations, in each form that they are stored in.

use super::memory::{LE, Memory, corrupt};
use super::tags::Tags;
use ebb_sys::packed_relocations::{self, EARLY_RELR, GROUPED, GROUPED_REL};
use object::LittleEndian;
use object::elf::{self, Rela64, RelocationType};
use std::borrow::Cow;

/// The symbol index of a relocation that has no symbol.
pub const NO_SYMBOL: usize = 0;

/// One relocation.
pub struct Rela {
    /// Of the word to change.
    pub address: usize,
    pub kind: RelocationType,
    /// An index for `Dynamic::symbol`.
    pub symbol: usize,
    pub addend: usize,
}

impl Rela {
    #[inline(always)]
    fn new(raw: &Rela64<LittleEndian>) -> Self {
        Self {
            address: raw.r_offset.get(LE) as usize,
            kind: raw.r_type(LE, false),
            symbol: raw.r_sym(LE, false) as usize,
            addend: raw.r_addend.get(LE) as usize,
        }
    }
}

pub struct Relocations<'a> {
    /// The grouped table once it is unpacked, the ordinary one, and that of the procedure linkage table.
    tables: [Cow<'a, [Rela64<LittleEndian>]>; 3],
    /// In the form of `DT_RELR`.
    relative: &'a [object::U64<LittleEndian>],
}

impl<'a> Relocations<'a> {
    pub(super) fn parse(memory: &impl Memory<'a>, tags: &Tags) -> Result<Self, String> {
        if tags.get(elf::DT_REL).or(tags.get(GROUPED_REL)).is_some() {
            return Err("it uses DT_REL relocations, which this architecture does not have".into());
        }
        let range = |[start, size]: [_; 2]| tags.range(start, size);
        let bad = || corrupt("relocations");
        let plain = |tags| memory.table(range(tags)).map(Cow::Borrowed).ok_or_else(bad);
        let grouped = match memory.table(range(GROUPED)).ok_or_else(bad)? {
            [] => Vec::new(),
            table => packed_relocations::unpack(table)
                .ok_or_else(|| format!("{}, or more than {}", bad(), packed_relocations::MOST))?,
        };
        let relative =
            if tags.get(elf::DT_RELR).is_some() { [elf::DT_RELR, elf::DT_RELRSZ] } else { EARLY_RELR };
        Ok(Self {
            tables: [
                grouped.into(),
                plain([elf::DT_RELA, elf::DT_RELASZ])?,
                plain([elf::DT_JMPREL, elf::DT_PLTRELSZ])?,
            ],
            relative: memory.table(range(relative)).ok_or_else(bad)?,
        })
    }

    /// All but the [`relative_addresses`](Self::relative_addresses).
    pub fn iter(&self) -> impl Iterator<Item = Rela> {
        self.raw().map(Rela::new)
    }

    /// The one that [`iter`](Self::iter) gives at `index`.
    pub fn get(&self, index: usize) -> Option<Rela> {
        self.raw().nth(index).map(Rela::new)
    }

    fn raw(&self) -> impl Iterator<Item = &Rela64<LittleEndian>> {
        self.tables.iter().flat_map(|table| table.iter())
    }

    /// The addresses that `DT_RELR` says to add the base to.
    pub fn relative_addresses(&self) -> impl Iterator<Item = usize> {
        unpack_relr(self.relative.iter().map(|entry| entry.get(LE) as usize))
    }
}

/// An even entry is an address. An odd one is a bitmap of the 63 words that follow the last entry's.
fn unpack_relr(entries: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    const WORD: usize = size_of::<usize>();
    let mut next = 0usize;
    entries.flat_map(move |entry| {
        let is_address = entry & 1 == 0;
        let start = if is_address { entry } else { next };
        let bitmap = if is_address { 1 } else { entry >> 1 };
        let words = if is_address { 1 } else { 63 };
        next = start.wrapping_add(WORD * words);
        (0..words)
            .filter(move |word| bitmap >> word & 1 != 0)
            .map(move |word| start.wrapping_add(WORD * word))
    })
}

#[cfg(test)]
mod tests {
    use super::unpack_relr;

    #[test]
    fn relative_relocations_follow_addresses_and_bitmaps() {
        let entries = [0x1000, 0b1011, 1 << 63 | 1, 0x8000];
        let last_of_second_bitmap = 0x1008 + 8 * 63 + 8 * 62;
        let expected = [0x1000, 0x1008, 0x1018, last_of_second_bitmap, 0x8000];
        assert_eq!(Vec::from_iter(unpack_relr(entries.into_iter())), expected);
    }
}
