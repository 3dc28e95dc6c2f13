//! Lists a cache's entries, and removes them.

use super::format::{self, FORMAT, Folder, MANIFEST_FILE, MANIFEST_START};
use crate::error::{Error, Result};
use ebb_ffi::{EBB_CACHE_BROKEN, EBB_CACHE_NEWER, EBB_CACHE_STALE, EBB_CACHE_VALID, EBB_CACHE_WRITING};
use ebb_weights::Stamp;
use std::cmp::Reverse;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What `ebb_cache_entry` tells of an entry.
#[expect(missing_docs)]
pub struct Entry {
    pub name: String,
    /// `EBB_CACHE_VALID` and so on.
    pub state: u32,
    pub source: String,
    pub runtime_version: String,
    pub size: u64,
    pub last_used: i64,
}

/// The entries of `cache`, most recently used first.
pub fn entries(cache: &Path) -> Result<Vec<Entry>> {
    let unlisted = |cause| Error::io(format_args!("cannot list {}", cache.display()), cause);
    let mut folders = Folder::all_in(cache).map_err(unlisted)?;
    folders.sort_by_cached_key(|folder| Reverse(last_use(folder).and_then(|used| used.modified().ok())));
    Ok(folders.into_iter().map(Entry::read).collect())
}

/// The manifest's metadata, or else the folder's. Its time of modification is the entry's last use.
fn last_use(folder: &Folder) -> Option<Metadata> {
    folder.path.join(MANIFEST_FILE).metadata().or_else(|_| folder.path.metadata()).ok()
}

/// A file that an entry was made from, as its manifest records it.
struct Origin<'a> {
    stamp: &'a str,
    path: &'a str,
}

impl Origin<'_> {
    fn has_changed(&self) -> bool {
        !Stamp::at(self.path.as_ref()).is_ok_and(|now| now.to_string() == self.stamp)
    }
}

struct Manifest(String);

impl Manifest {
    /// The rest of each line that starts with `prefix`.
    fn values(&self, prefix: &'static str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(prefix))
    }

    fn origins(&self, prefix: &'static str) -> impl Iterator<Item = Origin<'_>> {
        self.values(prefix)
            .filter_map(|line| line.split_once(' '))
            .map(|(stamp, path)| Origin { stamp, path })
    }
}

fn state(folder: &Folder, manifest: &Manifest) -> u32 {
    if folder.is_temporary() {
        if folder.is_being_written() { EBB_CACHE_WRITING } else { EBB_CACHE_BROKEN }
    } else if manifest
        .values(MANIFEST_START)
        .any(|format| format.parse().is_ok_and(|format: u32| format > FORMAT))
    {
        EBB_CACHE_NEWER
    } else if format::open_if_whole(&folder.path).is_none() {
        EBB_CACHE_BROKEN
    } else if manifest.origins("source ").chain(manifest.origins("data ")).any(|origin| origin.has_changed())
    {
        EBB_CACHE_STALE
    } else {
        EBB_CACHE_VALID
    }
}

impl Entry {
    fn read(folder: Folder) -> Self {
        let manifest = Manifest(format::read_manifest(&folder.path));
        let files = fs::read_dir(&folder.path).into_iter().flatten().flatten();
        Self {
            state: state(&folder, &manifest),
            source: manifest.origins("source ").next().map_or("", |origin| origin.path).into(),
            runtime_version: manifest.values("runtime ").next().unwrap_or("").into(),
            size: files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum(),
            last_used: last_use(&folder).map_or(0, |used| used.mtime()),
            name: folder.name,
        }
    }

    /// Removes it from `cache`, unless it is still being written.
    pub fn remove(&self, cache: &Path) -> Result<()> {
        if self.state == EBB_CACHE_WRITING {
            return Ok(());
        }
        let folder = cache.join(&self.name);
        format::remove(cache, &folder)
            .map_err(|cause| Error::io(format_args!("cannot remove {}", folder.display()), cause))
    }
}
