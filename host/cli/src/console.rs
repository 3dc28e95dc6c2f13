//! Everything that the command prints: results on stdout, as text or JSON, and the rest on stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use serde_json::json;

use crate::error::{Cause, Failure, Result};

/// Where results go, and in which form.
#[derive(Clone, Copy, Debug)]
pub struct Console {
    /// Whether `--json` was given.
    pub json: bool,
}

impl Console {
    /// Prints the command's result in the form that the user chose.
    pub fn report(&self, json: &serde_json::Value, text: impl FnOnce() -> String) -> Result<()> {
        if self.json { print(json) } else { print(text().trim_end()) }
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

/// Prints a line on stdout. A reader that has gone away, as `head` does, is no failure.
pub fn print(line: impl Display) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match writeln!(out, "{line}").and_then(|()| out.flush()) {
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

/// Lines up rows in columns. A column whose cells below the first row are all figures is aligned right.
pub fn table<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> String {
    let rows: Vec<Vec<String>> =
        rows.into_iter().map(|row| row.as_ref().iter().map(|cell| printable(cell)).collect()).collect();
    let is_figure = |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c));
    let columns: Vec<(usize, bool)> = (0..rows.iter().map(Vec::len).max().unwrap_or(0))
        .map(|index| {
            let cells = || rows.iter().filter_map(move |row| row.get(index));
            let width = cells().map(|cell| cell.chars().count()).max().unwrap_or(0);
            (width, index > 0 && cells().count() > 1 && cells().skip(1).all(is_figure))
        })
        .collect();
    let mut text = String::new();
    for row in &rows {
        for (cell, &(width, right)) in row.iter().zip(&columns) {
            let padding = " ".repeat(width - cell.chars().count());
            text += &if right { format!("{padding}{cell}  ") } else { format!("{cell}{padding}  ") };
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

/// One row of a [`table`], from anything that can be displayed.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_align_figures_right_and_escape_control_characters() {
        let text = table([row!["name", "size"], row!["a\x1b", "1 B"], row!["b", "10 KiB"]]);
        assert_eq!(text, "name       size\na\\u{1b}     1 B\nb        10 KiB\n");
    }
}
