//! Rewrites one `TensorProto` for a skeleton, without reading its elements.

use crate::error::{Error, Result};
use crate::onnx::{data_type, entry, tensor};
use crate::skeleton::{DataFile, FIRST_ALIAS, MODEL_FILE, Parts, Threshold, served_name};
use crate::wire::{self, Content, Field, Reader};
use std::collections::BTreeMap;
use std::ops::Range;

/// The location of a weight that nothing uses. No such file is served.
const NOT_SERVED: &str = "unused-weight";

/// Where a tensor's elements are in its message.
#[derive(Default)]
enum Elements {
    #[default]
    Absent,
    OneRun {
        field: u64,
        bytes: Range<u64>,
    },
    /// In several fields, or one by one.
    Scattered,
}

/// One key of a tensor's external data.
struct Entry {
    key: Vec<u8>,
    value: Vec<u8>,
}

#[derive(Default)]
struct Tensor {
    data_type: u64,
    elements: Elements,
    /// Whether one of its dimensions is 0.
    is_empty: bool,
    is_external: bool,
    entries: Vec<Entry>,
    other_fields: Parts,
}

impl Tensor {
    fn read(reader: &mut Reader, mut message: Range<u64>) -> Result<Self> {
        use tensor::*;
        let mut read = Self::default();
        while let Some(Field { number, content, span }) = reader.field(&mut message)? {
            match (number, content) {
                (
                    FLOAT_DATA | INT32_DATA | STRING_DATA | INT64_DATA | RAW_DATA | DOUBLE_DATA | UINT64_DATA,
                    content,
                ) => {
                    read.add_elements(number, content);
                }
                (EXTERNAL_DATA, Content::Bytes(entry)) => read.entries.push(read_entry(reader, entry)?),
                (DATA_LOCATION, Content::Number(location)) => {
                    read.is_external = location == LOCATION_IS_EXTERNAL
                }
                (DATA_TYPE, Content::Number(data_type)) => {
                    read.data_type = data_type;
                    read.other_fields.keep(MODEL_FILE, span);
                }
                (DIMS, sizes) => {
                    reader.numbers(sizes, |size| read.is_empty |= size == 0)?;
                    read.other_fields.keep(MODEL_FILE, span);
                }
                _ => read.other_fields.keep(MODEL_FILE, span),
            }
        }
        Ok(read)
    }

    fn add_elements(&mut self, field: u64, content: Content) {
        self.elements = match (&self.elements, content) {
            (_, Content::Bytes(bytes)) if bytes.is_empty() => return,
            (Elements::Absent, Content::Bytes(bytes)) => Elements::OneRun { field, bytes },
            _ => Elements::Scattered,
        };
    }

    /// Its elements, if they are stored just as they would be in a file of external data.
    fn raw_bytes(&self) -> Option<Range<u64>> {
        let Elements::OneRun { field, bytes } = &self.elements else { return None };
        let is_raw = match *field {
            tensor::RAW_DATA => self.data_type != data_type::STRING,
            tensor::FLOAT_DATA => matches!(self.data_type, data_type::FLOAT | data_type::COMPLEX64),
            tensor::DOUBLE_DATA => matches!(self.data_type, data_type::DOUBLE | data_type::COMPLEX128),
            _ => false,
        };
        is_raw.then(|| bytes.clone())
    }

    /// As in the runtime, the last entry with a key counts.
    fn entry(&self, key: &str) -> Option<&[u8]> {
        self.entries.iter().rfind(|entry| entry.key == key.as_bytes()).map(|entry| &*entry.value)
    }

    /// 0 if there is no such entry.
    fn number_entry(&self, key: &str) -> Result<u64> {
        let Some(text) = self.entry(key) else { return Ok(0) };
        let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        number
            .filter(|&number| number < FIRST_ALIAS)
            .ok_or_else(|| Error::invalid_model(format!("a tensor's external data has a bad {key}")))
    }

    /// The tensor with external data in the served file called `file`, and with these further entries.
    fn into_external(self, file: &str, entries: impl IntoIterator<Item = Entry>) -> Parts {
        let mut parts = self.other_fields;
        let location = Entry { key: b"location".into(), value: file.into() };
        for Entry { key, value } in [location].into_iter().chain(entries) {
            let entry = [wire::bytes(entry::KEY, &key), wire::bytes(entry::VALUE, &value)].concat();
            parts.write(wire::bytes(tensor::EXTERNAL_DATA, &entry));
        }
        parts.write(wire::number(tensor::DATA_LOCATION, tensor::LOCATION_IS_EXTERNAL));
        parts
    }
}

/// Where a tensor's raw elements are.
pub struct Stored {
    /// The file of external data, as the model names it. `None` for the model itself.
    pub location: Option<Vec<u8>>,
    /// The place in that file.
    pub bytes: Range<u64>,
}

