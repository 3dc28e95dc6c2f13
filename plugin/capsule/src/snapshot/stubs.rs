//! Functions at fixed addresses, which stand for those outside the site. The library may copy their addresses anywhere.
//!
//! Their code is mapped from the snapshot's file, so no page is ever both written and run. The table follows it.

use super::site;
use crate::error::{Error, Result};
use ebb_sys::arch::{self, STUB_SIZE};
use ebb_sys::memory::{Mapping, Protection, page_size};
use std::fs::File;

/// About twice what ONNX Runtime and its C++ libraries need.
pub const MOST: usize = 1024;
const CODE_SIZE: usize = MOST * STUB_SIZE;
const TABLE_SIZE: usize = MOST * size_of::<usize>();

pub struct Stubs {
    /// The stubs are at its end, so that they reach the table whatever the size of a page.
    code: Mapping,
    table: Mapping,
}

impl Stubs {
    /// The size of their pages in the file.
    pub fn stored_len() -> usize {
        CODE_SIZE.next_multiple_of(page_size())
    }

    /// The address space that they need.
    pub fn len() -> usize {
        Self::stored_len() + TABLE_SIZE.next_multiple_of(page_size())
    }

    /// What the file has for them.
    pub fn code() -> Vec<u8> {
        let distance = |number| CODE_SIZE - number * STUB_SIZE + number * size_of::<usize>();
        let mut code = vec![0; Self::stored_len() - CODE_SIZE];
        code.extend((0..MOST).flat_map(|number| arch::jump_through(distance(number) as u16)));
        code
    }

    /// Maps them at `address`. None leads anywhere yet.
    pub fn map(address: usize, code: (&File, u64)) -> Result<Self> {
        let code = site::map(address, Self::stored_len(), Protection::READ_EXECUTE, Some(code))?;
        let table = site::map(code.range().end, Self::len() - code.len(), Protection::READ_WRITE, None)?;
        Ok(Self { code, table })
    }

    pub fn start(&self) -> usize {
        self.code.start()
    }

    /// Has a stub lead to `function`, and gives its address. Panics unless `number` is below [`MOST`].
    ///
    /// # Safety
    /// They are not sealed, and no other thread uses them.
    pub unsafe fn point(&self, number: usize, function: usize) -> usize {
        assert!(number < MOST);
        // SAFETY: the table is writable, and has room for that many.
        unsafe { self.table.at(0).cast::<usize>().add(number).write(function) };
        self.table.start() - CODE_SIZE + number * STUB_SIZE
    }

    /// Makes the table read-only.
    pub fn seal(&self) -> Result<()> {
        self.table
            .protect(0..self.table.len(), Protection::READ)
            .map_err(Error::while_trying("cannot protect it"))
    }
}
