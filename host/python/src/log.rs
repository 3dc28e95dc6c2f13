//! Takes the plugin's log to `logging`. Events wait until their thread has left the plugin: a handler is Python code,
//! which may use or collect a session, and the plugin refuses calls from its callbacks.

use pyo3::prelude::*;
use std::cell::RefCell;
use std::fmt;
use std::io::Write;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// The levels, with their numbers in `logging`.
const LEVELS: [(Level, u32); 4] =
    [(Level::DEBUG, 10), (Level::INFO, 20), (Level::WARN, 30), (Level::ERROR, 40)];

struct Line {
    logger: &'static str,
    level: Level,
    message: String,
}

thread_local! {
    static WAITING: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
}

/// The most detailed level that a logger with this number passes on.
pub fn level_of(number: u32) -> Option<Level> {
    LEVELS.iter().find(|&&(_, own)| own >= number).map(|&(level, _)| level)
}

pub fn start() {
    // This library has its own copy of `tracing`, so only an earlier import can have set one.
    let _ = tracing::subscriber::set_global_default(Queue);
}

/// Logs what this thread's calls have left.
#[inline]
#[pyfunction(name = "deliver_log")]
pub fn deliver(py: Python<'_>) -> PyResult<()> {
    for Line { logger, level, message } in WAITING.take() {
        let number = LEVELS.iter().find(|&&(own, _)| own == level).map_or(0, |&(_, number)| number);
        py.import("logging")?.call_method1("getLogger", (logger,))?.call_method1("log", (number, message))?;
    }
    Ok(())
}

struct Queue;

impl Subscriber for Queue {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message = format!("{value:?}"));
        let level = *event.metadata().level();
        if level == Level::ERROR && message.starts_with("fatal: ") {
            // The runtime is ending the process, so this call will not return.
            let _ = writeln!(std::io::stderr(), "ebb: {message}");
            return;
        }
        let logger = if event.metadata().target() == "onnxruntime" { "ebb.onnxruntime" } else { "ebb" };
        let _ = WAITING.try_with(|waiting| waiting.borrow_mut().push(Line { logger, level, message }));
    }

    // The host crate has no spans.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}
