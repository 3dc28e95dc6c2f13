//! One `--input` file, of any format, and the values that it has for a model's inputs.

use std::fs::File;
use std::path::Path;
use std::{io, mem};

use ebb_cli::data::{Data, Expected};
use ebb_cli::error::{Failure, Result, refuse};
use ebb_cli::formats::{self, Format, Names, Text, csv, json, npy, npz, proto};
use ebb_host::ValueType;

use crate::console::{note, printable};

/// An input to read.
pub struct Target<'a> {
    pub name: &'a str,
    /// `None` for a name that the model does not list, which may still be an initializer.
    pub declared: Option<&'a ValueType>,
    /// The shape that the user gave the values.
    pub shape: Option<&'a [usize]>,
    /// What it takes of a table.
    pub part: csv::Part<'a>,
}

impl Target<'_> {
    /// Gives what a file held the shape that the user chose, and the type that the model declares.
    pub fn conform(&self, data: Data) -> Result<Data> {
        let data = match (data, self.shape) {
            (Data::Tensor(array), Some(shape)) => Data::Tensor(array.reshape(shape.into())?),
            (data, _) => data,
        };
        match self.declared {
            Some(declared) => data.conform(declared),
            None => Ok(data),
        }
    }
}

/// A file's content, with the name that messages give it.
pub struct InputFile {
    pub label: String,
    content: Content,
}

enum Content {
    Npy(Vec<u8>),
    Npz(Vec<u8>),
    Proto(Vec<u8>),
    Json(json::Document),
    Csv(csv::Sheet),
}

impl Content {
    fn new(format: Format, bytes: Vec<u8>) -> Result<Self> {
        Ok(match format {
            Format::Npy => Self::Npy(bytes),
            Format::Npz => Self::Npz(bytes),
            Format::Proto => Self::Proto(bytes),
            Format::Json => Self::Json(json::Document::parse(Text::decode(bytes)?)?),
            Format::Csv => Self::Csv(csv::Sheet::new(Text::decode(bytes)?)?),
        })
    }
}

impl InputFile {
    /// Reads a path, `-` for standard input, or JSON that stands in place of a path.
    pub fn open(path: &Path) -> Result<Self> {
        let is_json = |text: &&str| {
            text.starts_with(['[', '{', '"']) || serde_json::from_str::<serde_json::Value>(text).is_ok()
        };
        if let Some(text) = path.to_str().filter(is_json).filter(|_| !path.exists()) {
            return Self::new("--input".into(), Format::Json, text.into());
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
        Self::new(label, Format::detect(claimed, &bytes), bytes)
    }

    fn new(label: String, format: Format, bytes: Vec<u8>) -> Result<Self> {
        let content = Content::new(format, bytes).map_err(|failure| failure.within(&label))?;
        Ok(Self { label, content })
    }

    /// The inputs for which the file has a value by name: as an array, a key, a tensor or a column.
    pub fn names(&self, inputs: &[&str], options: &csv::Options) -> Result<Names> {
        let own = match &self.content {
            Content::Npy(_) => Vec::new(),
            Content::Npz(bytes) => npz::Archive::open(bytes)?.names(),
            Content::Proto(bytes) => vec![proto::name(bytes)],
            Content::Json(document) => document.root().members().map(|(key, _)| key).collect(),
            Content::Csv(sheet) => return sheet.names(inputs, options),
        };
        Ok(Names::exact(inputs, &own))
    }

    /// Reads the value for one input, which still has to be [conformed](Target::conform). A file of one value
    /// gives up its bytes for it.
    pub fn read(&mut self, target: &Target<'_>, options: &csv::Options) -> Result<Data> {
        Ok(match (&mut self.content, target.declared) {
            (Content::Npy(bytes), _) => Data::Tensor(npy::read(mem::take(bytes))?),
            (Content::Proto(bytes), declared) => proto::read(mem::take(bytes), declared)?,
            (Content::Npz(bytes), _) => {
                let mut archive = npz::Archive::open(bytes)?;
                Data::Tensor(match &archive.names()[..] {
                    [only] => archive.read(only)?,
                    names if names.iter().any(|name| name == target.name) => archive.read(target.name)?,
                    names => refuse!("none of its arrays {names:?} has the input's name"),
                })
            }
            (Content::Json(document), Some(declared)) => json::read(document, target.name, declared)?,
            (Content::Csv(sheet), Some(declared)) => {
                let mut expected = Expected::tensor(declared)?;
                expected.shape = expected.shape.filter(|_| target.shape.is_none());
                let csv::Reading { array, notes } =
                    sheet.read(target.name, target.part, &expected, options)?;
                for text in notes {
                    note(format_args!("ebb: note: {}: {}", self.label, printable(&text)));
                }
                Data::Tensor(array)
            }
            (Content::Json(_) | Content::Csv(_), None) => refuse!("the model has no input of that name"),
        })
    }
}
