//! An entry's manifest: lines of a word, a space and a value. `docs/big-models.md` lists them.

use super::identity::{Digest, Identity, Role};
use ebb_sys::file::{is_writable, open_for_reading};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

pub const MANIFEST_FILE: &str = "manifest";
/// The first word of a prepared entry's manifest. The format's number follows.
pub const START: &str = "ebb-prepared";
const END: &str = "end\n";
const LARGEST: usize = 16 << 20;

/// The words of the lines that say where the model was found.
pub const SOURCE: &str = "source";
pub const DATA: &str = "data";
/// The word of the line that has the whole key, of which the entry's name has only the start.
pub const KEY: &str = "key";
/// The word of the line that has the runtime's version.
pub const RUNTIME: &str = "runtime";
/// The word of the lines that give the digest for some evidence.
const STAMP: &str = "stamp";

pub struct Manifest(String);

/// A place where a part of the model was found.
pub struct Origin<'a> {
    /// What it had then: a stamp in format 1, and a digest since.
    pub state: &'a str,
    /// Empty if it was not a named file.
    pub path: &'a str,
}

/// Whether this is the name of a manifest, or of one that is being written.
pub fn has_name(file: &OsStr) -> bool {
    Path::new(file).file_stem() == Some(MANIFEST_FILE.as_ref())
}

/// A path as a line has it. `None` if it cannot.
pub fn as_value(path: &Path) -> Option<&str> {
    path.to_str().filter(|path| !path.contains('\n'))
}

fn value_of<'a>(line: &'a str, word: &str) -> Option<&'a str> {
    line.strip_prefix(word)?.strip_prefix(' ')
}

impl Manifest {
    /// `lines` each end with a newline.
    pub fn new(lines: String) -> Self {
        Self(lines + END)
    }

    /// That of the entry in `folder`. Empty if it cannot be read.
    pub fn read(folder: &Path) -> Self {
        open_for_reading(&folder.join(MANIFEST_FILE))
            .map_or(Self(String::new()), |file| Self::read_from(&file))
    }

    pub fn read_from(file: &File) -> Self {
        /// Room for most, so that one read will do.
        const USUAL: usize = 4096;
        let mut text = String::with_capacity(USUAL);
        let _ = file.take(LARGEST as u64).read_to_string(&mut text);
        Self(text)
    }

    pub fn starts_with(&self, text: &str) -> bool {
        self.0.starts_with(text)
    }

    /// The lines before the last, if that is there.
    fn body(&self) -> Option<&str> {
        self.0.strip_suffix(END).filter(|lines| lines.ends_with('\n'))
    }

    pub fn is_complete(&self) -> bool {
        self.body().is_some()
    }

    fn values(&self, word: &'static str) -> impl Iterator<Item = &str> {
        self.0.split('\n').filter_map(move |line| value_of(line, word))
    }

    /// The value of each line that has this word, split at its first space.
    pub fn pairs(&self, word: &'static str) -> impl Iterator<Item = (&str, &str)> {
        self.values(word).filter_map(|value| value.split_once(' '))
    }

    /// The value of the first line that has this word.
    pub fn value(&self, word: &'static str) -> Option<&str> {
        self.values(word).next()
    }

    pub fn format(&self) -> Option<u32> {
        self.value(START)?.parse().ok()
    }

    /// The lines of `SOURCE`, or of `DATA`.
    pub fn origins(&self, word: &'static str) -> impl Iterator<Item = Origin<'_>> {
        self.pairs(word).map(|(state, path)| Origin { state, path })
    }

    /// Evidence, with the digest that it stands for.
    pub fn proven(&self) -> impl Iterator<Item = (&str, Digest)> {
        self.pairs(STAMP).filter_map(|(evidence, digest)| Some((evidence, digest.parse().ok()?)))
    }

    pub fn with_line(&self, word: &str, value: &str) -> Self {
        Self::new(format!("{}{word} {value}\n", self.body().unwrap_or_default()))
    }

    /// With the places and stamps of `identity` too, or `None` if it has them all. Only the latest of the others stay.
    pub fn with_sighting(&self, identity: &Identity) -> Option<Self> {
        const LEAST_KEPT: usize = 64;
        let sighting = sighting_lines(identity);
        let mut lines: Vec<&str> = self.body()?.split_terminator('\n').collect();
        let mut present: BTreeSet<&str> = lines.iter().copied().collect();
        let old_count = lines.len();
        lines.extend(sighting.iter().map(String::as_str).filter(|line| present.insert(line)));
        if lines.len() == old_count {
            return None;
        }

        let current: BTreeSet<&str> = sighting.iter().map(String::as_str).collect();
        let is_earlier = |line: &str| {
            [SOURCE, DATA, STAMP].iter().any(|word| value_of(line, word).is_some()) && !current.contains(line)
        };
        let earlier_count = lines.iter().filter(|line| is_earlier(line)).count();
        let mut excess = earlier_count.saturating_sub(LEAST_KEPT.max(current.len()));
        let mut kept = String::new();
        for line in lines {
            if excess > 0 && is_earlier(line) {
                excess -= 1;
            } else {
                kept.extend([line, "\n"]);
            }
        }
        Some(Self::new(kept))
    }

    /// Takes the place of the manifest in `folder` in one step.
    pub fn write(&self, folder: &Path) -> io::Result<()> {
        if self.0.len() > LARGEST {
            return Err(io::Error::other(format!("its manifest would pass the limit of {LARGEST} bytes")));
        }
        let temporary = folder.join(format!("{MANIFEST_FILE}.{:016x}", ebb_sys::process::random()));
        // Those who may not replace it may not change it either.
        let mode = folder.metadata()?.mode() & 0o666;
        let mut file = File::options().write(true).create_new(true).mode(mode).open(&temporary)?;
        (file.write_all(self.0.as_bytes()))
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::rename(&temporary, folder.join(MANIFEST_FILE)))
            .inspect_err(|_| _ = fs::remove_file(&temporary))
    }
}

fn sighting_lines(identity: &Identity) -> Vec<String> {
    let mut lines = Vec::new();
    for known in identity.parts() {
        let digest = known.digest;
        let path = known.part.path().and_then(as_value).unwrap_or("");
        match known.part.role {
            Role::Model => lines.push(format!("{SOURCE} {digest} {path}")),
            Role::Data => lines.push(format!("{DATA} {digest} {path}")),
            Role::Library | Role::Cached => {}
        }
        if let Some(evidence) = known.part.evidence.as_ref().filter(|_| known.is_proven) {
            lines.push(format!("{STAMP} {evidence} {digest}"));
        }
    }
    lines
}

/// Makes now the last use of the entry in `folder`, and gives it the manifest `updated`, if there is one. An entry
/// that cannot be written is left as it is, and is still good to read.
pub fn note_use(folder: &Path, updated: Option<Manifest>) {
    let path = folder.join(MANIFEST_FILE);
    if !is_writable(folder) || !is_writable(&path) {
        return;
    }
    if updated.is_none_or(|manifest| manifest.write(folder).is_err()) {
        let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }
}
