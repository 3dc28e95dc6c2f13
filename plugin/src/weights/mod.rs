//! Getting a model's weights to the runtime without copies: skeletons, external data and the prepared cache.
//!
//! The runtime is shown a folder of served files (`capsule::files`): the skeleton, and one file for each that
//! holds tensors. It maps each tensor as it would any external data, and gets a mapping or a single copy.

pub mod cache;
pub mod flatbuffer;
mod skeleton;
mod source;
pub mod wire;

pub use skeleton::Policy;
pub use source::{Source, Stamp};

use crate::capsule::files::{Backing, FOLDER, Piece, ServedFile};
use crate::capsule::sys;
use crate::error::{Error, Result, bail, error};
use skeleton::{DataFile, Part, Skeleton, served_name};
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

const SKELETON: &str = "model.onnx";
/// How many files of external data are held open during a load. The rest are opened for each use.
const HELD_OPEN: usize = 16;

/// A file of external data.
pub struct External {
    pub path: PathBuf,
    pub stamp: Stamp,
    file: Option<File>,
}

/// A scanned model, ready to be served.
pub struct Plan<'a> {
    pub source: &'a Source<'a>,
    pub externals: Vec<External>,
    skeleton: Skeleton,
}

impl<'a> Plan<'a> {
    pub fn scan(source: &'a Source<'a>, policy: Policy) -> Result<Self> {
        let skeleton =
            Skeleton::of(&|at, to| source.read_at(at, to), source.len, policy).map_err(|problem| {
                match problem {
                    wire::Problem::Io(cause) => Error::io("cannot read it", cause),
                    wire::Problem::Corrupt(message) => error!(EBB_INVALID_MODEL, "{message}"),
                }
            })?;
        let open = |(index, file): (usize, &DataFile)| {
            let location = Path::new(OsStr::from_bytes(&file.location));
            let opened = open_external(source, location, file.needs, index < HELD_OPEN);
            opened.map_err(|error| error.about(format_args!("external data {location:?}")))
        };
        let externals = skeleton.files[1..].iter().enumerate().map(open).collect::<Result<_>>()?;
        Ok(Self { source, externals, skeleton })
    }

    /// The path under which the runtime finds the skeleton.
    pub fn served_path() -> CString {
        CString::new(format!("{FOLDER}/{SKELETON}")).unwrap_or_default()
    }

    /// Takes the served paths, which mean nothing to the caller, out of a message of the runtime's.
    pub fn reword(message: &str) -> String {
        let path = format!("{FOLDER}/{SKELETON}");
        message
            .replace(&format!("Load model from {path} failed:"), "")
            .replace(&path, "the model")
            .trim()
            .into()
    }

    pub fn opsets(&self) -> &[(Vec<u8>, i64)] {
        &self.skeleton.opsets
    }

    /// Whether `name` only looks like an input. A prepared model goes on listing those that were folded away.
    pub fn is_false_input(&self, name: &[u8]) -> bool {
        self.skeleton.false_inputs.contains(name)
    }

    /// Whether a plain load would show the runtime anything inline that this plan does not.
    pub fn moves_tensors(&self) -> bool {
        !self.skeleton.files[0].aliases.is_empty()
    }

    /// The bytes of the skeleton, and those of the tensors outside it.
    pub fn sizes(&self) -> (u64, u64) {
        (
            self.skeleton.len(),
            self.skeleton.files.iter().map(|file| file.referred).fold(0, u64::saturating_add),
        )
    }

    /// The bytes that a load puts in the heap at the very least.
    pub fn least_memory(&self, map: bool) -> u64 {
        let copied = |(index, _): &(usize, &DataFile)| {
            !map || matches!(self.backing(*index, map).0, Backing::Bytes(_))
        };
        let files = self.skeleton.files.iter().enumerate().filter(copied);
        files.map(|(_, file)| file.referred).fold(self.skeleton.len(), u64::saturating_add)
    }

    /// Where the skeleton's file number `file` is, and the offset of its start.
    fn backing(&self, file: usize, map: bool) -> (Backing<'_>, u64) {
        match file.checked_sub(1).map(|index| &self.externals[index]) {
            None => (self.source.backing(map), self.source.offset),
            Some(External { file: Some(file), .. }) => (Backing::File(file, map), 0),
            Some(External { path, .. }) => (Backing::Named(path, map), 0),
        }
    }

    pub fn files(&self, map: bool) -> Vec<ServedFile<'_>> {
        let piece = |start, file, range: &std::ops::Range<u64>| {
            let (backing, base) = self.backing(file, map);
            Piece { start, len: range.end - range.start, backing, offset: base + range.start }
        };
        let mut end = 0;
        let parts = self.skeleton.parts.iter().map(|part| {
            let (start, len) = (end, part.len());
            end += len;
            match part {
                Part::Written(bytes) => Piece { start, len, backing: Backing::Bytes(bytes), offset: 0 },
                Part::Kept(file, range) => piece(start, *file, range),
            }
        });
        let mut served = vec![ServedFile { name: SKELETON.into(), pieces: parts.collect() }];
        for (index, file) in self.skeleton.files.iter().enumerate() {
            let whole = index
                .checked_sub(1)
                .map(|external| piece(0, index, &(0..self.externals[external].stamp.size)));
            let aliases = file.aliases.iter().map(|(alias, range)| piece(*alias, index, range));
            served.push(ServedFile {
                name: served_name(index),
                pieces: whole.into_iter().chain(aliases).collect(),
            });
        }
        served
    }
}

/// Opens external data that lies in the model's folder. If the model is itself a symbolic link, the folder of
/// its target counts too: the Hugging Face cache links both files into one folder of blobs.
fn open_external(source: &Source, location: &Path, needs: u64, hold: bool) -> Result<External> {
    let Some(folder) = &source.data_dir else {
        bail!(
            EBB_INVALID_MODEL,
            "a model loaded from a descriptor or from bytes has no folder; set data_dir"
        );
    };
    let outside = || error!(EBB_INVALID_MODEL, "it points outside the model's folder, {}", folder.display());
    let climb = |depth: usize, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        _ => None,
    };
    location.components().try_fold(0, climb).ok_or_else(outside)?;
    let failed = |cause| Error::io(format_args!("cannot open {}", folder.join(location).display()), cause);
    let path = folder.join(location).canonicalize().map_err(failed)?;
    let in_folder = folder.canonicalize().is_ok_and(|folder| path.starts_with(folder));
    let beside_target = || {
        source
            .path
            .as_ref()
            .and_then(|model| model.canonicalize().ok())
            .is_some_and(|model| model.parent() == path.parent())
    };
    if !in_folder && !beside_target() {
        return Err(outside());
    }
    let file = sys::open_for_reading(&path).map_err(failed)?;
    let stamp = Stamp::of(&file).map_err(failed)?;
    if stamp.size < needs {
        bail!(EBB_INVALID_MODEL, "it is truncated: it has {} bytes, and the model needs {needs}", stamp.size);
    }
    Ok(External { path, stamp, file: hold.then_some(file) })
}
