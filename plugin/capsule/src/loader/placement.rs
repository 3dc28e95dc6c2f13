//! Where modules are mapped.

use crate::error::{Error, Result};
use ebb_sys::memory::{Mapping, Protection};
use std::fs::{File, Metadata};

/// A library that is about to be mapped.
pub struct Candidate<'a> {
    /// The first bytes of its file.
    pub head: &'a [u8],
    pub metadata: &'a Metadata,
    /// The address space that it needs, in whole pages.
    pub len: usize,
    pub align: usize,
}

/// Decides where each module goes.
pub trait Placement {
    /// Address space for the next one.
    fn reserve(&mut self, library: &Candidate) -> Result<Mapping>;

    /// The file and the offset of the writable segment whose first page is at `address`, if it is not to come from the
    /// library itself.
    fn saved_segment(&self, _address: usize) -> Option<(&File, u64)> {
        None
    }
}

/// Leaves it to the kernel.
pub struct Anywhere;

impl Placement for Anywhere {
    fn reserve(&mut self, library: &Candidate) -> Result<Mapping> {
        Mapping::aligned(0, library.len, library.align, Protection::NONE)
            .map_err(Error::while_trying("cannot reserve address space for it"))
    }
}
