//! Tells one build of a library from another, by the head of its file. That has the build id and the place of every
//! segment, and can be had of a library in memory too, whose file may have been replaced.

use crate::loader::Image;
use ebb_sys::library_file::LibraryFile;
use ebb_sys::linker::{HEAD_SIZE, LIBC, Library};
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_64;

/// One build of a library that a snapshot depends on.
pub struct Build {
    /// A hash of its head.
    pub id: u64,
    /// Where it was found. Empty if it came from no file.
    pub path: PathBuf,
}

impl Build {
    /// The library or the program that this crate is part of.
    pub fn own() -> Self {
        let library = Library::own();
        let path =
            library.and_then(|library| Some(library.folder::<PathBuf>()?.join(library.path()?.file_name()?)));
        Self { id: own_id(), path: path.unwrap_or_default() }
    }

    /// Whether its file is still of this build.
    pub fn is_in_place(&self) -> bool {
        id_of_file(&self.path) == Some(self.id)
    }

    /// libc, and the parts of it that `image` has had loaded.
    pub(super) fn of_libc(image: &Image) -> Vec<Self> {
        let describe = |library: &Library| Self {
            id: library.head().map_or(0, |head| id_of(head)),
            path: library.path().unwrap_or(Path::new("")).into(),
        };
        Library::already_loaded(LIBC).iter().chain(image.libc_parts()).map(describe).collect()
    }
}

pub fn own_id() -> u64 {
    id_of(ebb_sys::own_image::head())
}

/// `head` is the start of a library's file.
pub fn id_of(head: &[u8]) -> u64 {
    xxh3_64(&head[..head.len().min(HEAD_SIZE)])
}

fn id_of_file(path: &Path) -> Option<u64> {
    Some(id_of(&LibraryFile::open(path).ok()?.head(HEAD_SIZE).ok()?))
}