/// A tensor's element type, and its elements if they are one run of raw bytes of known length.
pub fn locate(reader: &mut Reader, message: Range<u64>) -> Result<(u64, Option<Stored>)> {
    let tensor = Tensor::read(reader, message)?;
    let stored = if tensor.is_external {
        let offset = tensor.number_entry("offset")?;
        let bytes = offset..offset + tensor.number_entry("length")?;
        Some(Stored { location: Some(tensor.entry("location").unwrap_or_default().into()), bytes })
    } else {
        tensor.raw_bytes().map(|bytes| Stored { location: None, bytes })
    };
    Ok((tensor.data_type, stored.filter(|stored| !stored.bytes.is_empty())))
}

fn read_entry(reader: &mut Reader, mut message: Range<u64>) -> Result<Entry> {
    let mut read = Entry { key: Vec::new(), value: Vec::new() };
    while let Some(field) = reader.field(&mut message)? {
        match (field.number, field.content) {
            (entry::KEY, Content::Bytes(text)) => read.key = reader.text(text)?.into(),
            (entry::VALUE, Content::Bytes(text)) => read.value = reader.text(text)?.into(),
            _ => {}
        }
    }
    Ok(read)
}

/// Decides where each tensor of a model goes, and keeps the list of the files that hold them.
pub struct Mover<'a> {
    threshold: Threshold,
    /// Where the weights are whose external data is not to be looked at, in rising order.
    unused: &'a [Range<u64>],
    files: Vec<DataFile>,
    file_by_location: BTreeMap<Vec<u8>, usize>,
}

impl<'a> Mover<'a> {
    pub fn new(threshold: Threshold, unused: &'a [Range<u64>]) -> Self {
        Self { threshold, unused, files: vec![DataFile::default()], file_by_location: BTreeMap::new() }
    }

    pub fn into_files(self) -> Vec<DataFile> {
        self.files
    }

    /// The new content of a tensor, or `None` if it stays as it is. `may_be_external` says whether the runtime
    /// takes external data where it stands.
    pub fn rewrite(
        &mut self,
        reader: &mut Reader,
        message: Range<u64>,
        may_be_external: bool,
    ) -> Result<Option<Parts>> {
        let tensor = Tensor::read(reader, message.clone())?;
        if tensor.is_external && self.is_unused(message.start) {
            return Ok(Some(tensor.into_external(NOT_SERVED, [])));
        }
        if tensor.is_external {
            return self.rewrite_external(tensor, may_be_external);
        }
        Ok(match tensor.raw_bytes() {
            Some(bytes)
                if may_be_external && self.threshold.moves(tensor.data_type, bytes.end - bytes.start) =>
            {
                Some(self.refer(tensor, MODEL_FILE, bytes))
            }
            _ => None,
        })
    }

    fn is_unused(&self, position: u64) -> bool {
        let index = self.unused.partition_point(|weight| weight.end <= position);
        self.unused.get(index).is_some_and(|weight| weight.contains(&position))
    }

    fn rewrite_external(&mut self, mut tensor: Tensor, may_be_external: bool) -> Result<Option<Parts>> {
        let Some(location) = tensor.entry("location").filter(|location| !location.is_empty()) else {
            return Err(Error::invalid_model("a tensor has external data but no location"));
        };
        let offset = tensor.number_entry("offset")?;
        let len = tensor.number_entry("length")?;
        let bytes = offset..offset + len;
        let file = self.file_at(location);
        self.files[file].least_size = self.files[file].least_size.max(bytes.end);

        if self.threshold == Threshold::Verbatim {
            self.files[file].add_referred_bytes(len);
            return Ok(None);
        }
        // For an empty tensor some runtimes read all of its file, which here would include the aliases.
        if len == 0 && tensor.is_empty {
            return Ok(Some(tensor.other_fields));
        }
        // With no length, the runtime works it out; and a prepacked form has offsets of its own in the file.
        // Either way the tensor must keep its real offsets.
        if len == 0 || tensor.entries.iter().any(|entry| entry.key.starts_with(b"prepacked")) {
            self.files[file].add_referred_bytes(len);
            let mut entries = std::mem::take(&mut tensor.entries);
            entries.retain(|entry| entry.key != b"location");
            return Ok(Some(tensor.into_external(&served_name(file), entries)));
        }
        let stays_outside =
            self.threshold == Threshold::AsWritten || self.threshold.moves(tensor.data_type, len);
        if may_be_external && stays_outside {
            return Ok(Some(self.refer(tensor, file, bytes)));
        }
        let mut inline = tensor.other_fields;
        inline.write(wire::header(tensor::RAW_DATA, len));
        inline.keep(file, bytes);
        Ok(Some(inline))
    }

    fn file_at(&mut self, location: &[u8]) -> usize {
        if let Some(&file) = self.file_by_location.get(location) {
            return file;
        }
        let file = self.files.len();
        self.files.push(DataFile { location: location.into(), ..DataFile::default() });
        self.file_by_location.insert(location.into(), file);
        file
    }

    /// The tensor with a reference to `bytes` of `file` in place of its elements.
    fn refer(&mut self, tensor: Tensor, file: usize, bytes: Range<u64>) -> Parts {
        let entry = |key: &str, value: u64| Entry { key: key.into(), value: value.to_string().into() };
        let len = bytes.end - bytes.start;
        let offset = self.files[file].add_alias(bytes);
        tensor.into_external(&served_name(file), [entry("offset", offset), entry("length", len)])
    }
}
