//! `ebb leakcheck`: repeats load, run and unload in a fresh process, and reports what stays behind.
//!
//! This process only supervises. For each subject it starts the same command line again as a `worker`, which
//! measures itself through a `recorder` and reports in the `protocol`. The records become a `verdict` each,
//! and then a `report` and a `plot`.

mod job;
mod library;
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

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use ebb_host::measure::Thresholds;

use crate::console::Console;
use crate::error::{Cause, Failure, Result};
use crate::inputs::InputArgs;
use crate::options::{EngineArgs, ModelArgs};
use crate::units::parse_duration;
use job::Job;
use progress::Bar;
use protocol::{ORDER_VARIABLE, Order, Subject};
use verdict::{Limit, Limits, Verdict};

#[derive(Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct Args {
    /// How many times to load, run and unload
    #[arg(short = 'n', long, value_name = "N", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    cycles: u32,
    /// Also measure plain ONNX Runtime: as it comes, and with no arena plus malloc_trim
    #[arg(long, conflicts_with_all = ["operators", "data_dir", "setting", "fix_dim", "optimization"])]
    compare: bool,
    /// Check this shared library instead of Ebb
    #[arg(long, value_name = "LIB")]
    #[arg(conflicts_with_all = ["compare", "model", "input", "shape", "dim", "plugin", "runtime", "threads"])]
    library: Option<PathBuf>,
    /// A function of the library to call in each cycle, with no arguments; may be repeated
    #[arg(long, value_name = "SYMBOL", requires = "library")]
    call: Vec<String>,
    /// The most that may be left after any cycle, such as heap=64KiB or keys=none; may be repeated.
    /// The metrics are virtual, anonymous, file, heap, mappings, threads, descriptors and keys
    /// [default: anonymous=256KiB, heap=32KiB, file=none, others 0]
    #[arg(long, value_name = "METRIC=AMOUNT", value_parser = Limit::parse)]
    max: Vec<Limit>,
    /// The most that a metric may grow per cycle; may be repeated
    #[arg(long, value_name = "METRIC=AMOUNT", value_parser = Limit::parse)]
    max_growth: Vec<Limit>,
    /// Wait this long after each unload before measuring, such as 200ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pause: Option<Duration>,
    /// Draw memory over time into this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    engine: EngineArgs,
}

/// Must come before the process allocates anything.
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
    if let Some(path) = &args.plot {
        // A long run must not end in finding that the plot cannot be written.
        fs::File::options().append(true).create(true).open(path).map_err(Failure::file("write", path))?;
    }
    let limits = Limits {
        total: Limit::apply(&args.max, Thresholds::default()),
        growth: Limit::apply(&args.max_growth, Thresholds::none()),
    };

    let folder = tempfile::Builder::new().prefix("ebb-leakcheck-").tempdir()?;
    let (subjects, inputs) = plan(&args, folder.path())?;
    let mut verdicts = Vec::new();
    for (subject, title) in subjects {
        let mut bar = Bar::new(&title, args.cycles);
        let record =
            supervisor::run(&Order::Measure(subject), folder.path(), args.plot.is_some(), || bar.advance())?;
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

/// The subjects with their titles, the one that decides first; and a description of the model's inputs.
fn plan(args: &Args, folder: &Path) -> Result<(Vec<(Subject, String)>, String)> {
    if let Some(path) = &args.library {
        library::Calls::new(path, &args.call)?.ensure_not_loaded()?;
        return Ok((vec![(Subject::Library, file_name(path))], String::new()));
    }
    if let Some(crash) = supervisor::run(&Order::Prepare, folder, false, || ())?.crash {
        return Err(Failure::new(Cause::CheckFailed, crash).within("reading the model's signature"));
    }
    let job = Job::read(folder)?;
    let runtime = format!("ONNX Runtime {}", job.runtime_version);
    let mut subjects = vec![(Subject::Ebb, format!("Ebb with {runtime}"))];
    if args.compare {
        subjects.push((Subject::Plain, format!("Plain {runtime}")));
        subjects.push((Subject::PlainTrimmed, "Plain, with no arena and malloc_trim".into()));
    }
    Ok((subjects, job.description))
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).display().to_string()
}
