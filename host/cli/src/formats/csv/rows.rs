//! Splits text into rows of cells, and finds out which delimiter does that.

use super::number::Number;
use crate::error::{Failure, Result};

/// Tried in this order. A comma comes late, since it may also be a decimal mark.
const DELIMITERS: [u8; 5] = *b"\t;|, ";

/// A delimiter that text does not have, for a file of one column.
pub const ONE_COLUMN: u8 = 0;

/// How many rows decide the delimiter.
const SAMPLE_ROWS: usize = 200;

/// Taken off the score of a single column, so that a delimiter which does as well wins.
const TIE_BREAK: f64 = 0.01;

/// A row that is not blank.
#[derive(Debug)]
pub struct Row {
    pub line: u64,
    pub cells: csv::StringRecord,
}

impl Row {
    /// The trimmed text of a cell; empty past the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", trim)
    }

    /// The cells that are not empty.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(trim).filter(|cell| !cell.is_empty())
    }

    /// Whether a quoted cell runs on over lines of numbers, which would otherwise be lost with it.
    pub fn has_swallowed_rows(&self, delimiter: u8) -> bool {
        let is_data = |line: &str| {
            let cells = line.split(char::from(delimiter));
            2 * cells.clone().filter(|cell| Number::parse(trim(cell)).is_some()).count() > cells.count()
        };
        self.cells.iter().flat_map(|cell| cell.lines().skip(1)).any(is_data)
    }

    /// How many cells hold a number.
    pub fn numbers(&self) -> usize {
        self.filled().filter(|cell| Number::parse(cell).is_some()).count()
    }
}

fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}' || c == '\u{feff}')
}

/// Splits `text`, whose lines end in `\n`. A space as the delimiter stands for any run of spaces.
pub fn split(text: &str, delimiter: u8) -> impl Iterator<Item = Result<Row>> + '_ {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let rows = reader.into_records().map(move |cells| {
        let mut cells = cells.map_err(Failure::input)?;
        // The reader's position is where it began to look, before any blank lines.
        let line = cells.position().map_or(0, |start| {
            start.line()
                + text.bytes().skip(start.byte() as usize).take_while(|&byte| byte == b'\n').count() as u64
        });
        if delimiter == b' ' {
            cells = cells.iter().filter(|cell| !cell.is_empty()).collect();
        }
        Ok(Row { line, cells })
    });
    rows.filter(|row| row.as_ref().map_or(true, |row| row.filled().next().is_some()))
}

/// The delimiter that turns most of the text into numbers or, if there are none, into rows of one width.
pub fn detect_delimiter(text: &str) -> u8 {
    let sample = |delimiter| split(text, delimiter).take(SAMPLE_ROWS).flatten();
    let score = |delimiter| -> f64 {
        let rows = sample(delimiter).filter(|row| row.cells.len() > 1);
        rows.map(|row| row.numbers() as f64 / row.filled().count() as f64).sum()
    };
    // A title such as "Report 2024" must not split a file of one column, so that has a score too.
    let whole_lines = sample(ONE_COLUMN).filter(|row| row.numbers() == 1).count() as f64;
    let mut best = ONE_COLUMN;
    let mut best_score = (whole_lines - TIE_BREAK).max(0.0);
    for delimiter in DELIMITERS {
        let score = score(delimiter);
        if score > best_score {
            best = delimiter;
            best_score = score;
        }
    }
    let is_even = |&delimiter: &u8| {
        let widths: Vec<usize> = sample(delimiter).map(|row| row.cells.len()).collect();
        delimiter != b' ' && widths.iter().all(|&width| width > 1 && width == widths[0])
    };
    if best_score > 0.0 { best } else { DELIMITERS.into_iter().find(is_even).unwrap_or(ONE_COLUMN) }
}
