//! The names in a cache, and what makes a folder a whole entry.

use super::identity::{Reading, read_through};
use super::manifest::{self, MANIFEST_FILE, Manifest};
use crate::error::Result;
use ebb_weights::Source;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::Xxh3;

/// Part of the key too, so that releases with different formats share a folder without meeting.
pub const FORMAT: u32 = 2;
pub const GRAPH_FILE: &str = "model.onnx";
pub const WEIGHTS_FILE: &CStr = c"weights.bin";
/// The runtime's settings that decide what files it saves. For an entry, that is not up to the caller.
pub const SAVING_SETTINGS: [&CStr; 3] = [
    c"session.optimized_model_external_initializers_file_name",
    c"session.save_external_prepacked_constant_initializers",
    c"session.save_model_format",
];
const TEMPORARY_PREFIX: &str = ".tmp-";
/// An entry is named by this many hexadecimal digits.
pub const NAME_DIGITS: usize = 32;

fn weights_file() -> &'static OsStr {
    OsStr::from_bytes(WEIGHTS_FILE.to_bytes())
}

pub fn temporary_folder(cache: &Path) -> PathBuf {
    cache.join(format!("{TEMPORARY_PREFIX}{:0NAME_DIGITS$x}", ebb_sys::process::random()))
}

/// The first lines of a manifest, which the entry's own files decide.
pub fn manifest_head(format: u32, folder: &Path, graph: &Source, reading: &dyn Reading) -> Result<String> {
    let mut hash = Xxh3::new();
    read_through(graph, reading, |bytes| hash.update(bytes))?;
    let weights_size = folder.join(weights_file()).metadata().map_or(0, |weights| weights.len());
    Ok(format!(
        "{} {format}\ngraph {} {:032x}\nweights {weights_size}\n",
        manifest::START,
        graph.size(),
        hash.digest128()
    ))
}

/// An entry whose files are what its manifest says.
pub struct WholeEntry {
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub graph: Source<'static>,
}

impl WholeEntry {
    /// `None` if there is no such entry of this format in `folder`. The only error is that `reading` has ended.
    pub fn open(format: u32, folder: &Path, reading: &dyn Reading) -> Result<Option<Self>> {
        let Ok(graph) = Source::open(&folder.join(GRAPH_FILE)) else { return Ok(None) };
        let manifest = Manifest::read(folder);
        let head = manifest_head(format, folder, &graph, reading);
        reading.advance(0)?;
        let is_whole = manifest.is_complete() && head.is_ok_and(|head| manifest.starts_with(&head));
        Ok(is_whole.then(|| Self { folder: folder.into(), manifest, graph }))
    }
}

/// Renames first, so that no reader meets half an entry. One that is gone already is no error.
pub fn remove(cache: &Path, folder: &Path) -> io::Result<()> {
    let renamed = temporary_folder(cache);
    let removed = match fs::rename(folder, &renamed) {
        // An overlay cannot rename a folder of its image. With no graph, what is left is no entry.
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
            let _ = fs::remove_file(folder.join(GRAPH_FILE));
            fs::remove_dir_all(folder)
        }
        outcome => outcome.and_then(|()| fs::remove_dir_all(&renamed)),
    };
    removed.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Whether an entry could have this name.
pub fn is_entry_name(name: &str) -> bool {
    name.len() == NAME_DIGITS && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

/// A folder of Ebb's in a cache.
pub struct Folder {
    pub name: String,
    pub path: PathBuf,
}

impl Folder {
    /// `None` unless it has a name of Ebb's, and a manifest or nothing but Ebb's files. All else is the user's.
    fn recognize(entry: fs::DirEntry) -> Option<Self> {
        let name = entry.file_name().into_string().ok()?;
        let has_our_name = is_entry_name(name.strip_prefix(TEMPORARY_PREFIX).unwrap_or(&name));
        if !has_our_name || !entry.file_type().ok()?.is_dir() {
            return None;
        }
        let path = entry.path();
        let our_files = [MANIFEST_FILE.as_ref(), GRAPH_FILE.as_ref(), weights_file()];
        let is_ours = Manifest::read(&path).starts_with(manifest::START)
            || fs::read_dir(&path).ok()?.flatten().all(|file| our_files.contains(&&*file.file_name()));
        is_ours.then_some(Self { name, path })
    }

    /// A cache that does not exist has none.
    pub fn all_in(cache: &Path) -> io::Result<Vec<Self>> {
        match fs::read_dir(cache) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listing => Ok(listing?.flatten().filter_map(Self::recognize).collect()),
        }
    }

    pub fn is_temporary(&self) -> bool {
        self.name.starts_with(TEMPORARY_PREFIX)
    }

    pub fn is_being_written(&self) -> bool {
        File::open(&self.path)
            .is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
    }
}
