//! `ebb prepare`: writes a model's optimized graph and prepacked weights to the cache, and a snapshot on request.

use std::io::{self, IsTerminal};
use std::time::Instant;

use ebb_cli::error::{Cause, Failure, Result};
use ebb_cli::units::format_duration;
use ebb_host::{Progress, Stage};
use serde_json::json;

use crate::console::{Console, note};
use crate::opening::{Opening, SnapshotArgs};
use crate::options::{EngineArgs, ModelArgs};
use crate::report::milliseconds;

const EXAMPLES: &str = "\
An entry serves only loads with the same model, runtime, options and kind of CPU.

Examples:
  ebb prepare model.onnx && ebb run model.onnx --prepared -i samples.npy
  ebb prepare model.onnx --snapshot && ebb run model.onnx --snapshot -i samples.npy";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("model", |model| model.required(true)), mut_arg("prepared", |flag| flag.hide(true)))]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    snapshot: SnapshotArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

pub fn execute(mut args: Args, console: &Console) -> Result<()> {
    args.model.prepared = true;
    let name = args.model.name();
    let folder = args.model.cache.folder()?;
    let plugin = args.engine.plugin.load()?;
    let opening = Opening::new(&args.engine, &args.model, &args.snapshot)?;
    let wants_snapshot = args.snapshot.snapshot;

    let mut changed = false;
    opening.rehearse(&plugin, &mut |progress: Progress| {
        // A snapshot that is there already is ready at once.
        let is_work =
            if wants_snapshot { progress.stage < Stage::Ready } else { progress.stage == Stage::Prepare };
        if is_work && !changed {
            changed = true;
            if io::stderr().is_terminal() {
                note(format_args!("Preparing {name}"));
            }
        }
    })?;

    // A load goes on without a cache that it cannot use, so only another load shows that the entry works.
    let before_start = Instant::now();
    let started = opening.start(&plugin)?;
    let since = if wants_snapshot { before_start } else { Instant::now() };
    let (_engine, model) = opening.load(started)?;
    let time = since.elapsed();
    let (is_kept, what) = if wants_snapshot {
        (model.info().snapshot, "snapshot")
    } else {
        (model.info().prepared, "prepared copy")
    };
    if !is_kept {
        let message = format!("{name} loads, but no {what} could be kept in {}", folder.display());
        return Err(Failure::new(Cause::Io, message));
    }

    let json = json!({
        "model": name,
        "cache_dir": folder.to_string_lossy(),
        "changed": changed,
        "snapshot": wants_snapshot,
        "load_ms": milliseconds(time),
    });
    console.report(&json, || {
        let state = if changed { "now" } else { "already" };
        let how = if wants_snapshot { "starts from its snapshot" } else { "loads" };
        format!("{name} is {state} prepared in {}, and {how} in {}", folder.display(), format_duration(time))
    })
}
