//! The fresh process: it prepares the job, or measures one subject.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ebb_cli::data::Data;
use ebb_cli::error::{Cause, Failure, Result};
use ebb_host::{Input, OwnedValue, Value};

use super::args::Args;
use super::drop_in;
use super::job::Job;
use super::library::Calls;
use super::plain::Plain;
use super::protocol::{FOLDER_VARIABLE, LeftoverReport, ORDER_VARIABLE, Order, Phase, Subject};
use super::recorder::Recorder;
use crate::bundle::{self, Region};
use crate::inputs::Missing;
use crate::opening::Opening;
use crate::options::IRIS;

/// Carries out an order, and reports to the supervisor how it went.
pub fn obey(order: &str, args: &Args) -> Result<()> {
    let (Ok(order), Some(folder)) = (serde_json::from_str(order), env::var_os(FOLDER_VARIABLE)) else {
        return Err(Failure::new(
            Cause::Usage,
            format!("{ORDER_VARIABLE} is for the command's own use; unset it"),
        ));
    };
    let mut recorder = Recorder::attach()?;
    let outcome = match order {
        Order::Prepare => prepare(args, folder.as_ref()).map(|()| Vec::new()),
        Order::Measure(subject) => measure(subject, args, folder.as_ref(), &mut recorder),
    };
    Ok(recorder.finish(outcome)?)
}

fn prepare(args: &Args, folder: &Path) -> Result<()> {
    let plugin = args.engine.plugin.load()?;
    let opening = Opening::new(&args.engine, &args.model, &args.snapshot)?;
    let (engine, model) = opening.load(opening.start(&plugin)?)?;
    if args.snapshot.snapshot && !model.info().snapshot {
        return Err(Failure::new(
            Cause::Unsupported,
            "there is no snapshot to check, as the model loads without one",
        ));
    }
    let drop_in = drop_in::find(args.drop_in.as_deref(), plugin.path())?;
    let inputs = args.inputs.gather(model.info(), Missing::MakeUp)?;
    Job::write(folder, engine.info(), drop_in, model.info(), &inputs)?;

    let copy = plain_model(args, folder);
    match (&args.model.model, &args.model.entry) {
        (None, _) if args.compare => fs::write(&copy, IRIS),
        (Some(archive), Some(entry)) if args.compare => {
            let Region { mut file, offset, length } = bundle::locate(archive, entry)?;
            file.seek(SeekFrom::Start(offset))?;
            File::create(&copy).and_then(|mut copy| io::copy(&mut file.take(length), &mut copy)).map(drop)
        }
        _ => Ok(()),
    }
    .map_err(Failure::file("write", &copy))
}

/// Plain ONNX Runtime needs a file of the model's own, and tells its format by the extension.
fn plain_model(args: &Args, folder: &Path) -> PathBuf {
    match (&args.model.model, &args.model.entry) {
        (Some(path), None) => path.clone(),
        (_, Some(entry)) if entry.ends_with(".ort") => folder.join("model.ort"),
        _ => folder.join("model.onnx"),
    }
}

/// All that a subject needs is made here, before the baseline, and none of it opens a library.
fn measure(
    subject: Subject,
    args: &Args,
    folder: &Path,
    recorder: &mut Recorder,
) -> Result<Vec<LeftoverReport>> {
    let cycles = args.cycles;
    let pause = args.pause.unwrap_or_default();
    if let Some(path) = &args.library {
        let calls = Calls::new(path, &args.call)?;
        return recorder.measure(cycles, pause, |recorder| calls.cycle(recorder));
    }
    let job = Job::read(folder)?;
    let inputs = job.inputs(folder)?;
    if subject == Subject::Ebb {
        let opening = Opening::new(&args.engine, &args.model, &args.snapshot)?;
        return recorder.measure(cycles, pause, |recorder| ebb_cycle(args, &opening, &inputs, recorder));
    }
    let plain = Plain::new(&job, &plain_model(args, folder), &inputs, subject)?;
    recorder.measure(cycles, pause, |recorder| plain.cycle(recorder))
}

fn ebb_cycle(
    args: &Args,
    opening: &Opening,
    inputs: &[(String, OwnedValue)],
    recorder: &Recorder,
) -> Result<()> {
    let plugin = recorder.phase(Phase::Open, || args.engine.plugin.load())?;
    let started = recorder.phase(Phase::Start, || opening.start(&plugin))?;
    let (engine, model) = recorder.phase(Phase::Load, || opening.load(started))?;
    let outputs = recorder.phase(Phase::Run, || {
        // Tensors are borrowed: a copy in each cycle would leave its own mark on this process's heap.
        let mut tensors: Vec<(&str, Input<'_>)> = Vec::new();
        let mut containers: Vec<(&str, Value)> = Vec::new();
        for (name, value) in inputs {
            if let OwnedValue::Tensor(tensor) = value {
                tensors.push((name, tensor.into()));
            } else if let Some(port) = model.info().input(name) {
                containers.push((name, Data::from(value.clone()).to_value(&engine, &port.value_type)?));
            }
        }
        Ok(model
            .request()
            .inputs(tensors)
            .inputs(containers.iter().map(|(name, value)| (*name, value)))
            .run()?)
    })?;
    recorder.phase(Phase::Release, || {
        drop(outputs);
        drop(model);
        Ok(())
    })?;
    recorder.phase(Phase::Shutdown, || Ok(engine.shutdown()?))?;
    // A plugin that stays loaded shows among the leftovers, with the reason.
    recorder.phase(Phase::Unload, || Ok(plugin.unload().map(drop)?))
}
