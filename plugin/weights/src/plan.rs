//! A scanned model, and the files that serve it.

use crate::error::{Error, Result};
use crate::external::External;
use crate::names::unused_weights;
use crate::nesting::{Depths, Quirks, from_protobuf};
use crate::skeleton::{MODEL_FILE, Part, Skeleton, Threshold, served_name};
use crate::source::Source;
use crate::stamp::Stamp;
use crate::survey::Survey;
use crate::walker::skeleton_of;
use crate::wire::Reader;
use ebb_capsule::{Backing, Piece, SERVED_FOLDER, ServedFile};
use std::ffi::OsStr;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const SKELETON_NAME: &str = "model.onnx";
/// How many files of external data are held open during a load. The rest are opened for each use.
const HELD_OPEN: usize = 16;

/// A scanned model, ready to be served.
pub struct Plan<'a> {
    source: &'a Source<'a>,
    /// The skeleton's files after the first.
    externals: Vec<External>,
    skeleton: Skeleton,
    threshold: Threshold,
}

/// How a model's bytes divide up.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// The skeleton itself.
    pub graph: u64,
    /// The tensors outside it.
    pub tensors: u64,
}

impl Sizes {
    /// Both together.
    pub fn total(self) -> u64 {
        self.graph.saturating_add(self.tensors)
    }
}

/// Which of a model's files may be mapped. Such a file must not be rewritten while the model lives.
#[derive(Clone, Copy, PartialEq)]
pub enum Mapped {
    /// Every tensor is copied.
    Nothing,
    /// What the runtime maps by itself.
    ExternalData,
    /// The model's own file too.
    Everything,
}

/// A file that a model was read from.
pub struct Origin<'a> {
    /// `None` for a model that came as a descriptor.
    pub path: Option<&'a Path>,
    /// Its state when it was scanned.
    pub stamp: Stamp,
    /// Whether it holds external data, and not the model.
    pub is_data: bool,
}

impl<'a> Plan<'a> {
    /// Reads the model's structure, and opens its external data.
    pub fn scan(source: &'a Source<'a>, threshold: Threshold) -> Result<Self> {
        // Fault is found only with data that the model uses. Telling which that is takes another walk.
        let plan = Self::scan_without(source, threshold, &[]).or_else(|error| {
            match unused_weights(&mut Reader::new(
                &|position, to| source.read_at(position, to),
                source.size(),
            )) {
                Ok(unused) if !unused.is_empty() => Self::scan_without(source, threshold, &unused),
                _ => Err(error),
            }
        })?;
        // Which of two weights of one name the runtime takes depends on its version, and on how they are stored.
        if plan.skeleton.has_duplicate_weights
            && !matches!(threshold, Threshold::AsWritten | Threshold::Verbatim)
        {
            return Self::scan(source, Threshold::AsWritten);
        }
        Ok(plan)
    }

    fn scan_without(source: &'a Source<'a>, threshold: Threshold, unused: &[Range<u64>]) -> Result<Self> {
        let skeleton =
            skeleton_of(&|position, to| source.read_at(position, to), source.size(), threshold, unused)?;
        let mut externals = Vec::new();
        for file in &skeleton.files[MODEL_FILE + 1..] {
            let location = Path::new(OsStr::from_bytes(&file.location));
            if threshold == Threshold::Verbatim && verbatim_name(&file.location) == SKELETON_NAME {
                let message =
                    format!("it cannot be saved optimized while its external data is called {location:?}");
                return Err(Error::invalid_model(message));
            }
            let mut external = External::open(source, location, file.least_size)
                .map_err(|error| error.about(format_args!("external data {location:?}")))?;
            if externals.len() >= HELD_OPEN {
                external.close();
            }
            externals.push(external);
        }
        Ok(Self { source, externals, skeleton, threshold })
    }

    /// The path under which the runtime finds the skeleton.
    pub fn served_path() -> String {
        format!("{SERVED_FOLDER}/{SKELETON_NAME}")
    }

    /// What was scanned.
    pub fn source(&self) -> &'a Source<'a> {
        self.source
    }

