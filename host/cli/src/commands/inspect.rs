//! `ebb inspect`: a model's signature and metadata and, on request, what it costs in memory.

use ebb_cli::error::Result;
use ebb_cli::units::format_size;
use ebb_host::measure::{Figures, Metric};
use ebb_host::{Dimension, Engine, Memory, Model, ModelInfo, Port, ValueType};
use serde_json::{Value, json};

use crate::console::{Console, printable};
use crate::inputs::{self, Feed, InputArgs, Missing};
use crate::options::{EngineArgs, ModelArgs, RunArgs};
use crate::report::{anonymous_growth, engine_json, figures, memory_json};
use crate::table::{row, table};

const EXAMPLES: &str = "\
Examples:
  ebb inspect model.onnx
  ebb inspect model.onnx --memory --dim batch_size=8 --dim sequence_length=128";

/// The options that only a run uses, and that therefore require `--memory`.
const RUN_OPTIONS: [&str; 4] = ["input", "shape", "dim", "output"];

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("model", |model| model.required(true)))]
#[command(group = clap::ArgGroup::new("for_memory").args(RUN_OPTIONS).multiple(true).requires("memory"))]
pub struct Args {
    /// Also run the model, and show what it costs to load, to hold and to run.
    /// Inputs that are not given are made up
    #[arg(long)]
    memory: bool,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    run: RunArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn execute(args: Args, console: &Console) -> Result<()> {
    let plugin = args.engine.plugin.load()?;
    let engine = args.engine.start(&plugin)?;
    let idle = Idle { engine: engine.memory()?, process: figures()?.filter(|_| !args.engine.isolate) };
    let model = args.model.load(&engine)?;
    let mut json = to_json(&args.model.name(), model.info());
    let mut text = to_text(&args.model.name(), model.info());
    json["engine"] = engine_json(engine.info());
    if args.memory {
        let cost = measure(&args, &engine, &model, &idle)?;
        json["memory"] = cost.json;
        text += &cost.text;
    }
    console.report(&json, || text)
}

/// The figures before the model is loaded.
struct Idle {
    engine: Memory,
    /// `None` if they cannot be had, or the model is in another process.
    process: Option<Figures>,
}

/// What the model costs, in both forms of the report.
struct Cost {
    json: Value,
    text: String,
}

fn measure(args: &Args, engine: &Engine, model: &Model, idle: &Idle) -> Result<Cost> {
    engine.trim()?;
    let loaded = model.memory()?;
    let anonymous = anonymous_growth(idle.process)?;
    let given = args.inputs.gather(model.info(), Missing::MakeUp)?;
    let inputs_json = inputs::to_json(&given);
    let inputs_text = inputs::to_text(&given);
    let feed = Feed::new(given, engine, model.info())?;
    let load_peak = engine.memory()?.peak_bytes;
    model.reset_peak()?;
    let outputs = args.run.request(model, &feed).run()?;
    let ran = model.memory()?;
    let run_peak = engine.memory()?.peak_bytes;
    drop(outputs);
    let run_bytes = ran.peak_bytes.saturating_sub(loaded.live_bytes);
    let total = run_peak.max(load_peak);
    let json = json!({
        "inputs": inputs_json,
        "engine_idle_bytes": idle.engine.live_bytes,
        "load_peak_bytes": loaded.peak_bytes,
        "hold_bytes": loaded.live_bytes,
        "hold_anonymous_bytes": anonymous,
        "mapped_bytes": loaded.mapped_bytes,
        "run_bytes": run_bytes,
        "result_bytes": ran.result_bytes,
        "engine_peak_bytes": total,
        "model": memory_json(&ran),
    });
    let in_process =
        anonymous.map(|bytes| format!(" ({:+} of anonymous memory)", Metric::AnonymousMemory.amount(bytes)));
    let rows = [
        row!["Memory", "", ""],
        row!["  engine", format_size(idle.engine.live_bytes), "ONNX Runtime with no model"],
        row!["  to load", format_size(loaded.peak_bytes), "at the peak"],
        row![
            "  to hold",
            format_size(loaded.live_bytes),
            format!("weights and graph{}", in_process.unwrap_or_default())
        ],
        row![
            "  mapped",
            format_size(loaded.mapped_bytes),
            "weights in the page cache, shared and not counted"
        ],
        row![
            "  to run",
            format_size(run_bytes),
            format!("more at the peak, with {} of results", format_size(ran.result_bytes))
        ],
        row!["  in all", format_size(total), "the engine's peak, which --memory-limit must allow"],
    ];
    let text = format!("\n{}  with {}\n", table(rows), printable(&inputs_text));
    Ok(Cost { json, text })
}

fn to_text(name: &str, info: &ModelInfo) -> String {
    let opsets: Vec<String> =
        info.opsets.iter().map(|(domain, version)| format!("{domain} {version}")).collect();
    // The runtime reports a version that is not set as the largest number.
    let version = if matches!(info.version, 0 | i64::MAX) { String::new() } else { info.version.to_string() };
    let facts = [
        row!["Model", name],
        row!["Graph", info.graph_name],
        row!["Producer", info.producer],
        row!["Domain", info.domain],
        row!["Version", version],
        row!["Opsets", opsets.join(", ")],
        row!["Providers", info.providers.join(", ")],
        row!["Description", shorten(&info.description)],
    ];
    let ports =
        |ports: &[Port]| table(ports.iter().map(|port| row![format!("  {}", port.name), port.value_type]));
    let mut text = table(facts.iter().filter(|fact| !fact[1].is_empty()));
    text += &format!("\nInputs\n{}\nOutputs\n{}", ports(&info.inputs), ports(&info.outputs));
    if !info.metadata.is_empty() {
        text += "\nMetadata\n";
        text += &table(info.metadata.iter().map(|(key, value)| row![format!("  {key}"), shorten(value)]));
    }
    text
}

/// Some models keep a whole vocabulary in their metadata. `--json` has all of it.
fn shorten(text: &str) -> String {
    const LONGEST: usize = 200;
    if text.chars().nth(LONGEST).is_some() { format!("{text:.LONGEST$}...") } else { text.into() }
}

fn to_json(name: &str, info: &ModelInfo) -> Value {
    let ports = |ports: &[Port]| -> Value {
        let port = |port: &Port| {
            let mut object = type_json(&port.value_type);
            object["name"] = port.name.as_str().into();
            object
        };
        ports.iter().map(port).collect()
    };
    json!({
        "model": name,
        "graph_name": info.graph_name,
        "producer": info.producer,
        "domain": info.domain,
        "description": info.description,
        "version": info.version,
        "opsets": info.opsets,
        "metadata": info.metadata,
        "prepared": info.prepared,
        "providers": info.providers,
        "inputs": ports(&info.inputs),
        "outputs": ports(&info.outputs),
    })
}

fn type_json(declared: &ValueType) -> Value {
    let dimension = |dimension: &Dimension| match dimension {
        Dimension::Fixed(size) => json!(size),
        Dimension::Named(name) => json!(name),
        Dimension::Free => Value::Null,
    };
    let mut object = match declared {
        ValueType::Tensor { dtype, shape } => {
            let shape: Option<Value> = shape.as_ref().map(|shape| shape.iter().map(dimension).collect());
            json!({ "kind": "tensor", "dtype": dtype.name(), "shape": shape })
        }
        ValueType::Sequence(item) => json!({ "kind": "sequence", "element": type_json(item) }),
        ValueType::Optional(content) => json!({ "kind": "optional", "element": type_json(content) }),
        ValueType::Map { key, value } => {
            json!({ "kind": "map", "key": key.name(), "element": type_json(value) })
        }
        _ => json!({ "kind": "other" }),
    };
    object["type"] = declared.to_string().into();
    object
}
