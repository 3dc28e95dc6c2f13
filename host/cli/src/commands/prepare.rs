//! `ebb prepare`: writes a model's optimized graph and prepacked weights to the cache.

use std::io::{self, IsTerminal};
use std::time::Instant;

use ebb_cli::error::{Cause, Failure, Result};
use ebb_cli::units::format_duration;
use ebb_host::{Progress, Stage};
use serde_json::json;

use crate::console::{Console, note};
use crate::options::{EngineArgs, ModelArgs};
use crate::report::milliseconds;

const EXAMPLES: &str = "\
An entry serves only loads with the same model, runtime, options and kind of CPU.

Example:
  ebb prepare model.onnx && ebb run model.onnx --prepared -i samples.npy";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("model", |model| model.required(true)), mut_arg("prepared", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn execute(mut args: Args, console: &Console) -> Result<()> {
    args.model.prepared = true;
    let name = args.model.name();
    let folder = args.model.cache.folder()?;
    let plugin = args.engine.plugin.load()?;
    let engine = args.engine.start(&plugin)?;
    let mut changed = false;
    let mut watch = |progress: Progress| {
        if progress.stage == Stage::Prepare && !changed {
            changed = true;
            if io::stderr().is_terminal() {
                note(format_args!("Preparing {name}"));
            }
        }
    };
    drop(args.model.load_with(&engine, &args.model.options()?, Some(&mut watch))?);

    // A load goes on without a cache that it cannot use, so only another load shows that the entry works.
    let start = Instant::now();
    let model = args.model.load(&engine)?;
    let time = start.elapsed();
    if !model.info().prepared {
        let message = format!("{name} loads, but no prepared copy could be kept in {}", folder.display());
        return Err(Failure::new(Cause::Io, message));
    }
    let json = json!({
        "model": name,
        "cache_dir": folder.to_string_lossy(),
        "changed": changed,
        "load_ms": milliseconds(time),
    });
    console.report(&json, || {
        let state = if changed { "now" } else { "already" };
        format!("{name} is {state} prepared in {}, and loads in {}", folder.display(), format_duration(time))
    })
}
