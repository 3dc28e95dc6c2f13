//! The entries of a folder of prepared models and snapshots.

use crate::Result;
use crate::library::Library;
use crate::raw::{self, CStrings, Callback};
use ebb_ffi::*;
use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A prepared model or a snapshot in a cache folder.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheEntry {
    /// Its name in the folder.
    pub name: String,
    /// Whether it is of any use.
    pub state: CacheState,
    /// A file that its model was loaded from, if known.
    pub source: Option<PathBuf>,
    /// The version of ONNX Runtime that made it, if known.
    pub runtime_version: Option<String>,
    /// Its size on disk.
    pub size_bytes: u64,
    /// When it was last loaded.
    pub last_used: SystemTime,
    /// Whether it is a snapshot.
    pub snapshot: bool,
}

/// Whether a [`CacheEntry`] is of any use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheState {
    /// It is whole, and its model is still in a file that it was loaded from, or was not in a named file.
    Valid,
    /// The files that its model was loaded from have changed or gone, or Ebb 1.0 made it and it could be wrong.
    /// For a snapshot, also its libraries, its prepared entry or the Ebb that made it.
    Stale,
    /// It is damaged, was left by a writer that died, or is a snapshot that others can write to.
    Broken,
    /// A live process is writing it.
    Writing,
    /// It belongs to a newer Ebb.
    Newer,
}

/// Shows `remove` each entry, and removes those that it asks to.
pub fn visit(library: &Library, folder: &Path, remove: &mut dyn FnMut(CacheEntry) -> bool) -> Result<()> {
    let mut texts = CStrings::default();
    let folder = texts.add(folder)?;
    let mut callback = Callback::new(remove);
    // SAFETY: the library is open, and the folder and the callback live for the call.
    let outcome = raw::checked(|error| unsafe {
        (library.api.visit_cache)(folder, Some(on_entry), callback.as_user(), error)
    });
    callback.finish();
    outcome
}

unsafe extern "C" fn on_entry(user: *mut c_void, entry: *const ebb_cache_entry) -> i32 {
    // SAFETY: the plugin passes an entry that is valid during the callback.
    let entry = unsafe { &*entry };
    // SAFETY: the entry's name is terminated text.
    let name = unsafe { raw::text(entry.name) };
    // SAFETY: the entry's source is null or terminated text.
    let source = unsafe { raw::path(entry.source) };
    // SAFETY: the entry's version is null or terminated text.
    let version = unsafe { raw::text(entry.runtime_version) };
    let entry = CacheEntry {
        name,
        state: match entry.state {
            EBB_CACHE_VALID => CacheState::Valid,
            EBB_CACHE_STALE => CacheState::Stale,
            EBB_CACHE_BROKEN => CacheState::Broken,
            EBB_CACHE_WRITING => CacheState::Writing,
            _ => CacheState::Newer,
        },
        source: (!source.as_os_str().is_empty()).then_some(source),
        runtime_version: (!version.is_empty()).then_some(version),
        size_bytes: entry.size_bytes,
        last_used: SystemTime::UNIX_EPOCH + Duration::from_secs(entry.last_used.try_into().unwrap_or(0)),
        snapshot: entry.snapshot != 0,
    };
    // SAFETY: `visit` passed this callback, and the plugin calls it only on the visiting thread.
    unsafe { Callback::<CacheEntry, bool>::invoke(user, entry) }.unwrap_or(false).into()
}