    /// The model's own file, unless it is in memory, and then those of its external data.
    pub fn origins(&self) -> impl Iterator<Item = Origin<'_>> {
        let own = self.source.stamp().map(|stamp| Origin { path: self.source.path(), stamp, is_data: false });
        let data = self.externals.iter().map(|data| Origin {
            path: Some(&data.path),
            stamp: data.stamp,
            is_data: true,
        });
        own.into_iter().chain(data)
    }

    /// The files of its external data as the model names them, in the order of [`origins`](Self::origins).
    pub fn locations(&self) -> impl Iterator<Item = &Path> {
        self.skeleton.files[MODEL_FILE + 1..].iter().map(|file| Path::new(OsStr::from_bytes(&file.location)))
    }

    /// Checks that no file has changed since it was scanned.
    pub fn check_unchanged(&self) -> io::Result<()> {
        self.source.check_unchanged()?;
        if self.externals.iter().any(|data| Stamp::at(&data.path).ok() != Some(data.stamp)) {
            return Err(io::Error::other("the external data changed while it was being read"));
        }
        Ok(())
    }

    /// What else a load needs to know, or the limit of nesting that the model passes.
    pub fn survey(&self, quirks: Quirks) -> Result<Survey> {
        let mut depths = Depths::default();
        if self.skeleton.may_nest {
            // The skeleton is what the runtime reads. It has the attributes that the model keeps in external data.
            let served = self.served_skeleton(Mapped::Nothing);
            let read_at = |position, to: &mut [u8]| served.read_exact(position, to);
            depths = from_protobuf::depths(&mut Reader::new(&read_at, self.skeleton.parts.size()), quirks)?;
        }
        let Skeleton { opsets, declared, randomness, .. } = &self.skeleton;
        Ok(Survey { opsets: opsets.clone(), declared: declared.clone(), depths, randomness: *randomness })
    }

    /// Whether it has two weights of one name that may be stored in different ways. The runtime would save both
    /// in one way, and might then take the other.
    pub fn may_change_when_saved(&self) -> bool {
        self.skeleton.has_duplicate_weights && !self.externals.is_empty()
    }

    /// Whether `name` only looks like an input. A prepared model goes on listing those that were folded away.
    pub fn is_false_input(&self, name: &[u8]) -> bool {
        self.skeleton.false_inputs.contains(name)
    }

    /// Whether any name only looks like an input.
    pub fn has_false_inputs(&self) -> bool {
        !self.skeleton.false_inputs.is_empty()
    }

    /// Whether a plain load would show the runtime anything inline that this plan does not.
    pub fn moves_tensors(&self) -> bool {
        !self.skeleton.files[MODEL_FILE].aliases.is_empty()
    }

    /// How the model's bytes divide up.
    pub fn sizes(&self) -> Sizes {
        let tensors = self.skeleton.files.iter().map(|file| file.referred_bytes).fold(0, u64::saturating_add);
        Sizes { graph: self.skeleton.parts.size(), tensors }
    }

    /// The bytes of the tensors that a load has to copy.
    pub fn copied_bytes(&self, mapped: Mapped) -> u64 {
        match mapped {
            Mapped::Nothing => self.sizes().tensors,
            Mapped::Everything if self.source.in_memory().is_none() => 0,
            _ => self.skeleton.files[MODEL_FILE].referred_bytes,
        }
    }

    /// The skeleton's file number `file`, unless that is the model itself.
    fn external(&self, file: usize) -> Option<&External> {
        file.checked_sub(MODEL_FILE + 1).map(|index| &self.externals[index])
    }

    /// The bytes at `range` of the skeleton's file number `file`, to be served at `start`.
    fn piece(&self, start: u64, file: usize, range: &Range<u64>, mapped: Mapped) -> Piece<'_> {
        let len = range.end - range.start;
        match self.external(file) {
            Some(external) => Piece {
                start,
                len,
                backing: external.backing(mapped != Mapped::Nothing),
                offset: range.start,
            },
            None => {
                let offset = self.source.offset() + range.start;
                Piece { start, len, backing: self.source.backing(mapped == Mapped::Everything), offset }
            }
        }
    }

    fn served_skeleton(&self, mapped: Mapped) -> ServedFile<'_> {
        let mut pieces = Vec::new();
        let mut start = 0;
        for part in self.skeleton.parts.iter() {
            pieces.push(match part {
                Part::Written(bytes) => {
                    Piece { start, len: part.len(), backing: Backing::Bytes(bytes), offset: 0 }
                }
                Part::Kept { file, range } => self.piece(start, *file, range, mapped),
            });
            start += part.len();
        }
        ServedFile { name: SKELETON_NAME.into(), pieces }
    }

    /// The folder that the runtime is shown.
    pub fn files(&self, mapped: Mapped) -> Vec<ServedFile<'_>> {
        let mut served = vec![self.served_skeleton(mapped)];
        for (index, file) in self.skeleton.files.iter().enumerate() {
            let name = match self.threshold {
                Threshold::Verbatim if index == MODEL_FILE => continue,
                Threshold::Verbatim => verbatim_name(&file.location),
                _ => served_name(index),
            };
            let whole = self.external(index).map(|data| self.piece(0, index, &(0..data.stamp.size), mapped));
            let aliases =
                file.aliases.iter().map(|alias| self.piece(alias.offset, index, &alias.real, mapped));
            served.push(ServedFile { name, pieces: whole.into_iter().chain(aliases).collect() });
        }
        served
    }
}

/// The name of the served file that the runtime reaches by a location as the model spells it.
fn verbatim_name(location: &[u8]) -> String {
    String::from_utf8_lossy(&ServedFile::name_of(location)).into()
}
