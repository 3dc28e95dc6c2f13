//! The cache of prepared models. `docs/big-models.md` describes the format.
//!
//! An entry is written in a temporary folder that its writer holds a lock on, and is then renamed into place.
//! No file of an entry is ever rewritten, so removing one does not disturb a process that has it mapped.

use super::source::Holder;
use super::{Plan, Source, Stamp};
use crate::capsule::sys;
use ebb_ffi::*;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// Part of the key too, so that releases with different formats share a folder without meeting.
const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest";
const GRAPH: &str = "model.onnx";
pub const WEIGHTS: &std::ffi::CStr = c"weights.bin";
const TEMPORARY: &str = ".tmp-";

/// The place of one model, prepared in one way, in a cache.
pub struct Slot {
    cache: PathBuf,
    folder: PathBuf,
}

fn temporary(cache: &Path) -> PathBuf {
    cache.join(format!("{TEMPORARY}{:032x}", sys::random()))
}

/// The model's files that have a path, and their stamps when they were scanned.
fn origins<'a>(plan: &'a Plan) -> impl Iterator<Item = (Option<&'a Path>, Stamp)> {
    let own = match &plan.source.holder {
        Holder::File(_, stamp) => Some((plan.source.path.as_deref(), *stamp)),
        Holder::Bytes(_) => None,
    };
    own.into_iter().chain(plan.externals.iter().map(|external| (Some(&*external.path), external.stamp)))
}

/// The lines of a manifest that the entry's own files decide.
fn contents(folder: &Path, graph: &Source) -> io::Result<String> {
    let (mut hash, mut buffer) = (Xxh3::new(), vec![0; 64 << 10]);
    for start in (0..graph.len).step_by(buffer.len()) {
        let chunk = &mut buffer[..(graph.len - start).min(64 << 10) as usize];
        graph.read_at(start, chunk)?;
        hash.update(chunk);
    }
    let weights = folder.join(&*WEIGHTS.to_string_lossy()).metadata().map_or(0, |weights| weights.len());
    Ok(format!("ebb-prepared {FORMAT}\ngraph {} {:032x}\nweights {weights}\n", graph.len, hash.digest128()))
}

fn read_manifest(folder: &Path) -> String {
    let mut text = String::new();
    let _ = sys::open_for_reading(&folder.join(MANIFEST))
        .and_then(|file| file.take(16 << 20).read_to_string(&mut text));
    text
}

/// The graph of the entry in `folder`, if its files are what its manifest says.
fn open_whole(folder: &Path) -> Option<Source<'static>> {
    let graph = Source::open(&folder.join(GRAPH)).ok()?;
    let manifest = read_manifest(folder);
    (manifest.starts_with(&contents(folder, &graph).ok()?) && manifest.ends_with("\nend\n")).then_some(graph)
}

/// Renames first, so that no reader meets half an entry.
fn remove(cache: &Path, folder: &Path) -> io::Result<()> {
    let doomed = temporary(cache);
    match fs::rename(folder, &doomed).and_then(|()| fs::remove_dir_all(&doomed)) {
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        _ => Ok(()),
    }
}

impl Slot {
    /// `recipe` is everything besides the model that decides the result.
    pub fn new(cache: &Path, plan: &Plan, recipe: &str) -> Self {
        let content = plan.source.in_memory().map(xxh3_128);
        let stamps: Vec<_> = origins(plan).map(|(_, stamp)| stamp.to_string()).collect();
        let key =
            format!("{FORMAT} {recipe} {content:?} {} {} {stamps:?}", plan.source.offset, plan.source.len);
        let cache = std::path::absolute(cache).unwrap_or_else(|_| cache.into());
        Self { folder: cache.join(format!("{:032x}", xxh3_128(key.as_bytes()))), cache }
    }

    pub fn open(&self) -> Option<Source<'static>> {
        let graph = open_whole(&self.folder)?;
        // This is what `last_used` reports. A cache that cannot be written is still good to read.
        let _ = File::open(self.folder.join(MANIFEST)).and_then(|file| file.set_modified(SystemTime::now()));
        Some(graph)
    }

    pub fn discard(&self) -> io::Result<()> {
        remove(&self.cache, &self.folder)
    }

    /// Starts a new entry, and clears away what dead writers have left.
    pub fn draft(&self, plan: &Plan) -> io::Result<Draft<'_>> {
        fs::create_dir_all(&self.cache)?;
        for (name, folder) in folders(&self.cache)? {
            if name.starts_with(TEMPORARY) && !is_being_written(&folder) {
                let _ = fs::remove_dir_all(folder);
            }
        }
        origins(plan).for_each(|(_, stamp)| stamp.settle());
        let folder = temporary(&self.cache);
        fs::create_dir(&folder)?;
        let lock = File::open(&folder).inspect_err(|_| drop(fs::remove_dir(&folder)))?;
        // Without locks the folder only risks being cleared away, which fails this one attempt.
        let _ = lock.lock();
        Ok(Draft { slot: self, folder, lock })
    }
}

