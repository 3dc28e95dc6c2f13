//! Splits text into rows of cells, and finds out which delimiter does that.
//!
//! Rows and cells are slices of the text, found anew at each pass. Keeping them would take many times the
//! file's size, and so would the `csv` crate's record of one long row.

use std::borrow::Cow;
use std::iter;

use super::number::is_number;

/// Tried in this order. A comma comes late, since it may also be a decimal mark.
const DELIMITERS: [u8; 5] = *b"\t;|, ";

/// A delimiter that text does not have, for a file of one column.
pub const ONE_COLUMN: u8 = 0;

/// How many rows decide the delimiter.
const SAMPLE_ROWS: usize = 200;

/// Taken off the score of a single column, so that a delimiter which does as well wins.
const TIE_BREAK: f64 = 0.01;

/// A cell's text, without its quotes.
pub type Cell<'a> = Cow<'a, str>;

/// Text whose lines end in `\n`, and the way to split it.
#[derive(Clone, Copy, Debug)]
pub struct Splitter<'a> {
    pub text: &'a str,
    /// An ASCII character. A space stands for any run of spaces.
    pub delimiter: u8,
    /// A quote opens a cell only as its first character, but people type a space before it.
    pub allows_space_before_quote: bool,
}

/// A cell as it is written.
struct Written<'a> {
    /// What is between its quotes, where a quote is doubled.
    quoted: &'a str,
    /// What follows them, or all of a cell that has none.
    bare: &'a str,
    /// The text from the delimiter or line end that ends it.
    rest: &'a str,
}

impl<'a> Splitter<'a> {
    pub fn with_delimiter(self, delimiter: u8) -> Self {
        Self { delimiter, ..self }
    }

    /// The rows that are not blank.
    pub fn rows(self) -> impl Iterator<Item = Row<'a>> + Clone {
        let mut rest = self.text;
        let mut line = 1;
        let rows = iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let (text, after) = rest.split_at(self.row_length(rest));
            let row = Row { line, content: Self { text, ..self } };
            line += 1 + text.matches('\n').count() as u64;
            rest = after.strip_prefix('\n').unwrap_or(after);
            Some(row)
        });
        rows.filter(|row| row.filled().next().is_some())
    }

    fn row_length(self, text: &str) -> usize {
        let first_line = text.split_once('\n').map_or(text, |(line, _)| line);
        if !first_line.contains('"') {
            return first_line.len();
        }
        let mut rest = self.first_cell(text).rest;
        while let Some(next) = rest.strip_prefix(char::from(self.delimiter)) {
            rest = self.first_cell(next).rest;
        }
        text.len() - rest.len()
    }

    fn first_cell(self, text: &str) -> Written<'_> {
        let (quoted, after) = match text.as_bytes() {
            [b'"', ..] => split_at_closing_quote(&text[1..]),
            [b' ', b'"', ..] if self.allows_space_before_quote && b",;".contains(&self.delimiter) => {
                split_at_closing_quote(&text[2..])
            }
            _ => ("", text),
        };
        let end = after.bytes().position(|byte| byte == self.delimiter || byte == b'\n');
        let (bare, rest) = after.split_at(end.unwrap_or(after.len()));
        Written { quoted, bare, rest }
    }

    /// The delimiter that turns most of the text into numbers or, if there are none, into rows of one width.
    pub fn detect_delimiter(self) -> u8 {
        let sample = |delimiter| self.with_delimiter(delimiter).rows().take(SAMPLE_ROWS);
        let score = |delimiter| -> f64 {
            let rows = sample(delimiter).filter(|row| row.exact_cells().nth(1).is_some());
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
            let widths: Vec<usize> = sample(delimiter).map(Row::width).collect();
            delimiter != b' ' && widths.iter().all(|&width| width > 1 && width == widths[0])
        };
        if best_score > 0.0 { best } else { DELIMITERS.into_iter().find(is_even).unwrap_or(ONE_COLUMN) }
    }
}

/// The text before and after the first quote that is not doubled. One that is never closed takes in all.
fn split_at_closing_quote(text: &str) -> (&str, &str) {
    let mut searched = 0;
    while let Some(distance) = text[searched..].find('"') {
        let quote = searched + distance;
        if !text[quote + 1..].starts_with('"') {
            return (&text[..quote], &text[quote + 1..]);
        }
        searched = quote + 2;
    }
    (text, "")
}

/// A row that is not blank.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// Where it starts, from 1.
    pub line: u64,
    content: Splitter<'a>,
}

impl<'a> Row<'a> {
    /// Its cells, with any spaces around them.
    pub fn exact_cells(self) -> impl Iterator<Item = Cell<'a>> {
        let mut unread = Some(self.content.text);
        let cells = iter::from_fn(move || {
            let Written { quoted, bare, rest } = self.content.first_cell(unread?);
            unread = rest.get(1..);
            Some(match (quoted, bare) {
                ("", _) => bare.into(),
                (_, "") if !quoted.contains('"') => quoted.into(),
                _ => (quoted.replace("\"\"", "\"") + bare).into(),
            })
        });
        cells.filter(move |cell: &Cell<'a>| self.content.delimiter != b' ' || !cell.is_empty())
    }

    /// Its cells, trimmed.
    pub fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        self.exact_cells().map(|cell| match cell {
            Cow::Borrowed(text) => trim(text).into(),
            Cow::Owned(text) => trim(&text).to_owned().into(),
        })
    }

    /// One trimmed cell; empty past the row's end. It reads all the cells before it.
    pub fn cell(self, column: usize) -> Cell<'a> {
        self.cells().nth(column).unwrap_or_default()
    }

    /// The cells that are not empty.
    pub fn filled(self) -> impl Iterator<Item = Cell<'a>> {
        self.cells().filter(|cell| !cell.is_empty())
    }

    /// How many cells it has.
    pub fn width(self) -> usize {
        self.exact_cells().count()
    }

    /// How many cells hold a number.
    pub fn numbers(self) -> usize {
        self.filled().filter(|cell| is_number(cell)).count()
    }

    pub fn is_all_numbers(self) -> bool {
        self.filled().all(|cell| is_number(&cell))
    }

    /// Whether a quoted cell runs on over lines of numbers, which would otherwise be lost with it.
    pub fn has_swallowed_rows(self) -> bool {
        let is_data = |line: &str| {
            let cells = line.split(char::from(self.content.delimiter));
            2 * cells.clone().filter(|cell| is_number(trim(cell))).count() > cells.count()
        };
        self.content.text.contains('\n') && self.exact_cells().any(|cell| cell.lines().skip(1).any(is_data))
    }
}

pub fn trim(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}' || c == '\u{feff}')
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn any_text_is_split_as_the_csv_crate_splits_it(text in vec(select(&["a", "é", ",", "\"", "\n", " "]), 0..24)) {
            let text = text.concat();
            let reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(text.as_bytes());
            let mut expected: Vec<Vec<String>> =
                reader.into_records().map(|record| record.unwrap().iter().map(String::from).collect()).collect();
            expected.retain(|row| row.iter().any(|cell| !trim(cell).is_empty()));
            let rows = Splitter { text: &text, delimiter: b',', allows_space_before_quote: false }.rows();
            let found: Vec<Vec<String>> = rows.map(|row| row.exact_cells().map(String::from).collect()).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
