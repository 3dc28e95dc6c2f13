//! The FlatBuffers encoding: tables whose fields are found by their index. An absent field reads as empty or zero.

use crate::error::{Error, Result};
use crate::wire::LONGEST_TEXT;
use std::cell::Cell;

/// The size of an offset, and of the length in front of a string or a vector.
pub const WORD: usize = 4;

pub struct Buffer<'a> {
    bytes: &'a [u8],
    /// Many offsets may lead to one vector, so a small file could otherwise be walked without end.
    offsets_left: Cell<usize>,
}

#[derive(Clone, Copy)]
pub struct Table<'a> {
    buffer: &'a Buffer<'a>,
    position: usize,
}

fn corrupt() -> Error {
    Error::invalid_model("it is a truncated or corrupt model in the runtime's own format")
}

impl<'a> Buffer<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offsets_left: Cell::new(bytes.len() / WORD) }
    }

    pub fn root(&self) -> Result<Table<'_>> {
        Ok(self.table_at(self.follow(0)?))
    }

    pub fn table_at(&self, position: usize) -> Table<'_> {
        Table { buffer: self, position }
    }

    fn read<const N: usize>(&self, position: usize) -> Result<[u8; N]> {
        self.bytes.get(position..).and_then(<[u8]>::first_chunk).copied().ok_or_else(corrupt)
    }

    /// Where the offset at `position` leads.
    fn follow(&self, position: usize) -> Result<usize> {
        Ok(position + u32::from_le_bytes(self.read(position)?) as usize)
    }

    /// The elements of the string or vector that starts at `position`.
    fn elements<const N: usize>(&self, position: usize) -> Result<&'a [[u8; N]]> {
        let len = u32::from_le_bytes(self.read(position)?) as usize;
        self.bytes[position + WORD..].as_chunks().0.get(..len).ok_or_else(corrupt)
    }
}

impl<'a> Table<'a> {
    pub fn position(self) -> usize {
        self.position
    }

    /// Where field `index` is, if it is there.
    fn field(self, index: usize) -> Result<Option<usize>> {
        let back = i32::from_le_bytes(self.buffer.read(self.position)?) as isize;
        let vtable = self.position.checked_add_signed(-back).ok_or_else(corrupt)?;
        // A vtable is 16-bit numbers: its own size, the table's, and then the offset of each field or 0.
        let number = |nth: usize| self.buffer.read(vtable + 2 * nth).map(u16::from_le_bytes).map(usize::from);
        let nth = 2 + index;
        let offset = if 2 * nth < number(0)? { number(nth)? } else { 0 };
        Ok((offset != 0).then_some(self.position + offset))
    }

    /// Where the offset in field `index` leads.
    fn target(self, index: usize) -> Result<Option<usize>> {
        self.field(index)?.map(|position| self.buffer.follow(position)).transpose()
    }

    /// Where the offsets in the vector of field `index` lead.
    fn targets(self, index: usize) -> Result<Vec<usize>> {
        let Some(vector) = self.target(index)? else { return Ok(Vec::new()) };
        let count = self.buffer.elements::<WORD>(vector)?.len();
        let left = &self.buffer.offsets_left;
        left.set(left.get().checked_sub(count).ok_or_else(corrupt)?);
        (1..=count).map(|nth| self.buffer.follow(vector + WORD * nth)).collect()
    }

    pub fn has(self, index: usize) -> Result<bool> {
        Ok(self.field(index)?.is_some())
    }

    pub fn scalar<const N: usize>(self, index: usize) -> Result<[u8; N]> {
        self.field(index)?.map_or(Ok([0; N]), |position| self.buffer.read(position))
    }

    pub fn vector<const N: usize>(self, index: usize) -> Result<&'a [[u8; N]]> {
        self.target(index)?.map_or(Ok(&[]), |position| self.buffer.elements(position))
    }

    pub fn bytes(self, index: usize) -> Result<&'a [u8]> {
        Ok(self.vector::<1>(index)?.as_flattened())
    }

    pub fn name(self, index: usize) -> Result<Vec<u8>> {
        let text = self.bytes(index)?;
        Ok(text[..text.len().min(LONGEST_TEXT as usize)].into())
    }

    pub fn strings(self, index: usize) -> Result<Vec<&'a [u8]>> {
        let text = |position| Ok(self.buffer.elements::<1>(position)?.as_flattened());
        self.targets(index)?.into_iter().map(text).collect()
    }

    pub fn table(self, index: usize) -> Result<Option<Self>> {
        Ok(self.target(index)?.map(|position| self.buffer.table_at(position)))
    }

    pub fn tables(self, index: usize) -> Result<Vec<Self>> {
        Ok(self.targets(index)?.into_iter().map(|position| self.buffer.table_at(position)).collect())
    }
}
