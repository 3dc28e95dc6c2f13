//! The names in a cache, and what makes a folder a whole entry.

use ebb_sys::file::open_for_reading;
use ebb_weights::Source;
use std::ffi::{CStr, OsStr};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::Xxh3;

/// Part of the key too, so that releases with different formats share a folder without meeting.
pub const FORMAT: u32 = 1;
pub const MANIFEST_FILE: &str = "manifest";
pub const GRAPH_FILE: &str = "model.onnx";
pub const WEIGHTS_FILE: &CStr = c"weights.bin";
/// How a manifest starts. The format's number follows.
pub const MANIFEST_START: &str = "ebb-prepared ";
pub const MANIFEST_END: &str = "end\n";
const LARGEST_MANIFEST: u64 = 16 << 20;
const TEMPORARY_PREFIX: &str = ".tmp-";
/// An entry is named by this many hexadecimal digits.
const NAME_DIGITS: usize = 32;

fn weights_file() -> &'static OsStr {
    OsStr::from_bytes(WEIGHTS_FILE.to_bytes())
}

pub fn entry_folder(cache: &Path, key_hash: u128) -> PathBuf {
    cache.join(format!("{key_hash:0NAME_DIGITS$x}"))
}

pub fn temporary_folder(cache: &Path) -> PathBuf {
    cache.join(format!("{TEMPORARY_PREFIX}{:0NAME_DIGITS$x}", ebb_sys::process::random()))
}

/// The first lines of a manifest, which the entry's own files decide.
pub fn manifest_head(folder: &Path, graph: &Source) -> io::Result<String> {
    const CHUNK: usize = 64 << 10;
    let mut hash = Xxh3::new();
    let mut buffer = vec![0; CHUNK];
    for start in (0..graph.size()).step_by(CHUNK) {
        let chunk = &mut buffer[..CHUNK.min((graph.size() - start) as usize)];
        graph.read_at(start, chunk)?;
        hash.update(chunk);
    }
    let weights_size = folder.join(weights_file()).metadata().map_or(0, |weights| weights.len());
    Ok(format!(
        "{MANIFEST_START}{FORMAT}\ngraph {} {:032x}\nweights {weights_size}\n",
        graph.size(),
        hash.digest128()
    ))
}

/// Empty if it cannot be read.
pub fn read_manifest(folder: &Path) -> String {
    let mut text = String::new();
    let _ = open_for_reading(&folder.join(MANIFEST_FILE))
        .and_then(|file| file.take(LARGEST_MANIFEST).read_to_string(&mut text));
    text
}

/// The graph of the entry in `folder`, if its files are what its manifest says.
pub fn open_if_whole(folder: &Path) -> Option<Source<'static>> {
    let graph = Source::open(&folder.join(GRAPH_FILE)).ok()?;
    let manifest = read_manifest(folder);
    let is_complete = manifest.strip_suffix(MANIFEST_END).is_some_and(|lines| lines.ends_with('\n'));
    (is_complete && manifest.starts_with(&manifest_head(folder, &graph).ok()?)).then_some(graph)
}

/// Renames first, so that no reader meets half an entry. One that is gone already is no error.
pub fn remove(cache: &Path, folder: &Path) -> io::Result<()> {
    let renamed = temporary_folder(cache);
    match fs::rename(folder, &renamed).and_then(|()| fs::remove_dir_all(&renamed)) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        _ => Ok(()),
    }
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
        let digits = name.strip_prefix(TEMPORARY_PREFIX).unwrap_or(&name);
        let has_our_name =
            digits.len() == NAME_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        if !has_our_name || !entry.file_type().ok()?.is_dir() {
            return None;
        }
        let path = entry.path();
        let our_files = [MANIFEST_FILE.as_ref(), GRAPH_FILE.as_ref(), weights_file()];
        let is_ours = read_manifest(&path).starts_with(MANIFEST_START)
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
