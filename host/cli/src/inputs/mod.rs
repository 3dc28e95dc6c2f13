//! Finds a value for each of a model's inputs: from the files that the user names, or made up.

mod feed;
mod file;
mod given;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ebb_cli::data::{Sizes, make_up, named_sizes};
use ebb_cli::error::{Cause, Failure, Result, refuse};
use ebb_cli::formats::Names;
use ebb_cli::formats::csv::{self, Part};
use ebb_host::{ModelInfo, Port, ValueType};

use crate::console::note;
use crate::pairs::named;
pub use feed::Feed;
use file::{InputFile, Target};
pub use given::{Given, to_json, to_text};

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
    /// The size of a named dimension in made-up inputs [default: as in the given inputs, or 1]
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

impl InputArgs {
    /// Reads or makes up the inputs of the model that `info` describes. They do not depend on an engine.
    pub fn gather(&self, info: &ModelInfo, missing: Missing) -> Result<Vec<Given>> {
        self.check_sizes(info)?;
        let mut given = Vec::new();
        let mut unused = String::new();
        for argument in &self.input {
            unused += &self.read_file(argument, info, &mut given)?;
        }
        self.add_missing(&mut given, info, missing, &unused)?;
        Ok(given)
    }

    /// Adds the values of one `--input` to `given`. Returns a sentence on the names that no input took.
    fn read_file(&self, argument: &OsStr, info: &ModelInfo, given: &mut Vec<Given>) -> Result<String> {
        let (name, path) = split_argument(argument, info);
        let mut file = InputFile::open(path)?;
        let label = file.label.clone();
        let inputs: Vec<&str> = info.inputs.iter().map(|port| port.name.as_str()).collect();
        let only = name.or(inputs.first().copied().filter(|_| inputs.len() == 1));
        let names = match only {
            Some(_) => Names::default(),
            None => file.names(&inputs, &self.csv).map_err(|failure| failure.within(&label))?,
        };
        let unused = match &names.unused[..] {
            [] => String::new(),
            unused => {
                format!("No input has the names {unused:?} from {label}; rename any that is meant for one. ")
            }
        };
        let whole = only.map(|name| (name, Part::Whole));
        let by_name = names.taken.iter().map(|(name, own)| (name.as_str(), Part::Column(own)));
        let mut values = Vec::new();
        for (name, part) in whole.into_iter().chain(by_name) {
            if given.iter().any(|earlier| earlier.name == name) {
                return Err(Failure::new(Cause::Usage, format!("the input {name:?} is given twice")));
            }
            let declared = info.input(name).map(|port| &port.value_type);
            let target = Target { name, declared, shape: self.shape_of(name), part };
            let data =
                file.read(&target, &self.csv).map_err(|failure| blame(failure, &target, &label, info))?;
            values.push((target, data));
        }
        if values.is_empty() {
            refuse!("{label}: it names no input, so write --input NAME=FILE. {unused}{}", signature(info));
        }
        // Values may grow as they get the model's type, so the file makes room first.
        drop(file);
        for (target, data) in values {
            let data = target.conform(data).map_err(|failure| blame(failure, &target, &label, info))?;
            given.push(Given { name: target.name.into(), data, made_up: false });
        }
        Ok(unused)
    }

    /// `unused` is what to say of the files' names that no input took.
    fn add_missing(
        &self,
        given: &mut Vec<Given>,
        info: &ModelInfo,
        missing: Missing,
        unused: &str,
    ) -> Result<()> {
        let has_unknown_name = given.iter().any(|given| info.input(&given.name).is_none());
        let dimensions = self.dimensions(given, info);
        for Port { name, value_type, .. } in &info.inputs {
            let is_asked_for = self.shape_of(name).is_some() || !matches!(value_type, ValueType::Optional(_));
            if !is_asked_for || given.iter().any(|given| given.name == *name) {
                continue;
            } else if missing == Missing::Refuse {
                // A misspelt name is the likelier fault, and the run's own message gives it.
                if has_unknown_name {
                    continue;
                }
                refuse!(
                    "no value for the input {name:?}. {unused}Pass --input {name}=FILE, or --make-up. {}",
                    signature(info)
                );
            }
            let data = make_up(value_type, Sizes { dimensions: &dimensions, shape: self.shape_of(name) });
            let data = data.map_err(|failure| failure.within(format_args!("input {name:?}")))?;
            given.push(Given { name: name.clone(), data, made_up: true });
        }
        if !unused.is_empty()
            && let Some(Given { name, .. }) = given.iter().find(|given| given.made_up)
        {
            note(format_args!("ebb: note: the input {name:?} is made up. {}", unused.trim_end()));
        }
        Ok(())
    }

