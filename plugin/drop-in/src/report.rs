//! All that the drop-in itself writes: its warnings, and the report of each model's memory.
#![forbid(unsafe_code)]

use ebb_engine::HostedModel;
use serde_json::json;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// One line where the runtime's own log goes. The API has no other way to give a reason.
pub fn say(message: impl Display) {
    ebb_sys::process::say(&format!("ebb: {message}"));
}

/// What a line of the report is about.
#[derive(Clone, Copy)]
pub enum Event {
    Loaded,
    /// It is about to be released, by the host or because the library is unloaded.
    Released,
    /// It is still there as the process exits.
    Exit,
}

/// Appends one line to the report. The file is not kept open, as the host knows of no such descriptor.
pub fn add_line(file: &Path, event: Event, name: &str, model: &HostedModel) {
    let memory = model.memory();
    let event = match event {
        Event::Loaded => "loaded",
        Event::Released => "released",
        Event::Exit => "exit",
    };
    // A list, since the order of a map's keys would depend on the features of the build.
    let fields = [
        ("event", json!(event)),
        ("pid", json!(std::process::id())),
        ("session", json!(format!("{:p}", model.session.as_raw()))),
        ("model", json!(name)),
        ("prepared", json!(model.is_prepared)),
        ("live_bytes", json!(memory.live_bytes)),
        ("peak_bytes", json!(memory.peak_bytes)),
        ("weights_bytes", json!(memory.weights_bytes)),
        ("mapped_bytes", json!(memory.mapped_bytes)),
        ("threads", json!(memory.threads)),
    ];
    let line = format!("{{{}}}\n", fields.map(|(key, value)| format!("\"{key}\":{value}")).join(","));
    // One write, so that the lines of several threads or processes do not mix.
    let append = |mut file: File| file.write_all(line.as_bytes());
    if let Err(cause) = File::options().append(true).create(true).open(file).and_then(append) {
        say(format_args!("cannot write EBB_MEMORY_REPORT to {}: {cause}", file.display()));
    }
}
