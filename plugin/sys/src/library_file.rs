//! The files of libraries, by the paths that the system linker takes. On some systems such a path can lead into a
//! *package*, a file that holds several libraries.
#![forbid(unsafe_code)]

use crate::c_library::package;
use crate::file::open_for_reading;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// A library's bytes, open for reading.
pub struct LibraryFile {
    /// Its own file, or its package.
    pub file: File,
    /// That of `file`.
    pub metadata: Metadata,
    /// Where it starts in `file`, which is at a page.
    pub offset: u64,
    /// Its size in bytes.
    pub len: u64,
}

impl LibraryFile {
    /// Opens the one at `path`, or whatever else is there.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, part) = match package::open(path).transpose()? {
            Some(entry) => (entry.package, Some(entry.place?)),
            None => (open_for_reading(path)?, None),
        };
        let metadata = file.metadata()?;
        let part = part.unwrap_or(0..metadata.len());
        Ok(Self { file, metadata, offset: part.start, len: part.end - part.start })
    }

    /// Its first `most` bytes, or all that it has.
    pub fn head(&self, most: usize) -> io::Result<Vec<u8>> {
        let mut head = vec![0; most.min(self.len as usize)];
        self.file.read_exact_at(&mut head, self.offset)?;
        Ok(head)
    }

    /// Tells it from every other that is in use.
    pub fn identity(&self) -> [u64; 3] {
        [self.metadata.dev(), self.metadata.ino(), self.offset]
    }
}

/// That of the file at `path`, or of the package that has it.
pub fn metadata(path: &Path) -> io::Result<Metadata> {
    package::open(path).map_or_else(|| path.metadata(), |opened| opened?.package.metadata())
}

/// Whether there is a regular file at `path`, or an entry of a package.
pub fn exists(path: &Path) -> bool {
    metadata(path).is_ok_and(|metadata| metadata.is_file())
}

/// The paths of what is in `folder`. There are none if it cannot be read.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    match package::list(folder) {
        Some(names) => names.into_iter().map(|name| folder.join(name)).collect(),
        None => folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect(),
    }
}
