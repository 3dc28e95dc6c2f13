//! Finding a model's entry, and writing it.

use super::format::{self, FORMAT, Folder, GRAPH_FILE, Kind, NAME_DIGITS, WholeEntry};
use super::identity::{Digest, Identity, Part, Reading};
use super::manifest::{self, KEY, Manifest, RUNTIME};
use crate::error::{Error, Result};
use ebb_sys::file::is_writable;
use ebb_weights::Source;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// The first digits of every name of this format.
const MARK: &str = "ebb2";

pub fn unwritable(cause: io::Error) -> Error {
    Error::io("cannot write to it", cause)
}

/// Makes the folder if it is not there. Whatever the umask, only its owner may write to it, as snapshots need.
pub fn create_cache(cache: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(Kind::Snapshot.folder_mode()).create(cache)
}

/// Counts a use of the entry in `folder` by a load that did not need to open it. False if the entry has gone.
pub fn use_again(folder: &Path) -> bool {
    if folder.parent().is_some_and(is_writable) {
        manifest::note_use(folder, None);
    }
    folder.exists()
}

/// The entries that a model could have, going by what is known without reading it: the recipe, and the sizes of
/// its parts. Their names start alike.
pub struct Candidates<'a> {
    cache: &'a Path,
    kind: Kind,
    recipe: &'a str,
    prefix: String,
    /// What their manifests say that the evidence of the model's parts stands for.
    proven: BTreeMap<String, Digest>,
    /// Whether there is any.
    pub exist: bool,
    /// Whether the cache has prepared entries of other formats too.
    pub has_other_formats: bool,
}

impl<'a> Candidates<'a> {
    /// `recipe` is everything besides `parts` that decides what an entry holds.
    pub fn find(cache: &'a Path, kind: Kind, recipe: &'a str, parts: &[Part]) -> Self {
        const PREFIX_DIGITS: usize = 12;
        let sizes: Vec<_> = parts.iter().map(|part| part.size).collect();
        let mut prefix = format!("{MARK}{}", blake3::hash(format!("{recipe} {sizes:?}").as_bytes()));
        prefix.truncate(PREFIX_DIGITS);
        prefix.insert_str(0, kind.name_prefix());

        let mut found = Self {
            cache,
            kind,
            recipe,
            prefix,
            proven: BTreeMap::new(),
            exist: false,
            has_other_formats: false,
        };
        let mut wanted: BTreeSet<&str> = parts.iter().filter_map(|part| part.evidence.as_deref()).collect();
        let names = fs::read_dir(cache).into_iter().flatten().flatten();
        for name in names.filter_map(|entry| entry.file_name().into_string().ok()) {
            found.has_other_formats |= format::is_entry_name(&name) && !name.starts_with(MARK);
            found.exist |= name.starts_with(&found.prefix);
            if name.starts_with(&found.prefix) && !wanted.is_empty() {
                let manifest = Manifest::read(&cache.join(name));
                let proven = manifest.proven().filter(|(evidence, _)| wanted.remove(*evidence));
                found.proven.extend(proven.map(|(evidence, digest)| (evidence.into(), digest)));
            }
        }
        found
    }

    /// Whether `parts` can be identified without reading any.
    pub fn knows(&self, parts: &[Part]) -> bool {
        parts.iter().all(|part| part.evidence.as_ref().is_some_and(|text| self.proven.contains_key(text)))
    }

    /// The place of the model that has these parts.
    pub fn locate(self, parts: Vec<Part<'a>>, reading: &dyn Reading) -> Result<EntryLocation<'a>> {
        let Self { cache, kind, recipe, prefix, proven, .. } = self;
        let is_read_only = !is_writable(cache) && cache.exists();
        let identity = Identity::of(parts, |evidence| proven.get(evidence).copied(), !is_read_only, reading)?;
        let key = blake3::hash(format!("{FORMAT} {recipe} {}", identity.digest()).as_bytes()).to_string();
        let folder = cache.join(&format!("{prefix}{key}")[..kind.name_prefix().len() + NAME_DIGITS]);
        Ok(EntryLocation { cache, kind, is_read_only, folder, key, identity })
    }
}

/// The place of one model, prepared or saved in one way, in a cache.
pub struct EntryLocation<'a> {
    cache: &'a Path,
    kind: Kind,
    pub is_read_only: bool,
    pub folder: PathBuf,
    pub key: String,
    pub identity: Identity<'a>,
}

