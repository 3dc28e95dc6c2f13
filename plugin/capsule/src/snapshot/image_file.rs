//! A snapshot's file. Its first page has a header, the stubs' code follows, then runs of pages, and last the contents.

use super::build;
use super::contents::Extent;
use super::stubs::Stubs;
use crate::error::{Error, Result};
use ebb_sys::memory::page_size;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// This, the build that wrote the file, and the offset of the contents.
type Header = [[u8; 8]; 3];
const MAGIC: [u8; 8] = *b"ebb snap";

fn unwritable(cause: io::Error) -> Error {
    Error::while_trying("cannot write it")(cause)
}

/// Where `file` has the code of the stubs.
pub fn stubs_in(file: &File) -> (&File, u64) {
    (file, page_size() as u64)
}

pub struct Writer {
    pub file: File,
    /// A multiple of the page size.
    end: u64,
}

impl Writer {
    /// `file` is empty.
    pub fn begin(file: File) -> Result<Self> {
        let mut writer = Self { end: stubs_in(&file).1, file };
        writer.add(&Stubs::code())?;
        Ok(writer)
    }

    /// Adds pages. Those that are all zeros take no room on the disk.
    pub fn add(&mut self, pages: &[u8]) -> Result<Extent> {
        /// Larger writes make for larger runs in the page cache, which a fault maps at once.
        const STRETCH: usize = 256 << 10;

        let extent = Extent { address: pages.as_ptr().addr(), len: pages.len(), offset: self.end };
        for (stretch, offset) in pages.chunks(STRETCH).zip((self.end..).step_by(STRETCH)) {
            if stretch.iter().any(|&byte| byte != 0) {
                self.file.write_all_at(stretch, offset).map_err(unwritable)?;
            }
        }
        self.end += pages.len().next_multiple_of(page_size()) as u64;
        Ok(extent)
    }

    pub fn finish(&self, contents: &impl Serialize) -> Result<()> {
        let contents = postcard::to_allocvec(contents).map_err(|cause| Error::unusable(cause.to_string()))?;
        let header: Header = [MAGIC, build::own_id().to_ne_bytes(), self.end.to_ne_bytes()];
        self.file.write_all_at(&contents, self.end).map_err(unwritable)?;
        self.file.write_all_at(header.as_flattened(), 0).map_err(unwritable)
    }
}

/// The contents of `file`, if this build has written it.
pub fn read<T: DeserializeOwned>(file: &File) -> Result<T> {
    let unreadable = Error::while_trying("cannot read it");
    let mut header = Header::default();
    file.read_exact_at(header.as_flattened_mut(), 0).map_err(&unreadable)?;
    let [magic, build, offset] = header;
    if magic != MAGIC || build != build::own_id().to_ne_bytes() {
        return Err(Error::outdated("another build of Ebb has made it"));
    }
    let offset = u64::from_ne_bytes(offset);
    let mut contents = vec![0; file.metadata().map_err(&unreadable)?.len().saturating_sub(offset) as usize];
    file.read_exact_at(&mut contents, offset).map_err(&unreadable)?;
    postcard::from_bytes(&contents).map_err(|cause| Error::outdated(format!("it is damaged: {cause}")))
}
