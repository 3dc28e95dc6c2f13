//! Turns an ONNX model into a skeleton: the same model, with its large tensors referring to where their bytes
//! already are. Tensor bytes are never read, and what does not change is never copied.
//!
//! The numbers are the field numbers of `onnx.proto`. This file uses only `wire`, so that `tests/fuzz` can
//! include it.

use super::wire::{self, Content, Field, Reader, Result, corrupt};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// The nesting of messages that protobuf's own parser allows. A subgraph takes three levels.
const DEEPEST: usize = 100;
/// Where a served file's tensors start: past anything real, so that its own offsets can be used as well.
const FIRST_ALIAS: u64 = 1 << 46;
/// The largest page, so that the runtime asks to map exactly a tensor's bytes.
const ALIAS_ALIGN: u64 = 64 << 10;

/// Which tensors leave the graph.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// The large ones. Integers may be shapes, which shape inference needs inline, so they must be larger.
    Large,
    AtLeast(u64),
    /// Only those that are external already, as in a plain load.
    AsWritten,
}

impl Policy {
    fn moves(self, data_type: u64, len: u64) -> bool {
        len != 0
            && match self {
                Self::Large => len >= if matches!(data_type, 6 | 7) { 64 << 10 } else { 1 << 10 },
                Self::AtLeast(least) => len >= least,
                Self::AsWritten => false,
            }
    }
}

/// A stretch of the skeleton.
#[derive(Debug, PartialEq)]
pub enum Part {
    Written(Vec<u8>),
    /// Bytes of one of `Skeleton::files`.
    Kept(usize, Range<u64>),
}

impl Part {
    pub fn len(&self) -> u64 {
        match self {
            Self::Written(bytes) => bytes.len() as u64,
            Self::Kept(_, range) => range.end - range.start,
        }
    }
}

/// A file that holds tensors.
#[derive(Default)]
pub struct DataFile {
    /// As the model names it. Empty for the model itself.
    pub location: Vec<u8>,
    /// The offset that the skeleton gives each tensor, and its real range.
    pub aliases: Vec<(u64, Range<u64>)>,
    /// How long it must at least be.
    pub needs: u64,
    /// The bytes of the tensors that the skeleton refers to here.
    pub referred: u64,
}

#[derive(Default)]
pub struct Skeleton {
    pub parts: Vec<Part>,
    /// The model itself, then its external data.
    pub files: Vec<DataFile>,
    pub opsets: Vec<(Vec<u8>, i64)>,
    /// Before IR version 4, the initializers: they have to be listed as inputs, and are not.
    pub false_inputs: BTreeSet<Vec<u8>>,
}

/// The name by which the skeleton refers to one of its `files`.
pub fn served_name(file: usize) -> String {
    format!("data-{file}")
}

/// The messages on the way to a tensor. The flag says whether the runtime takes external data there.
#[derive(Clone, Copy)]
enum Message {
    Model,
    Function,
    Graph(bool),
    Node(bool),
    /// Whether its own tensor may move, and whether those of its subgraphs may.
    Attribute(bool, bool),
    Sparse,
    Tensor(bool),
}

fn push(parts: &mut Vec<Part>, part: Part) {
    match (parts.last_mut(), part) {
        (Some(Part::Written(last)), Part::Written(bytes)) => last.extend(bytes),
        (Some(Part::Kept(a, last)), Part::Kept(b, range)) if *a == b && last.end == range.start => {
            last.end = range.end
        }
        (_, part) if part.len() == 0 => {}
        (_, part) => parts.push(part),
    }
}

struct Walker<'a> {
    reader: Reader<'a>,
    policy: Policy,
    skeleton: Skeleton,
    file_numbers: BTreeMap<Vec<u8>, usize>,
    has_graph: bool,
    is_before_ir_4: bool,
}

impl Skeleton {
    pub fn of(read_at: wire::ReadAt<'_>, len: u64, policy: Policy) -> Result<Self> {
        let skeleton = Self { files: vec![DataFile::default()], ..Self::default() };
        let reader = Reader::new(read_at, len);
        let mut walker = Walker {
            reader,
            policy,
            skeleton,
            file_numbers: BTreeMap::new(),
            has_graph: false,
            is_before_ir_4: false,
        };
        let parts = walker.rewrite(Message::Model, 0..len, 0)?.unwrap_or_else(|| vec![Part::Kept(0, 0..len)]);
        if !walker.has_graph {
            return corrupt("it is not an ONNX model: it has no graph".into());
        }
        let skeleton = Self { parts, ..walker.skeleton };
        if skeleton.len() > i32::MAX as u64 {
            return corrupt(
                "its graph, without the weights, is larger than protobuf's limit of 2 GiB".into(),
            );
        }
        Ok(skeleton)
    }

