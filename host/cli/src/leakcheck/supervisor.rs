//! Runs a worker, which is this command again in a fresh process, and collects what it reports.

use std::ffi::CStr;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs, thread};

use ebb_host::measure::{Figures, Metric};

use super::protocol::{self, FOLDER_VARIABLE, Message, Named, ORDER_VARIABLE, Order, Phase};
use crate::error::{Cause, Failure, Result};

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
    pub leftovers: Vec<Named>,
    /// How and when the worker died, if it did.
    pub crash: Option<String>,
}

/// Runs one worker to its end. `watch` also samples its memory from outside, between its own samples.
pub fn run(order: &Order, folder: &Path, watch: bool, on_cycle: impl FnMut()) -> Result<Record> {
    let program = env::current_exe()?;
    let mut child = Command::new(&program)
        .args(env::args_os().skip(1))
        .env(ORDER_VARIABLE, serde_json::to_string(order).expect("an order is plain data"))
        .env(FOLDER_VARIABLE, folder)
        .stdout(Stdio::piped())
        // Ebb needs no such help, and must be seen not to.
        .envs(order.is_plain_runtime().then_some(("ORT_DISABLE_TELEMETRY", "1")))
        .spawn()
        .map_err(Failure::file("start", &program))?;
    let (pipe, id) = (child.stdout.take().expect("it is piped"), child.id());

    let ended = AtomicBool::new(false);
    let (collected, watched) = thread::scope(|scope| {
        let watcher = watch.then(|| scope.spawn(|| watch_memory(id, &ended)));
        let collected = collect(pipe, on_cycle);
        ended.store(true, Relaxed);
        (collected, watcher.and_then(|watcher| watcher.join().ok()).unwrap_or_default())
    });
    let status = child.wait()?;
    let (mut record, unfinished) = collected?;
    if unfinished.is_some() || !status.success() {
        let when = unfinished.unwrap_or_else(|| "at exit, after the last cycle".into());
        record.crash = Some(format!("the process {} {when}", describe(status)));
    }

    if let (Some(&first), Some(&last)) = (record.trace.first(), record.trace.last()) {
        record
            .trace
            .extend(watched.into_iter().filter(|point| (first.time..last.time).contains(&point.time)));
        record.trace.sort_by(|a, b| a.time.total_cmp(&b.time));
        record.trace.iter_mut().for_each(|point| point.time -= first.time);
    }
    Ok(record)
}

/// Reads messages up to the last. If there is no last one, also says how far the worker had come.
fn collect(pipe: impl Read, mut on_cycle: impl FnMut()) -> Result<(Record, Option<String>)> {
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
                let (anonymous, file) = (figures[Metric::AnonymousMemory], figures[Metric::FileMemory]);
                record.trace.push(Point { time, anonymous, file });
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
            Message::Done(leftovers) => return Ok((Record { leftovers, ..record }, None)),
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
    Ok((record, Some(when)))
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
    let path = format!("/proc/{process}/status");
    let (mut points, mut interval) = (Vec::new(), Duration::from_millis(2));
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
        if points.len() == 100_000 {
            points = points.into_iter().step_by(2).collect();
            interval *= 2;
        }
        thread::sleep(interval);
    }
    points
}