    /// The sizes of named dimensions: those on which the given inputs and `--shape` agree, and then `--dim`'s.
    fn dimensions(&self, given: &[Given], info: &ModelInfo) -> Vec<(String, usize)> {
        let of_values =
            given.iter().flat_map(|given| given.data.shapes().into_iter().map(|shape| (&given.name, shape)));
        let of_options = self.shape.iter().filter_map(|(name, _)| Some((name, self.shape_of(name)?)));
        let mut agreed = BTreeMap::new();
        for (input, shape) in of_values.chain(of_options) {
            let Some(port) = info.input(input) else { continue };
            for (dimension, size) in named_sizes(&port.value_type, shape) {
                let known = agreed.entry(dimension).or_insert(Some(size));
                *known = known.filter(|&known| known == size);
            }
        }
        let agreed = agreed.into_iter().filter_map(|(dimension, size)| Some((dimension, size?)));
        agreed.chain(self.dim.iter().cloned()).collect()
    }

    fn shape_of(&self, input: &str) -> Option<&[usize]> {
        self.shape.iter().rfind(|(name, _)| name == input).map(|(_, shape)| &shape[..])
    }

    /// Refuses a `--shape` or `--dim` that names nothing, which would otherwise measure the wrong size
    /// without a word.
    fn check_sizes(&self, info: &ModelInfo) -> Result<()> {
        let has_dimension =
            |name: &str| info.inputs.iter().any(|port| names_dimension(&port.value_type, name));
        let unknown = |what: &str, name: &str| {
            Failure::new(Cause::Usage, format!("there is no {what} named {name:?}. {}", signature(info)))
        };
        if let Some((name, _)) = self.shape.iter().find(|(name, _)| info.input(name).is_none()) {
            return Err(unknown("input", name));
        }
        if let Some((name, _)) = self.dim.iter().find(|(name, _)| !has_dimension(name)) {
            return Err(unknown("free dimension", name));
        }
        Ok(())
    }
}

/// Says which input and which file a failure is about.
fn blame(failure: Failure, target: &Target<'_>, label: &str, info: &ModelInfo) -> Failure {
    let hint = if target.declared.is_none() { format!(". {}", signature(info)) } else { String::new() };
    Failure::input(format!("input {:?} from {label}: {failure}{hint}", target.name))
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
    let bytes = argument.as_bytes();
    let whole = Path::new(argument);
    let mut splits = (0..bytes.len()).filter(|&at| bytes[at] == b'=').filter_map(|at| {
        Some((str::from_utf8(&bytes[..at]).ok()?, Path::new(OsStr::from_bytes(&bytes[at + 1..]))))
    });
    let listed = splits.clone().find(|(name, _)| info.input(name).is_some());
    let is_whole = whole.exists() || matches!(bytes, [b'[' | b'{' | b'"', ..]);
    let split = match listed {
        None if !is_whole => splits.next(),
        listed => listed,
    };
    match split {
        Some((name, path)) => (Some(name), path),
        None => (None, whole),
    }
}

fn signature(info: &ModelInfo) -> String {
    let ports: Vec<String> =
        info.inputs.iter().map(|port| format!("{} {}", port.name, port.value_type)).collect();
    format!("The model takes {}", if ports.is_empty() { "no input".into() } else { ports.join(", ") })
}
