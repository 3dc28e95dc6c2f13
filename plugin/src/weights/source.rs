//! Where a model's bytes are: a file, part of one, or the caller's memory.

use crate::capsule::files::Backing;
use crate::capsule::sys;
use crate::error::{Error, Result, bail};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fmt, io};

/// Tells one state of one file from any other, without reading it.
#[derive(Clone, Copy, PartialEq)]
pub struct Stamp {
    pub size: u64,
    file: (u64, u64),
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(file: &File) -> io::Result<Self> {
        Self::new(&file.metadata()?)
    }

    pub fn at(path: &Path) -> io::Result<Self> {
        Self::new(&path.metadata()?)
    }

    fn new(metadata: &Metadata) -> io::Result<Self> {
        if !metadata.is_file() {
            let kind = if metadata.is_dir() {
                "it is a directory, not a regular file"
            } else {
                "it is not a regular file"
            };
            return Err(io::Error::other(kind));
        }
        Ok(Self {
            size: metadata.len(),
            file: (metadata.dev(), metadata.ino()),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }

    /// Waits until a further write would get a later time. File times advance in ticks of up to 10 ms.
    pub fn settle(&self) {
        const TICKS: Duration = Duration::from_millis(20);
        let changed = Duration::new(self.changed.0.max(0) as u64, self.changed.1 as u32);
        if let Some(age) = UNIX_EPOCH.elapsed().ok().and_then(|now| now.checked_sub(changed)) {
            std::thread::sleep(TICKS.saturating_sub(age));
        }
    }
}

impl fmt::Display for Stamp {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, file, modified, changed } = self;
        write!(out, "{}:{}:{size}:{}.{}:{}.{}", file.0, file.1, modified.0, modified.1, changed.0, changed.1)
    }
}

pub(super) enum Holder<'a> {
    File(File, Stamp),
    Bytes(&'a [u8]),
}

pub struct Source<'a> {
    pub(super) holder: Holder<'a>,
    pub(super) offset: u64,
    pub len: u64,
    pub(super) path: Option<PathBuf>,
    /// Where its external data is.
    pub data_dir: Option<PathBuf>,
}

impl<'a> Source<'a> {
    pub fn open(path: &Path) -> Result<Self> {
        let file = sys::open_for_reading(path).map_err(|cause| Error::io("cannot open it", cause))?;
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self {
            data_dir: path.parent().map(Path::to_owned),
            path: Some(path),
            ..Self::region(file, 0, 0)?
        })
    }

    /// A `len` of 0 means up to the end.
    pub fn region(file: File, offset: u64, len: u64) -> Result<Self> {
        let stamp = Stamp::of(&file).map_err(|cause| Error::io("cannot read it", cause))?;
        let Some(left) = stamp.size.checked_sub(offset).filter(|&left| len <= left) else {
            bail!(
                EBB_INVALID_ARGUMENT,
                "offset {offset} and length {len} pass the end of the file, which has {} bytes",
                stamp.size
            );
        };
        let len = if len == 0 { left } else { len };
        Ok(Self { holder: Holder::File(file, stamp), offset, len, path: None, data_dir: None })
    }

    pub fn bytes(bytes: &'a [u8]) -> Self {
        Self { holder: Holder::Bytes(bytes), offset: 0, len: bytes.len() as u64, path: None, data_dir: None }
    }

    /// Checks that the path still leads to the file that was opened, and that it is unchanged.
    pub fn confirm(&self) -> io::Result<()> {
        let Holder::File(file, stamp) = &self.holder else { return Ok(()) };
        let now = self.path.as_deref().map_or_else(|| Stamp::of(file), Stamp::at)?;
        if now == *stamp {
            Ok(())
        } else {
            Err(io::Error::other("the model changed while it was being read"))
        }
    }

    pub fn in_memory(&self) -> Option<&'a [u8]> {
        match self.holder {
            Holder::Bytes(bytes) => Some(bytes),
            Holder::File(..) => None,
        }
    }

    pub(super) fn backing(&self, map: bool) -> Backing<'_> {
        match &self.holder {
            Holder::File(file, _) => Backing::File(file, map),
            Holder::Bytes(bytes) => Backing::Bytes(bytes),
        }
    }

    pub fn read_at(&self, at: u64, to: &mut [u8]) -> io::Result<()> {
        self.backing(false).read_exact(self.offset + at, to)
    }
}
