//! `ebb leakcheck`: repeats load, run and unload in a fresh process, and reports what stays behind.
//!
//! This process only supervises. For each subject it starts the same command line again as a `worker`, which
//! measures itself through a `recorder` and reports in the `protocol`. The records become a `verdict` each,
//! and then a `report` and a `plot`.

mod args;
mod drop_in;
mod job;
mod library;
mod ort;
mod plain;
mod plot;
mod progress;
mod protocol;
mod recorder;
mod report;
mod setup_heap;
mod supervisor;
mod verdict;
mod worker;

use std::path::Path;
use std::{env, fs};

use ebb_cli::error::{Cause, Failure, Result};
use ebb_host::measure::Thresholds;

use crate::console::{self, Console};
pub use args::Args;
use job::Job;
use protocol::{ORDER_VARIABLE, Order, Subject};
use supervisor::Sampling;
use verdict::{Limit, Limits, Verdict};

/// Opens the set-up heap if this process is a worker. It must be called before anything allocates.
pub fn begin_if_worker() {
    if env::var_os(ORDER_VARIABLE).is_some() {
        setup_heap::open();
    }
}

pub fn execute(args: Args, console: &Console) -> Result<()> {
    if let Ok(order) = env::var(ORDER_VARIABLE) {
        return worker::obey(&order, &args);
    }
    if args.cycles < 2 && !args.max_growth.is_empty() {
        return Err(Failure::new(Cause::Usage, "--max-growth needs at least 2 cycles"));
    }
    if crate::report::figures()?.is_none() {
        return Err(Failure::new(Cause::Io, "leakcheck measures through /proc, which cannot be read here"));
    }
    if let Some(path) = &args.plot {
        // A long run must not end in finding that the plot cannot be written.
        fs::File::options().append(true).create(true).open(path).map_err(Failure::file("write", path))?;
    }
    let limits = Limits {
        total: Limit::apply(&args.max, Thresholds::default()),
        growth: Limit::apply(&args.max_growth, Thresholds::none()),
    };

    let folder = tempfile::Builder::new().prefix("ebb-leakcheck-").tempdir()?;
    let Plan { subjects, inputs } = plan(&args, folder.path())?;
    let sampling = if args.plot.is_some() { Sampling::Continuous } else { Sampling::AfterPhases };
    let mut verdicts = Vec::new();
    for (subject, title) in subjects {
        let bar = progress::bar(&title, args.cycles);
        let record = supervisor::run(&Order::Measure(subject), folder.path(), sampling, || bar.inc(1))?;
        verdicts.push(Verdict::new(subject, title, record, &limits));
    }

    let work = match &args.library {
        Some(_) => format!("Open, {}unload", if args.call.is_empty() { "" } else { "call, " }),
        None => format!("{}: load, run, unload", file_name(args.model.name().as_ref())),
    };
    let heading = format!("{work}, {}", report::cycles(args.cycles as usize));
    if let Some(path) = &args.plot {
        fs::write(path, plot::svg(&heading, &verdicts)).map_err(Failure::file("write", path))?;
    }
    console.report(&report::json(&verdicts, &limits), || report::text(&heading, &inputs, &verdicts))?;
    match &verdicts[0] {
        verdict if verdict.passed() => Ok(()),
        verdict => Err(Failure::new(Cause::CheckFailed, format!("{} failed the leak check", verdict.title))),
    }
}

/// What to measure.
struct Plan {
    /// Each with its title. The first decides whether the check passes.
    subjects: Vec<(Subject, String)>,
    /// The model's inputs, for people.
    inputs: String,
}

fn plan(args: &Args, folder: &Path) -> Result<Plan> {
    if let Some(path) = &args.library {
        library::Calls::new(path, &args.call)?.ensure_not_loaded()?;
        return Ok(Plan { subjects: vec![(Subject::Library, file_name(path))], inputs: String::new() });
    }
    if let Some(crash) = supervisor::run(&Order::Prepare, folder, Sampling::AfterPhases, || ())?.crash {
        return Err(Failure::new(Cause::CheckFailed, crash).within("reading the model's signature"));
    }
    let job = Job::read(folder)?;
    let runtime = format!("ONNX Runtime {}", job.runtime_version);
    let mut subjects = vec![(Subject::Ebb, format!("Ebb with {runtime}"))];
    if args.compare {
        subjects.push((Subject::Plain, format!("Plain {runtime}")));
        subjects.push((Subject::PlainTrimmed, "Plain, with no arena and malloc_trim".into()));
        match job.drop_in() {
            Some(_) => subjects.push((Subject::DropIn, "Plain's calls, through Ebb's drop-in".into())),
            None => console::note("The drop-in is left out, as none was found; name one with --drop-in."),
        }
    }
    Ok(Plan { subjects, inputs: job.description })
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}
