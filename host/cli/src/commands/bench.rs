//! `ebb bench`: how soon a model is ready, how fast it runs, and what it takes in memory meanwhile.

use std::thread;
use std::time::{Duration, Instant};

use clap::value_parser;
use ebb_cli::error::Result;
use ebb_cli::units::{format_duration, format_size, parse_duration};
use ebb_host::measure::Metric;
use ebb_host::{Model, Request};
use serde_json::{Value, json};

use crate::console::Console;
use crate::inputs::{self, Feed, InputArgs, Missing};
use crate::opening::{Opening, SnapshotArgs};
use crate::options::{EngineArgs, ModelArgs, RunArgs};
use crate::report::{anonymous_growth, engine_json, figures, memory_json, milliseconds};
use crate::table::{row, table};

/// Each run's time is kept, so their number has a limit.
const MAX_RUNS: u32 = 10_000_000;
const PERCENTILES: [(&str, usize); 5] = [("min", 0), ("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];

const EXAMPLES: &str = "\
Inputs that are not given are made up.

Examples:
  ebb bench model.onnx --dim batch_size=1 --dim sequence_length=128
  ebb bench model.onnx -i inputs.npz --prepared --threads 1 --callers 4";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("model", |model| model.required(true)))]
pub struct Args {
    /// How long to measure
    #[arg(long, value_name = "TIME", default_value = "3s", value_parser = parse_duration)]
    duration: Duration,
    /// Measure this many runs of each caller instead
    #[arg(long, value_name = "N", conflicts_with = "duration")]
    #[arg(value_parser = value_parser!(u32).range(1..=i64::from(MAX_RUNS)))]
    runs: Option<u32>,
    /// Runs that are not measured, after the first
    #[arg(long, value_name = "N", default_value_t = 2)]
    warmup: u32,
    /// Threads that call the model at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1024))]
    callers: u32,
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

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let start = Instant::now();
    let outcome = work()?;
    Ok((outcome, start.elapsed()))
}

/// One run, and the release of its outputs.
fn time_run(request: &mut Request<'_>) -> Result<Duration> {
    let start = Instant::now();
    drop(request.run()?);
    Ok(start.elapsed())
}

pub fn execute(args: Args, console: &Console) -> Result<()> {
    let opening = Opening::new(&args.engine, &args.model, &args.snapshot)?;
    let before = figures()?;
    let (plugin, open) = timed(|| args.engine.plugin.load())?;
    let (started, start) = timed(|| opening.start(&plugin))?;
    let ((engine, model), load) = timed(|| opening.load(started))?;
    let given = args.inputs.gather(model.info(), Missing::MakeUp)?;
    let inputs_json = inputs::to_json(&given);
    let inputs_text = inputs::to_text(&given);
    let feed = Feed::new(given, &engine, model.info())?;
    let first = time_run(&mut args.run.request(&model, &feed))?;
    for _ in 0..args.warmup {
        time_run(&mut args.run.request(&model, &feed))?;
    }
    let anonymous = anonymous_growth(before)?;
    let (mut times, elapsed) = timed(|| call_together(&args, &model, &feed))?;
    let memory = engine.memory()?;
    let ((), unload) = timed(|| Ok(plugin.unload().map(drop)?))?;

    times.sort_unstable();
    let latencies = PERCENTILES.map(|(name, percent)| (name, percentile(&times, percent)));
    let ready = open + start + load;
    let rate = times.len() as f64 / elapsed.as_secs_f64();
    let json = json!({
        "model": args.model.name(),
        "prepared": model.info().prepared,
        "snapshot": model.info().snapshot,
        "providers": model.info().providers,
        "engine": engine_json(engine.info()),
        "inputs": inputs_json,
        "ready_ms": milliseconds(ready),
        "plugin_ms": milliseconds(open),
        "start_ms": milliseconds(start),
        "load_ms": milliseconds(load),
        "first_run_ms": milliseconds(first),
        "unload_ms": milliseconds(unload),
        "callers": args.callers,
        "runs": times.len(),
        "latency_ms": latencies.iter().map(|&(name, time)| (name, milliseconds(time))).collect::<Value>(),
        "runs_per_second": rate,
        "anonymous_bytes": anonymous,
        "memory": memory_json(&memory),
    });
    console.report(&json, || {
        let [ready, open, start, load] = [ready, open, start, load].map(format_duration);
        let [live, peak, mapped] =
            [memory.live_bytes, memory.peak_bytes, memory.mapped_bytes].map(format_size);
        let info = engine.info();
        let origin = match model.info() {
            info if info.snapshot => " (from a snapshot)",
            info if info.prepared => " (prepared)",
            _ => "",
        };
        let process = match anonymous {
            Some(bytes) => format!("{:+} anonymous", Metric::AnonymousMemory.amount(bytes)),
            None => "unknown without /proc".into(),
        };
        table([
            row!["Model", args.model.name() + origin],
            row!["Inputs", inputs_text],
            row!["Runtime", format!("{}, {} thread(s) a run", info.runtime_version, info.threads)],
            row!["Providers", model.info().providers.join(", ")],
            row!["Ready", format!("{ready} (plugin {open}, engine {start}, model {load})")],
            row!["First run", format_duration(first)],
            row![
                "Latency",
                latencies.map(|(name, time)| format!("{name} {}", format_duration(time))).join(", ")
            ],
            row![
                "Throughput",
                format!("{rate:.1} runs/s ({} runs, {} caller(s))", times.len(), args.callers)
            ],
            row!["Engine memory", format!("{live} live, {peak} at the peak, {mapped} mapped")],
            row!["Process memory", process],
            row!["Unload", format_duration(unload)],
        ])
    })
}

/// The time of every run of every caller. Each caller runs at least once.
fn call_together(args: &Args, model: &Model, feed: &Feed) -> Result<Vec<Duration>> {
    let start = Instant::now();
    let call = || -> Result<Vec<Duration>> {
        let mut request = args.run.request(model, feed);
        let mut times = Vec::new();
        for _ in 0..args.runs.unwrap_or(MAX_RUNS / args.callers) {
            times.push(time_run(&mut request)?);
            if args.runs.is_none() && start.elapsed() >= args.duration {
                break;
            }
        }
        Ok(times)
    };
    thread::scope(|scope| {
        let others = (1..args.callers).map(|_| thread::Builder::new().spawn_scoped(scope, call));
        let others: Vec<_> = others.collect::<std::io::Result<_>>()?;
        let mut times = call()?;
        for other in others {
            times.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(times)
    })
}

/// The nearest-rank percentile, which is always a time that was measured.
fn percentile(sorted: &[Duration], percent: usize) -> Duration {
    sorted[(sorted.len() * percent).div_ceil(100).saturating_sub(1)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_nearest_ranks() {
        let times: Vec<Duration> = (1..=200).map(Duration::from_secs).collect();
        assert_eq!(
            PERCENTILES.map(|(_, percent)| percentile(&times, percent).as_secs()),
            [1, 100, 180, 198, 200]
        );
        assert_eq!(percentile(&times[..1], 99), times[0]);
    }
}
