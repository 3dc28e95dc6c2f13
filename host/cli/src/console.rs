//! Where the command prints: results on stdout, as text or JSON, and the rest on stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use ebb_cli::error::{Cause, Failure, Result};
use serde::Serialize;
use serde_json::json;

/// Where results go, and in which form.
#[derive(Clone, Copy, Debug)]
pub struct Console {
    /// Whether `--json` was given.
    pub json: bool,
}

impl Console {
    /// Prints the command's result in the form that the user chose.
    pub fn report(&self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if self.json {
            write_line(|out| Ok(serde_json::to_writer(out, json)?))
        } else {
            print(text().trim_end())
        }
    }

    /// Prints a failure on stderr.
    pub fn fail(&self, failure: &Failure) {
        if self.json {
            let Failure { cause, message } = failure;
            note(json!({ "error": { "cause": cause.key(), "status": *cause as u8, "message": message } }));
        } else {
            let lines: Vec<String> = failure.message.lines().map(printable).collect();
            note(format_args!("ebb: {}", lines.join("\n")));
        }
    }
}

/// Prints a line on stdout.
pub fn print(line: impl Display) -> Result<()> {
    write_line(|out| write!(out, "{line}"))
}

/// A reader that has gone away, as `head` does, is no failure.
fn write_line(write: impl FnOnce(&mut BufWriter<StdoutLock>) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| writeln!(out)).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(Cause::Io, format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a line on stderr. If that fails there is nowhere left to say so.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Escapes control characters, so that text from a model or a file cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}
