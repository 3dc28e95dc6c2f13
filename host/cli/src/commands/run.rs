//! `ebb run`: loads the plugin, runs a model once, unloads, and shows the outputs and what that left.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use ebb_cli::data::{Array, Data, Element, Scalar};
use ebb_cli::error::{Failure, Result};
use ebb_cli::formats::npy;
use ebb_host::measure::Figures;
use ebb_host::{Plugin, Port};
use serde::Serialize;
use serde_json::{Value, json};

use crate::console::{Console, note, printable};
use crate::inputs::{self, Feed, InputArgs, Missing};
use crate::opening::{Opening, SnapshotArgs};
use crate::options::{EngineArgs, ModelArgs, RunArgs};
use crate::report::{ProcessMemory, engine_json, figures};
use crate::table::{row, table};

/// What the built-in model classifies when no input is given: sepal and petal sizes in centimetres.
const FLOWERS: &str = "[[6.1, 2.8, 4.7, 1.2], [5.7, 3.8, 1.7, 0.3], [7.7, 2.6, 6.9, 2.3]]";
const SPECIES: [&str; 3] = ["setosa", "versicolor", "virginica"];
const SIZES_PER_FLOWER: usize = 4;
/// How many of its answers are also given in words.
const NAMED_FLOWERS: usize = 10;

const OWN_CODE: &str = "Resident memory includes this command's own code, which is paged in as it runs.";

const EXAMPLES: &str = "\
Examples:
  ebb run                                   classify three flowers with the built-in model
  ebb run model.onnx -i samples.csv
  ebb run model.onnx -i ids=ids.npy -i speed=1.2 --output-dir out
  ebb run app.zip --entry model.onnx -i inputs.npz --memory-limit 512MiB";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Write each numeric tensor to DIR/output_<index>.npy
    #[arg(short, long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Make up the inputs that are not given
    #[arg(long)]
    make_up: bool,
    /// Write ONNX Runtime's profile to a JSON file whose path starts with this
    #[arg(long, value_name = "PREFIX")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    snapshot: SnapshotArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

/// What is kept of a run once the plugin is gone. The text form is short, so the figures after unload are not
/// swollen by a copy of the outputs.
struct Outcome {
    text: String,
    json: Value,
    outputs: Vec<Entry>,
    loaded: Option<Figures>,
}

/// An output in the JSON report. Its data is written as it goes, since a tree of it would be many times larger.
#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    facts: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Data>,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    facts: Value,
    outputs: Vec<Entry>,
    memory: Option<Value>,
    unloaded: bool,
}

pub fn execute(mut args: Args, console: &Console) -> Result<()> {
    if args.model.model.is_none() && args.inputs.input.is_empty() && !args.make_up {
        args.inputs.input.push(FLOWERS.into());
    }
    if let Some(dir) = &args.output_dir {
        fs::create_dir_all(dir).map_err(Failure::file("create", dir))?;
    }
    let before = figures()?;
    let plugin = args.engine.plugin.load()?;
    let Outcome { text, json, outputs, loaded } = run(&args, &plugin, console)?;
    let unloaded = plugin.unload()?;
    let memory = ProcessMemory::new(before, loaded, figures()?);
    if !unloaded.is_gone() {
        note(format_args!("ebb: warning: {unloaded}"));
    }
    let report = Report {
        facts: json,
        outputs,
        memory: memory.as_ref().map(ProcessMemory::to_json),
        unloaded: unloaded.is_gone(),
    };
    console.report(&report, || match memory {
        Some(memory) => format!("{text}\n{}{OWN_CODE}", memory.to_text()),
        None => text,
    })
}

fn run(args: &Args, plugin: &Plugin, console: &Console) -> Result<Outcome> {
    let mut opening = Opening::new(&args.engine, &args.model, &args.snapshot)?;
    if let Some(prefix) = &args.profile {
        opening.options = opening.options.profile(prefix);
    }
    let (engine, model) = opening.load(opening.start(plugin)?)?;
    let info = model.info();
    let given = args.inputs.gather(info, if args.make_up { Missing::MakeUp } else { Missing::Refuse })?;
    let inputs = inputs::to_json(&given);
    let flowers = given.first().filter(|_| args.model.model.is_none()).map(|given| given.data.clone());
    let feed = Feed::new(given, &engine, info)?;
    let outputs = args.run.request(&model, &feed).run()?;
    let loaded = figures()?;
    // The inputs make room for the copies of the outputs.
    drop(feed);

    let mut text = String::new();
    let mut entries = Vec::new();
    let is_chosen =
        |(_, port): &(usize, &Port)| args.run.output.is_empty() || args.run.output.contains(&port.name);
    for (index, port) in info.outputs.iter().enumerate().filter(is_chosen) {
        let data = Data::of_value(&outputs.value(&port.name)?)?;
        let mut entry = json!({ "index": index, "name": port.name, "type": port.value_type.to_string() });
        let mut file = None;
        if let Data::Tensor(array) = &data {
            entry["dtype"] = array.element().to_string().into();
            entry["shape"] = array.shape().into();
            if let Some(dir) = args.output_dir.as_ref().filter(|_| array.element() != Element::STRING) {
                let path = dir.join(format!("output_{index}.npy"));
                save(array, &path).map_err(Failure::file("write", &path))?;
                file = Some(path.display().to_string());
            }
            if index == 0
                && let Some(Data::Tensor(flowers)) = &flowers
            {
                text += &name_flowers(flowers, array);
            }
        }
        let saved = file.as_ref().map_or(String::new(), |file| format!(" -> {file}"));
        text += &format!("{}: {}{saved}\n  {}\n", printable(&port.name), data.describe(), data.to_text(2));
        let data = (console.json && file.is_none()).then_some(data);
        if let Some(file) = file {
            entry["file"] = file.into();
        }
        entries.push(Entry { facts: entry, data });
    }
    let mut json = json!({
        "model": args.model.name(),
        "prepared": info.prepared,
        "snapshot": info.snapshot,
        "providers": info.providers,
        "engine": engine_json(engine.info()),
        "inputs": inputs,
    });
    if !args.model.provider.is_empty() {
        text += &format!("Providers: {}\n", printable(&info.providers.join(", ")));
    }
    if args.profile.is_some() {
        let path = model.end_profiling()?.display().to_string();
        text += &format!("Profile: {path}\n");
        json["profile"] = path.into();
    }
    Ok(Outcome { text, json, outputs: entries, loaded })
}

fn save(array: &Array, path: &Path) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    npy::write(array, &mut file)?;
    file.flush()
}

/// The built-in model's first answers in words.
fn name_flowers(flowers: &Array, labels: &Array) -> String {
    let rows = labels.values().enumerate().take(NAMED_FLOWERS).map(|(flower, label)| {
        let sizes =
            (0..SIZES_PER_FLOWER).map(|column| match flowers.get(flower * SIZES_PER_FLOWER + column) {
                Scalar::Float(size) => format!("{} cm", size as f32),
                other => other.to_string(),
            });
        let species = (0..).zip(SPECIES).find(|&(number, _)| label == Scalar::Int(number));
        sizes.chain([species.map_or("?", |(_, name)| name).into()]).collect()
    });
    table(
        [row!["sepal length", "sepal width", "petal length", "petal width", "iris"]].into_iter().chain(rows),
    ) + "\n"
}