/// An entry being written. It is removed unless it is published.
pub struct Draft<'a> {
    slot: &'a Slot,
    folder: PathBuf,
    lock: File,
}

impl Draft<'_> {
    pub fn graph_path(&self) -> PathBuf {
        self.folder.join(GRAPH)
    }

    /// Puts the entry in place, unless another process has just put its own there.
    pub fn publish(self, original: &Plan, graph: &Source, runtime_version: &str) -> io::Result<()> {
        original.source.confirm()?;
        if original.externals.iter().any(|data| Stamp::at(&data.path).ok() != Some(data.stamp)) {
            return Err(io::Error::other("the external data changed while it was being read"));
        }
        let mut manifest = contents(&self.folder, graph)? + &format!("runtime {runtime_version}\n");
        for (index, (path, stamp)) in origins(original).enumerate() {
            if let Some(path) = path.and_then(Path::to_str).filter(|path| !path.contains('\n')) {
                let role = if index == 0 && original.source.path.is_some() { "source" } else { "data" };
                manifest += &format!("{role} {stamp} {path}\n");
            }
        }
        fs::write(self.folder.join(MANIFEST), manifest + "end\n")?;
        for file in fs::read_dir(&self.folder)? {
            File::open(file?.path())?.sync_all()?;
        }
        self.lock.sync_all()?;
        let rename = || fs::rename(&self.folder, &self.slot.folder);
        match rename() {
            Err(_) if open_whole(&self.slot.folder).is_none() => self.slot.discard().and_then(|()| rename()),
            _ => Ok(()),
        }
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn is_being_written(folder: &Path) -> bool {
    File::open(folder)
        .is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

/// The folders in `cache` that have names of ours and nothing but our files in them. All else is the user's.
fn folders(cache: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let ours = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let key = name.strip_prefix(TEMPORARY).unwrap_or(&name);
        let is_key = key.len() == 32 && key.bytes().all(|digit| digit.is_ascii_hexdigit());
        let is_part = |file: fs::DirEntry| {
            [MANIFEST, GRAPH, &WEIGHTS.to_string_lossy()].iter().any(|&part| file.file_name() == part)
        };
        let is_entry = is_key && entry.file_type().ok()?.is_dir() && {
            read_manifest(&entry.path()).starts_with("ebb-prepared ")
                || fs::read_dir(entry.path()).ok()?.flatten().all(is_part)
        };
        is_entry.then(|| (name, entry.path()))
    };
    match fs::read_dir(cache) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        listing => Ok(listing?.flatten().filter_map(ours).collect()),
    }
}

pub struct Entry {
    pub name: String,
    /// `EBB_CACHE_VALID` and so on.
    pub state: u32,
    pub source: String,
    pub runtime_version: String,
    pub size: u64,
    pub last_used: i64,
}

impl Entry {
    fn read(name: String, folder: &Path) -> Self {
        let manifest = read_manifest(folder);
        let values = |key: &'static str| manifest.lines().filter_map(move |line| line.strip_prefix(key));
        let origins = |key| values(key).filter_map(|origin| origin.split_once(' '));
        let has_changed =
            |(stamp, path): (&str, &str)| !Stamp::at(path.as_ref()).is_ok_and(|now| now.to_string() == stamp);
        let state = if name.starts_with(TEMPORARY) {
            if is_being_written(folder) { EBB_CACHE_WRITING } else { EBB_CACHE_BROKEN }
        } else if values("ebb-prepared ")
            .any(|format| format.parse().is_ok_and(|format: u32| format > FORMAT))
        {
            EBB_CACHE_NEWER
        } else if open_whole(folder).is_none() {
            EBB_CACHE_BROKEN
        } else if origins("source ").chain(origins("data ")).any(has_changed) {
            EBB_CACHE_STALE
        } else {
            EBB_CACHE_VALID
        };
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        Self {
            name,
            state,
            source: origins("source ").next().map_or("", |(_, path)| path).into(),
            runtime_version: values("runtime ").next().unwrap_or("").into(),
            size: files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum(),
            last_used: folder
                .join(MANIFEST)
                .metadata()
                .or_else(|_| folder.metadata())
                .map_or(0, |used| used.mtime()),
        }
    }

    pub fn remove(&self, cache: &Path) -> io::Result<()> {
        if self.state == EBB_CACHE_WRITING { Ok(()) } else { remove(cache, &cache.join(&self.name)) }
    }
}

/// Most recently used first.
pub fn entries(cache: &Path) -> io::Result<Vec<Entry>> {
    let mut folders = folders(cache)?;
    folders.sort_by_cached_key(|(_, folder)| {
        std::cmp::Reverse(
            folder
                .join(MANIFEST)
                .metadata()
                .or_else(|_| folder.metadata())
                .and_then(|used| used.modified())
                .ok(),
        )
    });
    Ok(folders.into_iter().map(|(name, folder)| Entry::read(name, &folder)).collect())
}
