//! Finds a value for each of a model's inputs: from the files that the user names, or made up.

mod file;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ebb_host::{DynTensor, Engine, Input, ModelInfo, Port, Value, ValueType};

use crate::data::{Data, Sizes, make_up};
use crate::error::{Cause, Failure, Result, refuse};
use crate::formats::csv::{self, Part};
use crate::options::named;
use file::{InputFile, Target};

/// Where a model's inputs come from.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Inputs")]
pub struct InputArgs {
    /// An input: .npy, .npz, .pb, JSON or CSV, "-" for standard input, or JSON in place of FILE.
    /// NAME= may be left out if the model has one input, or if the file names its values
    #[arg(short, long, value_name = "[NAME=]FILE", value_hint = clap::ValueHint::FilePath)]
    pub input: Vec<OsString>,
    /// The shape of an input, such as input_ids=8x128: for a made-up one, or for a file's values
    #[arg(long, value_name = "NAME=AxB", value_parser = named(parse_shape))]
    pub shape: Vec<(String, Vec<usize>)>,
    /// The size of a named dimension in made-up inputs [default: 1]
    #[arg(long, value_name = "NAME=N", value_parser = named(str::parse::<usize>))]
    pub dim: Vec<(String, usize)>,
    #[command(flatten)]
    pub csv: csv::Options,
}

fn parse_shape(text: &str) -> std::result::Result<Vec<usize>, &'static str> {
    let sizes = text.trim_matches(['[', ']', '(', ')']).split_terminator(['x', ',']);
    sizes.map(|size| size.trim().parse().map_err(|_| "expected sizes such as 1x3x224x224")).collect()
}

/// What to do about an input that no file gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Missing {
    Refuse,
    MakeUp,
}

/// The value of one input.
#[derive(Clone, Debug)]
pub struct Given {
    pub name: String,
    pub data: Data,
    pub made_up: bool,
}

impl InputArgs {
    /// Reads or makes up the inputs of the model that `info` describes. They do not depend on an engine.
    pub fn gather(&self, info: &ModelInfo, missing: Missing) -> Result<Vec<Given>> {
        self.check_sizes(info)?;
        let mut given: Vec<Given> = Vec::new();
        for argument in &self.input {
            let (name, path) = split_argument(argument, info);
            let file = InputFile::open(path)?;
            let (names, part) = match (name, &info.inputs[..]) {
                (Some(name), _) => (vec![name], Part::Whole),
                (None, [only]) => (vec![only.name.as_str()], Part::Whole),
                (None, ports) => {
                    let ports = file.named_inputs(ports).map_err(|failure| failure.within(&file.label))?;
                    (ports.iter().map(|port| port.name.as_str()).collect(), Part::OwnColumn)
                }
            };
            if names.is_empty() {
                refuse!("{}: it names no input, so write --input NAME=FILE. {}", file.label, signature(info));
            }
            for name in names {
                if given.iter().any(|earlier| earlier.name == name) {
                    return Err(Failure::new(Cause::Usage, format!("the input {name:?} is given twice")));
                }
                let declared = info.input(name).map(|port| &port.value_type);
                let data = file.read(&Target { name, declared, shape: self.shape_of(name) }, part, &self.csv);
                let hint = if declared.is_none() { format!(". {}", signature(info)) } else { String::new() };
                let data = data.map_err(|failure| {
                    Failure::input(format!("input {name:?} from {}: {failure}{hint}", file.label))
                })?;
                given.push(Given { name: name.into(), data, made_up: false });
            }
        }
        let has_stranger = given.iter().any(|given| info.input(&given.name).is_none());
        for Port { name, value_type, .. } in &info.inputs {
            let is_asked_for = self.shape_of(name).is_some() || !matches!(value_type, ValueType::Optional(_));
            if !is_asked_for || given.iter().any(|given| given.name == *name) {
                continue;
            } else if missing == Missing::Refuse {
                // A misspelt name is the likelier fault, and the run's own message gives it.
                if has_stranger {
                    continue;
                }
                refuse!(
                    "no value for the input {name:?}; pass --input {name}=FILE, or --make-up. {}",
                    signature(info)
                );
            }
            let data = make_up(value_type, Sizes { dimensions: &self.dim, shape: self.shape_of(name) });
            let data = data.map_err(|failure| failure.within(format_args!("input {name:?}")))?;
            given.push(Given { name: name.clone(), data, made_up: true });
        }
        Ok(given)
    }

