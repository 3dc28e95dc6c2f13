//! Runs a worker, which is this command again in a fresh process, and collects what it reports.

use std::ffi::CStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use ebb_cli::error::{Cause, Failure, Result};
use ebb_host::measure::{Figures, Metric};

use super::job::Job;
use super::protocol::{
    self, FOLDER_VARIABLE, LeftoverReport, Message, ORDER_VARIABLE, Order, Phase, Subject,
};

/// Resident bytes at one moment.
#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub time: f64,
    pub anonymous: i64,
    pub file: i64,
}

/// All that one worker reported.
#[derive(Debug, Default)]
pub struct Record {
    pub baseline: Figures,
    /// The change from the baseline after each phase of the first cycle.
    pub phases: Vec<(Phase, Figures)>,
    /// The change from the baseline after each cycle.
    pub cycles: Vec<Figures>,
    /// From the baseline, at time 0, to the last sample.
    pub trace: Vec<Point>,
    pub leftovers: Vec<LeftoverReport>,
    /// How and when the worker died, if it did.
    pub crash: Option<String>,
}

/// When a worker's memory is sampled.
#[derive(Clone, Copy, PartialEq)]
pub enum Sampling {
    /// Only by the worker itself.
    AfterPhases,
    /// Also from outside, between the worker's own samples.
    Continuous,
}

/// Runs one worker to its end.
pub fn run(order: &Order, folder: &Path, sampling: Sampling, on_cycle: impl FnMut()) -> Result<Record> {
    let program = env::current_exe()?;
    let is_drop_in = matches!(order, Order::Measure(Subject::DropIn));
    let runtime_of_drop_in = if is_drop_in { Some(Job::read(folder)?.runtime()) } else { None };
    let mut child = Command::new(&program)
        .args(env::args_os().skip(1))
        .env(ORDER_VARIABLE, serde_json::to_string(order).expect("an order is plain data"))
        .env(FOLDER_VARIABLE, folder)
        .stdout(Stdio::piped())
        // The runtime's telemetry would count against it. Ebb has to keep it out by itself.
        .envs(order.is_plain_runtime().then_some(("ORT_DISABLE_TELEMETRY", "1")))
        .envs(runtime_of_drop_in.map(|runtime| ("EBB_RUNTIME", runtime)))
        .spawn()
        .map_err(Failure::file("start", &program))?;
    let pipe = child.stdout.take().expect("it is piped");
    let id = child.id();

    let ended = AtomicBool::new(false);
    let mut watched = Vec::new();
    let collected = thread::scope(|scope| {
        if sampling == Sampling::Continuous {
            scope.spawn(|| watched = watch_memory(id, &ended));
        }
        let collected = collect(pipe, on_cycle);
        ended.store(true, Relaxed);
        collected
    });
    let status = child.wait()?;
    let Collected { mut record, unfinished } = collected?;
    if unfinished.is_some() || !status.success() {
        let when = unfinished.unwrap_or_else(|| "at exit, after the last cycle".into());
        record.crash = Some(format!("the process {} {when}", describe(status)));
    }

    if let (Some(&first), Some(&last)) = (record.trace.first(), record.trace.last()) {
        record
            .trace
            .extend(watched.into_iter().filter(|point| (first.time..last.time).contains(&point.time)));
        record.trace.sort_by(|a, b| a.time.total_cmp(&b.time));
        for point in &mut record.trace {
            point.time -= first.time;
        }
    }
    Ok(record)
}

struct Collected {
    record: Record,
    /// How far the worker had come, if it ended without its last message.
    unfinished: Option<String>,
}

/// Reads a worker's messages.
fn collect(pipe: impl Read, mut on_cycle: impl FnMut()) -> Result<Collected> {
    let mut record = Record::default();
    let mut current = None;
    for line in BufReader::new(pipe).split(b'\n') {
        let message = serde_json::from_slice(&line?).map_err(|error| {
            Failure::new(
                Cause::CheckFailed,
                format!("something wrote to a descriptor of the harness: {error}"),
            )
        })?;
        match message {
            Message::Begin(phase) => current = Some((phase, record.cycles.len() + 1)),
            Message::Sample { phase, time, values } => {
                let figures = protocol::figures(values);
                record.trace.push(Point {
                    time,
                    anonymous: figures[Metric::AnonymousMemory],
                    file: figures[Metric::FileMemory],
                });
                if phase == Phase::Baseline {
                    record.baseline = figures;
                } else if record.cycles.is_empty() {
                    record.phases.push((phase, figures - record.baseline));
                }
                if phase == Phase::Unload {
                    record.cycles.push(figures - record.baseline);
                    on_cycle();
                }
            }
            Message::Done(leftovers) => {
                return Ok(Collected { record: Record { leftovers, ..record }, unfinished: None });
            }
            Message::Failed { cause, message } if record.cycles.is_empty() => {
                return Err(Failure::new(cause, message));
            }
            Message::Failed { cause, message } => {
                return Err(
                    Failure::new(cause, message).within(format_args!("cycle {}", record.cycles.len() + 1))
                );
            }
        }
    }
    let when = match current {
        Some((Phase::Unload, cycle)) => format!("during or after unload in cycle {cycle}"),
        Some((phase, cycle)) => format!("during {} in cycle {cycle}", phase.name()),
        None => "before the first cycle".into(),
    };
    Ok(Collected { record, unfinished: Some(when) })
}

fn describe(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("exited with status {}", status.code().unwrap_or_default());
    };
    // SAFETY: glibc gives a text for any number, valid until this thread's next call.
    let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) };
    format!("died of signal {signal} ({})", name.to_string_lossy())
}

/// Samples every 2 ms at first. A long run is thinned out and sampled less often, so the trace stays small.
fn watch_memory(process: u32, ended: &AtomicBool) -> Vec<Point> {
    const MAX_POINTS: usize = 100_000;
    let path = format!("/proc/{process}/status");
    let mut points = Vec::new();
    let mut interval = Duration::from_millis(2);
    while !ended.load(Relaxed) {
        let status = fs::read_to_string(&path).unwrap_or_default();
        let bytes = |field| {
            let kib = status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?;
            Some(kib.parse::<i64>().ok()? * 1024)
        };
        if let (Some(anonymous), Some(file), Some(shared)) =
            (bytes("RssAnon:"), bytes("RssFile:"), bytes("RssShmem:"))
        {
            points.push(Point { time: protocol::clock(), anonymous, file: file + shared });
        }
        if points.len() == MAX_POINTS {
            points = points.into_iter().step_by(2).collect();
            interval *= 2;
        }
        thread::sleep(interval);
    }
    points
}
