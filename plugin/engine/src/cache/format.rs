//! The names in a cache, and what makes a folder a whole entry.

use super::identity::{Reading, read_through};
use super::manifest::{self, Manifest};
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
/// A snapshot's own file.
pub const IMAGE_FILE: &str = "image";
const TEMPORARY_PREFIX: &str = ".tmp-";
/// An entry is named by this many hexadecimal digits.
pub const NAME_DIGITS: usize = 32;

/// What an entry holds.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Prepared,
    Snapshot,
}

impl Kind {
    /// What comes before the digits of its name.
    pub fn name_prefix(self) -> &'static str {
        match self {
            Self::Prepared => "",
            Self::Snapshot => "snapshot-",
        }
    }

    /// The first word of its manifest. The number of its format follows.
    pub fn first_word(self) -> &'static str {
        match self {
            Self::Prepared => manifest::START,
            Self::Snapshot => "ebb-snapshot",
        }
    }

    /// The mode of its folder, before the umask. A snapshot is of no use if others can write to it.
    pub fn folder_mode(self) -> u32 {
        match self {
            Self::Prepared => 0o777,
            Self::Snapshot => 0o755,
        }
    }
}

pub fn weights_file() -> &'static OsStr {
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
        // An overlay cannot rename a folder of its image. With no manifest, what is left is no entry.
        Err(cause) if cause.kind() == io::ErrorKind::CrossesDevices => {
            let _ = fs::remove_file(folder.join(manifest::MANIFEST_FILE));
            fs::remove_dir_all(folder)
        }
        outcome => outcome.and_then(|()| fs::remove_dir_all(&renamed)),
    };
    removed.or_else(|cause| if cause.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Whether a prepared entry could have this name.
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
        let prefixes = [TEMPORARY_PREFIX, Kind::Snapshot.name_prefix(), Kind::Prepared.name_prefix()];
        let has_our_name = prefixes.iter().any(|prefix| name.strip_prefix(prefix).is_some_and(is_entry_name));
        if !has_our_name || !entry.file_type().ok()?.is_dir() {
            return None;
        }
        let folder = Self { name, path: entry.path() };
        let is_our_file = |name: &OsStr| {
            [GRAPH_FILE.as_ref(), weights_file(), IMAGE_FILE.as_ref()].contains(&name)
                || manifest::has_name(name)
        };
        let is_ours = Manifest::read(&folder.path).starts_with(folder.kind().first_word())
            || fs::read_dir(&folder.path).ok()?.flatten().all(|file| is_our_file(&file.file_name()));
        is_ours.then_some(folder)
    }

    pub fn kind(&self) -> Kind {
        let is_snapshot = self.name.starts_with(Kind::Snapshot.name_prefix())
            || (self.is_temporary() && self.path.join(IMAGE_FILE).exists());
        if is_snapshot { Kind::Snapshot } else { Kind::Prepared }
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
        File::open(&self.path).is_ok_and(ebb_sys::file::is_locked)
    }
}