    pub fn len(&self) -> u64 {
        total(&self.parts)
    }
}

fn total(parts: &[Part]) -> u64 {
    parts.iter().map(Part::len).fold(0, u64::saturating_add)
}

/// What a `TensorProto` says of its data.
#[derive(Default)]
struct Data {
    data_type: u64,
    /// Each field that holds elements, and its content if that is one run of bytes.
    stored: Vec<(u64, Option<Range<u64>>)>,
    external: bool,
    entries: Vec<(Vec<u8>, Vec<u8>)>,
    /// The other fields.
    rest: Vec<Part>,
}

impl Walker<'_> {
    /// The new content of a message, or `None` if it stays as it is.
    fn rewrite(&mut self, message: Message, range: Range<u64>, depth: usize) -> Result<Option<Vec<Part>>> {
        if depth > DEEPEST {
            return corrupt(format!("its messages are nested deeper than the limit of {DEEPEST}"));
        }
        if let Message::Tensor(movable) = message {
            return self.tensor(range, movable);
        }
        let is_constant =
            matches!(message, Message::Node(true)) && self.text_field(range.clone(), 4)? == b"Constant";
        let (mut parts, mut rest, mut kept_from) = (Vec::new(), range.clone(), range.start);
        while let Some(Field { number, content, span }) = self.reader.field(&mut rest)? {
            if let (Message::Model, 1, Content::Number(version)) = (message, number, &content) {
                self.is_before_ir_4 = *version < 4;
            }
            let Content::Bytes(inner) = content else { continue };
            if self.is_before_ir_4 && matches!((message, depth, number), (Message::Graph(_), 1, 5)) {
                let name = self.text_field(inner.clone(), 8)?.into();
                self.skeleton.false_inputs.insert(name);
            }
            let child = match (message, number) {
                (Message::Model, 7) => {
                    self.has_graph = true;
                    Message::Graph(true)
                }
                (Message::Model, 8) => {
                    self.opset(inner)?;
                    continue;
                }
                (Message::Model, 25) => Message::Function,
                (Message::Function, 7) => Message::Node(false),
                (Message::Function, 11) => Message::Attribute(false, false),
                (Message::Graph(movable), 1) => Message::Node(movable),
                (Message::Graph(movable), 5) | (Message::Attribute(movable, _), 5) => {
                    Message::Tensor(movable)
                }
                (Message::Node(movable), 5) => Message::Attribute(is_constant, movable),
                (Message::Attribute(_, movable), 6 | 11) => Message::Graph(movable),
                (Message::Graph(_), 15) | (Message::Attribute(..), 22 | 23) => Message::Sparse,
                (Message::Attribute(..), 10) | (Message::Sparse, 1 | 2) => Message::Tensor(false),
                _ => continue,
            };
            if let Some(content) = self.rewrite(child, inner, depth + 1)? {
                push(&mut parts, Part::Kept(0, kept_from..span.start));
                push(&mut parts, Part::Written(wire::header(number, total(&content))));
                content.into_iter().for_each(|part| push(&mut parts, part));
                kept_from = span.end;
            }
        }
        if parts.is_empty() {
            return Ok(None);
        }
        push(&mut parts, Part::Kept(0, kept_from..range.end));
        Ok(Some(parts))
    }

    /// Empty if the message does not have it.
    fn text_field(&mut self, mut message: Range<u64>, number: u64) -> Result<&[u8]> {
        while let Some(field) = self.reader.field(&mut message)? {
            if let (true, Content::Bytes(text)) = (field.number == number, field.content) {
                return self.reader.text(text);
            }
        }
        Ok(&[])
    }

    /// Fields 1 and 2 of a small message, as text and as text or a number.
    fn pair(&mut self, mut message: Range<u64>) -> Result<(Vec<u8>, Vec<u8>, u64)> {
        let mut pair = (Vec::new(), Vec::new(), 0);
        while let Some(field) = self.reader.field(&mut message)? {
            match (field.number, field.content) {
                (1, Content::Bytes(text)) => pair.0 = self.reader.text(text)?.into(),
                (2, Content::Bytes(text)) => pair.1 = self.reader.text(text)?.into(),
                (2, Content::Number(number)) => pair.2 = number,
                _ => {}
            }
        }
        Ok(pair)
    }

    fn opset(&mut self, message: Range<u64>) -> Result<()> {
        let (domain, _, version) = self.pair(message)?;
        self.skeleton.opsets.push((domain, version as i64));
        Ok(())
    }

    fn data(&mut self, mut tensor: Range<u64>) -> Result<Data> {
        let mut data = Data::default();
        while let Some(Field { number, content, span }) = self.reader.field(&mut tensor)? {
            match (number, content) {
                // Two are enough to tell that the elements are not in one run.
                (4..=7 | 9..=11, _) if data.stored.len() > 1 => {}
                (4..=7 | 9..=11, Content::Bytes(range)) if range.is_empty() => {}
                (4..=7 | 9..=11, Content::Bytes(range)) => data.stored.push((number, Some(range))),
                (4..=7 | 9..=11, _) => data.stored.push((number, None)),
                (13, Content::Bytes(entry)) => {
                    data.entries.push(self.pair(entry).map(|(key, value, _)| (key, value))?)
                }
                (14, Content::Number(location)) => data.external = location == 1,
                (number, content) => {
                    if let (2, Content::Number(data_type)) = (number, content) {
                        data.data_type = data_type;
                    }
                    push(&mut data.rest, Part::Kept(0, span));
                }
            }
        }
        Ok(data)
    }

    fn tensor(&mut self, range: Range<u64>, movable: bool) -> Result<Option<Vec<Part>>> {
        let data = self.data(range)?;
        if data.external {
            return self.external(data, movable).map(Some);
        }
        // Packed floats and doubles have the same bytes as raw data. Strings have no raw form.
        let bytes = match (&data.stored[..], data.data_type) {
            ([(9, Some(bytes))], ..=7 | 9..)
            | ([(4, Some(bytes))], 1 | 14)
            | ([(10, Some(bytes))], 11 | 15) => bytes,
            _ => return Ok(None),
        };
        let moves = movable && self.policy.moves(data.data_type, bytes.end - bytes.start);
        Ok(moves.then(|| self.refer(data.rest, 0, bytes.clone())))
    }

    fn external(&mut self, mut data: Data, movable: bool) -> Result<Vec<Part>> {
        let entry = |key: &[u8]| data.entries.iter().rfind(|(name, _)| name == key).map(|(_, value)| value);
        let number =
            |key: &str| match entry(key.as_bytes()).map(|text| str::from_utf8(text).ok()?.parse().ok()) {
                None => Ok(None),
                Some(Some(number @ ..FIRST_ALIAS)) => Ok(Some(number)),
                Some(_) => corrupt(format!("a tensor's external data has a bad {key}")),
            };
        let Some(location) = entry(b"location").filter(|location| !location.is_empty()) else {
            return corrupt("a tensor has external data but no location".into());
        };
        let (offset, len) = (number("offset")?.unwrap_or(0), number("length")?.unwrap_or(0));
        let files = &mut self.skeleton.files;
        let file = *self.file_numbers.entry(location.clone()).or_insert_with(|| {
            files.push(DataFile { location: location.clone(), ..DataFile::default() });
            files.len() - 1
        });
        files[file].needs = files[file].needs.max(offset + len);

        // With no length, the runtime works it out; and a prepacked form has offsets of its own in the file.
        if len == 0 || data.entries.iter().any(|(key, _)| key.starts_with(b"prepacked")) {
            files[file].referred = files[file].referred.saturating_add(len);
            data.entries.retain(|(key, _)| key != b"location");
            return Ok(with_entries(data.rest, file, &data.entries));
        }
        if movable && (self.policy == Policy::AsWritten || self.policy.moves(data.data_type, len)) {
            return Ok(self.refer(data.rest, file, offset..offset + len));
        }
        push(&mut data.rest, Part::Written(wire::header(9, len)));
        push(&mut data.rest, Part::Kept(file, offset..offset + len));
        Ok(data.rest)
    }

    /// Completes a tensor with a reference to `bytes` of `file`.
    fn refer(&mut self, rest: Vec<Part>, file: usize, bytes: Range<u64>) -> Vec<Part> {
        let DataFile { aliases, referred, .. } = &mut self.skeleton.files[file];
        let after = |(alias, last): &(u64, Range<u64>)| (alias + (last.end - last.start)).min(1 << 62);
        let alias = aliases.last().map_or(FIRST_ALIAS, after).next_multiple_of(ALIAS_ALIGN);
        let len = bytes.end - bytes.start;
        aliases.push((alias, bytes));
        *referred = referred.saturating_add(len);
        let entries =
            [("offset", alias), ("length", len)].map(|(key, value)| (key.into(), value.to_string().into()));
        with_entries(rest, file, &entries)
    }
}

fn with_entries(mut tensor: Vec<Part>, file: usize, entries: &[(Vec<u8>, Vec<u8>)]) -> Vec<Part> {
    for (key, value) in [(b"location".into(), served_name(file).into())].iter().chain(entries) {
        push(
            &mut tensor,
            Part::Written(wire::bytes(13, &[wire::bytes(1, key), wire::bytes(2, value)].concat())),
        );
    }
    push(&mut tensor, Part::Written(wire::number(14, 1)));
    tensor
}