    fn shape_of(&self, input: &str) -> Option<&[usize]> {
        self.shape.iter().rfind(|(name, _)| name == input).map(|(_, shape)| &shape[..])
    }

    /// A misspelt name would otherwise measure the wrong size without a word.
    fn check_sizes(&self, info: &ModelInfo) -> Result<()> {
        let has_dimension =
            |name: &str| info.inputs.iter().any(|port| names_dimension(&port.value_type, name));
        let input =
            self.shape.iter().find(|(name, _)| info.input(name).is_none()).map(|pair| ("input", &pair.0));
        let dimension =
            self.dim.iter().find(|(name, _)| !has_dimension(name)).map(|pair| ("free dimension", &pair.0));
        input.or(dimension).map_or(Ok(()), |(what, name)| {
            Err(Failure::new(Cause::Usage, format!("there is no {what} named {name:?}. {}", signature(info))))
        })
    }
}

fn names_dimension(declared: &ValueType, name: &str) -> bool {
    match declared {
        ValueType::Tensor { shape, .. } => shape
            .iter()
            .flatten()
            .any(|dimension| matches!(dimension, ebb_host::Dimension::Named(own) if own == name)),
        ValueType::Sequence(inner) | ValueType::Optional(inner) => names_dimension(inner, name),
        _ => false,
    }
}

/// Both names and paths may contain `=`, so a listed name wins, and then a file that exists.
fn split_argument<'a>(argument: &'a OsStr, info: &ModelInfo) -> (Option<&'a str>, &'a Path) {
    let (bytes, whole) = (argument.as_bytes(), Path::new(argument));
    let mut splits = (0..bytes.len()).filter(|&at| bytes[at] == b'=').filter_map(|at| {
        Some((str::from_utf8(&bytes[..at]).ok()?, Path::new(OsStr::from_bytes(&bytes[at + 1..]))))
    });
    let listed = splits.clone().find(|(name, _)| info.input(name).is_some());
    let is_whole = whole.exists() || matches!(bytes, [b'[' | b'{' | b'"', ..]);
    listed
        .or_else(|| splits.next().filter(|_| !is_whole))
        .map_or((None, whole), |(name, path)| (Some(name), path))
}

fn signature(info: &ModelInfo) -> String {
    let ports: Vec<String> =
        info.inputs.iter().map(|port| format!("{} {}", port.name, port.value_type)).collect();
    format!("The model takes {}", if ports.is_empty() { "no input".into() } else { ports.join(", ") })
}

/// Inputs in the form that runs borrow.
pub struct Feed(Vec<(String, Held)>);

enum Held {
    Tensor(DynTensor),
    Value(Value),
}

impl Feed {
    /// Tensors stay in the host's memory. Sequences and maps are copied into `engine`.
    pub fn new(given: &[Given], engine: &Engine, info: &ModelInfo) -> Result<Self> {
        let mut feed = Vec::new();
        for Given { name, data, .. } in given {
            let held = match (data, info.input(name)) {
                (Data::Tensor(array), _) => Held::Tensor(array.to_tensor()?),
                (Data::None, _) | (_, None) => continue,
                (data, Some(port)) => Held::Value(data.to_value(engine, &port.value_type)?),
            };
            feed.push((name.clone(), held));
        }
        Ok(Self(feed))
    }

    /// What `Model::run` and `Request::inputs` take.
    pub fn inputs(&self) -> impl Iterator<Item = (&str, Input<'_>)> {
        self.0.iter().map(|(name, held)| match held {
            Held::Tensor(tensor) => (name.as_str(), tensor.into()),
            Held::Value(value) => (name.as_str(), value.into()),
        })
    }
}

/// Each input's name and type, for a report.
pub fn to_json(given: &[Given]) -> serde_json::Value {
    let object = |Given { name, data, made_up }: &Given| serde_json::json!({ "name": name, "type": data.describe(), "made_up": made_up });
    given.iter().map(object).collect()
}

/// Each input's name and type on one line, for a report.
pub fn to_text(given: &[Given]) -> String {
    let describe = |given: &Given| {
        format!("{} {}{}", given.name, given.data.describe(), if given.made_up { " (made up)" } else { "" })
    };
    given.iter().map(describe).collect::<Vec<_>>().join(", ")
}
