//! One `--input` file, of any format, and the values that it has for a model's inputs.

use std::fs::File;
use std::io;
use std::path::Path;

use ebb_cli::data::{Data, Expected};
use ebb_cli::error::{Failure, Result, refuse};
use ebb_cli::formats::{self, Format, Text, csv, json, npy, npz, proto};
use ebb_host::{Port, ValueType};

use crate::console::note;

/// How many notes on one CSV file are printed.
const MAX_NOTES: usize = 10;

/// An input to read.
pub struct Target<'a> {
    pub name: &'a str,
    /// `None` for a name that the model does not list, which may still be an initializer.
    pub declared: Option<&'a ValueType>,
    /// The shape that the user gave the values.
    pub shape: Option<&'a [usize]>,
}

/// A file's content, with the name that messages give it.
pub struct InputFile {
    pub label: String,
    format: Format,
    bytes: Vec<u8>,
}

impl InputFile {
    /// Reads a path, `-` for standard input, or JSON that stands in place of a path.
    pub fn open(path: &Path) -> Result<Self> {
        let is_json = |text: &&str| {
            text.starts_with(['[', '{', '"']) || serde_json::from_str::<serde_json::Value>(text).is_ok()
        };
        if let Some(text) = path.to_str().filter(is_json).filter(|_| !path.exists()) {
            return Ok(Self { label: "--input".into(), format: Format::Json, bytes: text.into() });
        }
        let claimed = Format::of_name(path);
        let is_text = matches!(claimed, Some(Format::Json | Format::Csv));
        let limit = if is_text { formats::MAX_TEXT_BYTES } else { formats::MAX_BINARY_BYTES };
        let (label, bytes) = if path == "-" {
            ("standard input".into(), formats::read_limited(io::stdin(), 0, limit))
        } else {
            let read = |file: File| formats::read_limited(&file, file.metadata()?.len(), limit);
            (path.display().to_string(), File::open(path).and_then(read))
        };
        let bytes = bytes.map_err(|error| match error.kind() {
            io::ErrorKind::FileTooLarge => Failure::input(error).within(&label),
            _ => Failure::file("read", path)(error),
        })?;
        if bytes.is_empty() {
            refuse!("{label}: it is empty");
        }
        Ok(Self { label, format: Format::detect(claimed, &bytes), bytes })
    }

    /// The inputs for which the file has a value by name: as an array, a key, a tensor or a column.
    pub fn named_inputs<'a>(&self, ports: &'a [Port]) -> Result<Vec<&'a Port>> {
        let having = |has: &dyn Fn(&str) -> bool| ports.iter().filter(|port| has(&port.name)).collect();
        let names = match self.format {
            Format::Npy => Vec::new(),
            Format::Npz => npz::Archive::open(&self.bytes)?.names(),
            Format::Proto => vec![proto::name(&self.bytes)],
            Format::Csv => csv::header_candidates(&Text::decode(&self.bytes)?),
            Format::Json => {
                let node = json::parse(&Text::decode(&self.bytes)?)?;
                return Ok(having(&|name| node.get(name).is_some()));
            }
        };
        Ok(having(&|name| names.iter().any(|own| own == name)))
    }

    /// Reads the value for one input, in the type that the model declares.
    pub fn read(&self, target: &Target<'_>, part: csv::Part, options: &csv::Options) -> Result<Data> {
        let data = match (self.format, target.declared) {
            (Format::Npy, _) => Data::Tensor(npy::read(self.bytes.clone())?),
            (Format::Npz, _) => {
                let mut archive = npz::Archive::open(&self.bytes)?;
                Data::Tensor(match &archive.names()[..] {
                    [only] => archive.read(only)?,
                    names if names.iter().any(|name| name == target.name) => archive.read(target.name)?,
                    names => refuse!("none of its arrays {names:?} has the input's name"),
                })
            }
            (Format::Proto, None) => Data::Tensor(proto::read_tensor(&self.bytes)?),
            (Format::Proto, Some(declared)) => proto::read(&self.bytes, declared)?,
            (Format::Json, Some(declared)) => {
                let node = json::parse(&Text::decode(&self.bytes)?)?;
                // A map may well have a key that is also the input's name.
                let is_whole = matches!(declared, ValueType::Map { .. })
                    && matches!(node.get(target.name), Some(json::Node::Leaf(_)));
                let is_shaped = target.name == "data" && node.get("shape").is_some();
                node.get(target.name)
                    .filter(|_| !is_whole && !is_shaped)
                    .unwrap_or(&node)
                    .to_data(declared)?
            }
            (Format::Csv, Some(declared)) => {
                let mut expected = Expected::tensor(declared)?;
                expected.shape = expected.shape.filter(|_| target.shape.is_none());
                let csv::Reading { array, notes } =
                    csv::read(&Text::decode(&self.bytes)?, target.name, part, &expected, options)?;
                for text in notes.iter().take(MAX_NOTES) {
                    note(format_args!("ebb: note: {}: {text}", self.label));
                }
                Data::Tensor(array)
            }
            (Format::Json | Format::Csv, None) => refuse!("the model has no input of that name"),
        };
        let data = match (data, target.shape) {
            (Data::Tensor(array), Some(shape)) => Data::Tensor(array.reshape(shape.into())?),
            (data, _) => data,
        };
        match target.declared {
            Some(declared) => data.conform(declared),
            None => Ok(data),
        }
    }
}
