//! A skeleton: an ONNX model whose large tensors refer to where their bytes already are. It is a list of
//! parts, so what does not change is never copied.

use crate::declared::Declared;
use crate::onnx::data_type;
use crate::random::Randomness;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

/// The index of the model itself in `Skeleton::files`.
pub const MODEL_FILE: usize = 0;
/// Where a served file's aliases start: past anything real, so that its own offsets can be used as well.
pub const FIRST_ALIAS: u64 = 1 << 46;
/// The largest page, so that the runtime asks to map exactly a tensor's bytes.
pub const ALIAS_ALIGN: u64 = 64 << 10;

/// Which tensors leave the graph.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Threshold {
    /// The large ones. Integers may be shapes, which shape inference needs inline, so they must be larger.
    Large,
    /// Those of at least this many bytes.
    AtLeast(u64),
    /// Only those that are external already, as in a plain load.
    AsWritten,
    /// The same, and they keep the files and offsets that the model gives them. This is for a load from which
    /// the runtime saves a model for the caller, since that may go on referring to them.
    Verbatim,
}

impl Threshold {
    pub(crate) fn moves(self, element_type: u64, len: u64) -> bool {
        let least = match self {
            Self::Large if matches!(element_type, data_type::INT32 | data_type::INT64) => 64 << 10,
            Self::Large => 1 << 10,
            Self::AtLeast(least) => least.max(1),
            Self::AsWritten | Self::Verbatim => return false,
        };
        len >= least
    }
}

/// A stretch of a skeleton.
pub enum Part {
    Written(Vec<u8>),
    /// Bytes of one of `Skeleton::files`.
    Kept {
        file: usize,
        range: Range<u64>,
    },
}

impl Part {
    pub fn len(&self) -> u64 {
        match self {
            Self::Written(bytes) => bytes.len() as u64,
            Self::Kept { range, .. } => range.end - range.start,
        }
    }
}

/// Parts in a row, with neighbours merged where they can be.
#[derive(Default)]
pub struct Parts(Vec<Part>);

impl Parts {
    pub fn write(&mut self, bytes: Vec<u8>) {
        match self.0.last_mut() {
            Some(Part::Written(last)) => last.extend(bytes),
            _ if bytes.is_empty() => {}
            _ => self.0.push(Part::Written(bytes)),
        }
    }

    pub fn keep(&mut self, file: usize, range: Range<u64>) {
        match self.0.last_mut() {
            Some(Part::Kept { file: last_file, range: last })
                if *last_file == file && last.end == range.start =>
            {
                last.end = range.end;
            }
            _ if range.is_empty() => {}
            _ => self.0.push(Part::Kept { file, range }),
        }
    }

    pub fn append(&mut self, more: Self) {
        for part in more.0 {
            match part {
                Part::Written(bytes) => self.write(bytes),
                Part::Kept { file, range } => self.keep(file, range),
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Part> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes of all of them.
    pub fn size(&self) -> u64 {
        self.iter().map(Part::len).fold(0, u64::saturating_add)
    }
}

/// A second, aligned place in a served file at which a tensor's bytes appear.
pub struct Alias {
    /// The offset that the skeleton gives the tensor.
    pub offset: u64,
    /// Where its bytes really are.
    pub real: Range<u64>,
}

impl Alias {
    pub fn end(&self) -> u64 {
        self.offset + (self.real.end - self.real.start)
    }
}

/// A file that holds tensors.
#[derive(Default)]
pub struct DataFile {
    /// As the model names it. Empty for the model itself.
    pub location: Vec<u8>,
    /// In rising order.
    pub aliases: Vec<Alias>,
    /// How long it must at least be.
    pub least_size: u64,
    /// The bytes of the tensors that the skeleton refers to here.
    pub referred_bytes: u64,
}

impl DataFile {
    /// Gives the bytes at `real` an alias, and returns its offset.
    pub fn add_alias(&mut self, real: Range<u64>) -> u64 {
        /// Far past what any file can hold, and far enough from overflow.
        const LAST_ALIAS: u64 = 1 << 62;
        let free = self.aliases.last().map_or(FIRST_ALIAS, |last| last.end().min(LAST_ALIAS));
        let offset = free.next_multiple_of(ALIAS_ALIGN);
        self.add_referred_bytes(real.end - real.start);
        self.aliases.push(Alias { offset, real });
        offset
    }

    pub fn add_referred_bytes(&mut self, len: u64) {
        self.referred_bytes = self.referred_bytes.saturating_add(len);
    }
}

/// An operator set that a model imports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Opset {
    /// Empty for ONNX's own operators.
    pub domain: Vec<u8>,
    /// The version of the set.
    pub version: i64,
}

pub struct Skeleton {
    pub parts: Parts,
    /// The model itself, then its external data.
    pub files: Vec<DataFile>,
    pub opsets: Vec<Opset>,
    /// Before IR version 4, the initializers: a model must list them as inputs, though no caller gives them.
    pub false_inputs: BTreeSet<Vec<u8>>,
    pub declared: Declared,
    /// Whether two weights of the model's own graph have one name.
    pub has_duplicate_weights: bool,
    /// Whether it has a subgraph, a function or a decision tree.
    pub may_nest: bool,
    pub randomness: Randomness,
}

/// The name by which a skeleton refers to one of its `files`.
pub fn served_name(file: usize) -> String {
    format!("data-{file}")
}