impl EntryLocation<'_> {
    fn whole_entry(&self, reading: &dyn Reading) -> Result<Option<WholeEntry>> {
        let entry = WholeEntry::open(FORMAT, &self.folder, reading)?;
        Ok(entry.filter(|entry| entry.manifest.value(KEY) == Some(&self.key)))
    }

    /// A prepared entry's graph, if the entry is there and whole. This counts as a use.
    pub fn open(&self, reading: &dyn Reading) -> Result<Option<Source<'static>>> {
        let Some(entry) = self.whole_entry(reading)? else { return Ok(None) };
        if !self.is_read_only {
            manifest::note_use(&entry.folder, entry.manifest.with_sighting(&self.identity));
        }
        Ok(Some(entry.graph))
    }

    pub fn discard(&self) -> io::Result<()> {
        format::remove(self.cache, &self.folder)
    }

    /// Starts a new entry, and clears away what dead writers have left.
    pub fn draft(&self) -> io::Result<Draft<'_>> {
        // Root could write to it all the same.
        if self.is_read_only {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        create_cache(self.cache)?;
        for folder in Folder::all_in(self.cache)? {
            if folder.is_temporary() && !folder.is_being_written() {
                let _ = fs::remove_dir_all(folder.path);
            }
        }
        let folder = format::temporary_folder(self.cache);
        fs::DirBuilder::new().mode(self.kind.folder_mode()).create(&folder)?;
        let opened = match File::open(&folder) {
            Ok(opened) => opened,
            Err(cause) => {
                let _ = fs::remove_dir(&folder);
                return Err(cause);
            }
        };
        // Without locks the folder only risks being cleared away, which fails this one attempt.
        let _ = ebb_sys::file::lock(&opened);
        Ok(Draft { location: self, folder, locked_folder: opened })
    }
}

/// An entry being written. It is removed unless it is published.
pub struct Draft<'a> {
    location: &'a EntryLocation<'a>,
    pub folder: PathBuf,
    locked_folder: File,
}

impl Draft<'_> {
    pub fn graph_path(&self) -> PathBuf {
        self.folder.join(GRAPH_FILE)
    }

    /// Publishes a prepared entry.
    pub fn publish_graph(self, graph: &Source, runtime_version: &str, reading: &dyn Reading) -> Result<()> {
        let location = self.location;
        let head = format::manifest_head(FORMAT, &self.folder, graph, reading)?;
        let bare = Manifest::new(head).with_line(RUNTIME, runtime_version).with_line(KEY, &location.key);
        let manifest = bare.with_sighting(&location.identity).unwrap_or(bare);
        self.publish(&manifest, || Ok(location.whole_entry(reading)?.is_some()))
    }

    /// Puts the entry in place, unless another process has just put its own there. `is_good` judges that one.
    pub fn publish(self, manifest: &Manifest, is_good: impl FnOnce() -> Result<bool>) -> Result<()> {
        self.write_out(manifest).map_err(unwritable)?;
        let rename = || fs::rename(&self.folder, &self.location.folder);
        if rename().is_err() && !is_good()? {
            self.location.discard().and_then(|()| rename()).map_err(unwritable)?;
        }
        Ok(())
    }

    fn write_out(&self, manifest: &Manifest) -> io::Result<()> {
        for file in fs::read_dir(&self.folder)? {
            File::open(file?.path())?.sync_all()?;
        }
        manifest.write(&self.folder)?;
        self.locked_folder.sync_all()
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
