//! The symbol versions that a library defines and needs.

use super::memory::{LE, Memory, Word, string};
use object::LittleEndian;
use object::elf::{self, Verdaux, Verdef, Vernaux, Verneed};
use std::ffi::CStr;

const MOST_ENTRIES: usize = 4096;

#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub name: &'a CStr,
    /// The library that it is needed of. `None` if it is defined here.
    pub file: Option<&'a CStr>,
}

/// Versions by the index that symbols use.
#[derive(Default)]
pub struct Versions<'a> {
    by_index: Vec<Option<Version<'a>>>,
    entries_read: usize,
}

/// The lists are linked by offsets from each entry, and end with an offset of 0.
fn follow(address: usize, offset: Word) -> Option<usize> {
    Some(offset.get(LE) as usize).filter(|&offset| offset != 0).map(|offset| address + offset)
}

fn without_hidden_bit(index: u16) -> usize {
    (index & elf::VERSYM_VERSION).into()
}

impl<'a> Versions<'a> {
    /// `defined` and `needed` are the addresses of the two lists.
    pub fn parse(
        memory: &impl Memory<'a>,
        strings: &'a [u8],
        mut defined: Option<usize>,
        mut needed: Option<usize>,
    ) -> Option<Self> {
        let text = |offset: Word| string(strings, offset.get(LE) as usize);
        let mut versions = Self::default();
        while let Some(address) = defined {
            let entry: &Verdef<LittleEndian> = memory.one(address)?;
            let own_name: &Verdaux<LittleEndian> = memory.one(follow(address, entry.vd_aux)?)?;
            versions.add(entry.vd_ndx.get(LE).0, Version { name: text(own_name.vda_name)?, file: None })?;
            defined = follow(address, entry.vd_next);
        }
        while let Some(address) = needed {
            let entry: &Verneed<LittleEndian> = memory.one(address)?;
            let file = Some(text(entry.vn_file)?);
            let mut of_file = Some(follow(address, entry.vn_aux)?);
            while let Some(address) = of_file {
                let version: &Vernaux<LittleEndian> = memory.one(address)?;
                versions.add(version.vna_other.get(LE).0, Version { name: text(version.vna_name)?, file })?;
                of_file = follow(address, version.vna_next);
            }
            needed = follow(address, entry.vn_next);
        }
        Some(versions)
    }

    /// `None` if there are too many.
    fn add(&mut self, index: u16, version: Version<'a>) -> Option<()> {
        self.entries_read += 1;
        let index = without_hidden_bit(index);
        // The first definition is the library's own name, which stands for "no version".
        if index > elf::VER_NDX_GLOBAL.0.into() {
            self.by_index.resize(self.by_index.len().max(index + 1), None);
            self.by_index[index] = Some(version);
        }
        (self.entries_read <= MOST_ENTRIES).then_some(())
    }

    pub fn get(&self, index: u16) -> Option<Version<'a>> {
        *self.by_index.get(without_hidden_bit(index))?
    }
}
