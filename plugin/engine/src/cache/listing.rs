//! Lists a cache's entries, and removes them.

use super::format::{self, FORMAT, Folder, Kind, WholeEntry};
use super::identity::{Digest, Part, Role, ToTheEnd};
use super::manifest::{DATA, MANIFEST_FILE, Manifest, Origin, RUNTIME, SOURCE};
use super::{format_1, snapshots};
use crate::error::{Error, Result};
use ebb_ffi::{EBB_CACHE_BROKEN, EBB_CACHE_NEWER, EBB_CACHE_STALE, EBB_CACHE_VALID, EBB_CACHE_WRITING};
use ebb_weights::Stamp;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// What `ebb_cache_entry` tells of an entry.
#[expect(missing_docs)]
pub struct Entry {
    pub name: String,
    pub is_snapshot: bool,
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
    let mut files = Files::default();
    Ok(folders.into_iter().map(|folder| Entry::read(folder, &mut files)).collect())
}

/// The manifest's metadata, or else the folder's. Its time of modification is the entry's last use.
fn last_use(folder: &Folder) -> Option<Metadata> {
    folder.path.join(MANIFEST_FILE).metadata().or_else(|_| folder.path.metadata()).ok()
}

/// What the files that manifests name hold now. Each is hashed once at most.
#[derive(Default)]
struct Files(BTreeMap<String, Option<Digest>>);

impl Files {
    fn still_holds(&mut self, origin: &Origin, proven: &BTreeMap<&str, Digest>) -> bool {
        let path = Path::new(origin.path);
        let identify = || {
            let part = Part::file(Role::Data, path, Stamp::at(path).ok()?).ok()?;
            let recalled = part.evidence.as_deref().and_then(|evidence| proven.get(evidence).copied());
            recalled.or_else(|| part.hash(&ToTheEnd).ok())
        };
        let digest = self.0.entry(origin.path.into()).or_insert_with(identify);
        digest.is_some_and(|digest| *digest.to_hex() == *origin.state)
    }
}

/// What has become of the files that an entry was made from.
struct Sources<'a> {
    /// Where the model is, or else where it was.
    path: &'a str,
    is_stale: bool,
}

impl<'a> Sources<'a> {
    /// An entry is of use for as long as each part of its model is in one of the places where it was found.
    fn of(manifest: &'a Manifest, files: &mut Files) -> Self {
        let proven = manifest.proven().collect();
        let named = || manifest.origins(SOURCE).filter(|origin| !origin.path.is_empty());
        let source = named().find(|origin| files.still_holds(origin, &proven)).or_else(|| named().next());
        let mut is_found = BTreeMap::new();
        for origin in manifest.origins(SOURCE).chain(manifest.origins(DATA)) {
            let is_found = is_found.entry(origin.state).or_insert(false);
            *is_found = *is_found || origin.path.is_empty() || files.still_holds(&origin, &proven);
        }
        Self {
            path: source.map_or("", |origin| origin.path),
            is_stale: is_found.values().any(|found| !found),
        }
    }
}

impl Entry {
    fn read(folder: Folder, files: &mut Files) -> Self {
        let manifest = Manifest::read(&folder.path);
        let format = manifest.format().unwrap_or(FORMAT);
        let sources = if format == FORMAT {
            Sources::of(&manifest, files)
        } else {
            let path = manifest.origins(SOURCE).next().map_or("", |origin| origin.path);
            Sources { path, is_stale: format_1::is_stale(&manifest) }
        };
        let own_state = match folder.kind() {
            _ if folder.is_temporary() && folder.is_being_written() => EBB_CACHE_WRITING,
            _ if folder.is_temporary() => EBB_CACHE_BROKEN,
            Kind::Snapshot => snapshots::state_of(&folder.path, &manifest),
            Kind::Prepared if format > FORMAT => EBB_CACHE_NEWER,
            Kind::Prepared => match WholeEntry::open(format, &folder.path, &ToTheEnd) {
                Ok(Some(_)) => EBB_CACHE_VALID,
                _ => EBB_CACHE_BROKEN,
            },
        };
        let state =
            if own_state == EBB_CACHE_VALID && sources.is_stale { EBB_CACHE_STALE } else { own_state };

        let own_files = fs::read_dir(&folder.path).into_iter().flatten().flatten();
        Self {
            is_snapshot: folder.kind() == Kind::Snapshot,
            state,
            source: sources.path.into(),
            runtime_version: manifest.value(RUNTIME).unwrap_or("").into(),
            size: own_files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum(),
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
