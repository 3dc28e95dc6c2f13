//! Where a model's bytes are: a file, part of one, or the caller's memory.

use crate::error::{Error, ErrorKind, Result};
use crate::stamp::Stamp;
use ebb_capsule::Backing;
use ebb_sys::file::open_for_reading;
use ebb_sys::library_file::LibraryFile;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

enum Holder<'a> {
    File { file: File, stamp: Stamp },
    Bytes(&'a [u8]),
}

/// A model's bytes.
pub struct Source<'a> {
    holder: Holder<'a>,
    offset: u64,
    size: u64,
    path: Option<PathBuf>,
    /// Where its external data is.
    pub data_dir: Option<PathBuf>,
}

impl<'a> Source<'a> {
    /// A whole file, with its external data beside it.
    pub fn open(path: &Path) -> Result<Self> {
        let file = open_for_reading(path).map_err(|cause| Error::io("cannot open it", cause))?;
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self {
            data_dir: path.parent().map(Path::to_owned),
            path: Some(path),
            ..Self::region(file, 0, 0)?
        })
    }

    /// A library's bytes, which may be a part of a package.
    pub fn library(path: &Path) -> Result<Self> {
        let library = LibraryFile::open(path).map_err(|cause| Error::io("cannot open it", cause))?;
        Self::region(library.file, library.offset, library.len)
    }

    /// Part of a file. A `len` of 0 means up to its end.
    pub fn region(file: File, offset: u64, len: u64) -> Result<Self> {
        let stamp = Stamp::of(&file).map_err(|cause| Error::io("cannot read it", cause))?;
        let Some(left) = stamp.size.checked_sub(offset).filter(|&left| len <= left) else {
            let message = format!(
                "offset {offset} and length {len} pass the end of the file, which has {} bytes",
                stamp.size
            );
            return Err(Error { kind: ErrorKind::InvalidRegion, message });
        };
        let size = if len == 0 { left } else { len };
        Ok(Self { holder: Holder::File { file, stamp }, offset, size, path: None, data_dir: None })
    }

    /// Says that the file was opened by this absolute path.
    pub fn with_path(self, path: Option<PathBuf>) -> Self {
        Self { path, ..self }
    }

    /// Its file, unless it is the caller's memory.
    pub fn file(&self) -> Option<&File> {
        match &self.holder {
            Holder::File { file, .. } => Some(file),
            Holder::Bytes(_) => None,
        }
    }

    /// Gives up its file, unless it is the caller's memory.
    pub fn into_file(self) -> Option<File> {
        match self.holder {
            Holder::File { file, .. } => Some(file),
            Holder::Bytes(_) => None,
        }
    }

    /// The caller's memory.
    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self { holder: Holder::Bytes(bytes), offset: 0, size: bytes.len() as u64, path: None, data_dir: None }
    }

    /// Where the model starts in its file.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The model's length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The absolute path that it was opened by, if it was.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The state of its file when that was opened.
    pub fn stamp(&self) -> Option<Stamp> {
        match self.holder {
            Holder::File { stamp, .. } => Some(stamp),
            Holder::Bytes(_) => None,
        }
    }

    /// Whether it is in a file whose stamp is evidence of its content.
    pub fn has_good_stamp(&self) -> bool {
        matches!(&self.holder, Holder::File { file, stamp } if stamp.is_evidence(file))
    }

    /// Makes a good stamp hold for what is read from now on. False if it has none, or that failed or was stopped.
    pub fn settle(&self, is_stopped: &dyn Fn() -> bool) -> bool {
        let Holder::File { file, stamp } = &self.holder else { return false };
        stamp.is_evidence(file) && stamp.settle(file, self.offset..self.offset + self.size, is_stopped)
    }

    /// The bytes, if they are the caller's memory.
    pub fn in_memory(&self) -> Option<&'a [u8]> {
        match self.holder {
            Holder::Bytes(bytes) => Some(bytes),
            Holder::File { .. } => None,
        }
    }

    /// Checks that the path still leads to the file that was opened, and that it is unchanged.
    pub fn check_unchanged(&self) -> io::Result<()> {
        let Holder::File { file, stamp } = &self.holder else { return Ok(()) };
        if self.path().map_or_else(|| Stamp::of(file), Stamp::at)? != *stamp {
            return Err(io::Error::other("the model changed while it was being read"));
        }
        Ok(())
    }

    pub(crate) fn backing(&self, may_map: bool) -> Backing<'_> {
        match &self.holder {
            Holder::File { file, .. } => Backing::File { file, may_map },
            Holder::Bytes(bytes) => Backing::Bytes(bytes),
        }
    }

    /// Fills `to` from `position` in the model.
    pub fn read_at(&self, position: u64, to: &mut [u8]) -> io::Result<()> {
        self.backing(false).read_exact(self.offset + position, to)
    }
}
