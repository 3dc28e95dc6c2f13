//! The entries of a dynamic section, by their tags.

use super::memory::{LARGEST, LE, Memory};
use object::LittleEndian;
use object::elf::{self, Dyn64, DynamicTag};
use object::pod::Pod;
use std::ops::Range;

/// The entries of a dynamic section, up to the one that ends it.
pub struct Tags<'a>(pub &'a [Dyn64<LittleEndian>]);

impl Tags<'_> {
    pub fn all(&self, tag: DynamicTag) -> impl Iterator<Item = usize> {
        let entries = self.0.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL);
        entries
            .filter(move |entry| entry.d_tag.get(LE) == tag)
            .map(|entry| entry.d_val.get(LE).min(LARGEST) as usize)
    }

    pub fn get(&self, tag: DynamicTag) -> Option<usize> {
        self.all(tag).next()
    }

    /// The addresses of a table. They are empty if there is none.
    pub fn range(&self, start: DynamicTag, size: DynamicTag) -> Range<usize> {
        self.get(start).map_or(0..0, |start| start..start + self.get(size).unwrap_or(0))
    }

    /// A table of `count` items. It is empty if there is none.
    pub fn array<'a, T: Pod>(
        &self,
        memory: &impl Memory<'a>,
        start: DynamicTag,
        count: usize,
    ) -> Option<&'a [T]> {
        self.get(start).map_or(Some(&[]), |start| memory.array(start, count))
    }
}
