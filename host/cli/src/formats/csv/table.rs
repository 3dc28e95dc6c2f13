//! Tells a table's rows of data from what people put above and below them: titles, a header and notes.
//!
//! A row is left out only if it cannot be damaged data. Anything doubtful stays in, and is then refused by
//! line and column, or the doubt is reported.

use std::collections::BTreeMap;
use std::ops::Range;

use super::names;
use super::number::{is_missing, is_number};
use super::options::{Header, Options};
use super::rows::{Cell, Row, Splitter};
use crate::error::{Result, refuse};

/// The most rows, and the most columns, that notes name as left out.
pub const MAX_NOTES: usize = 10;

/// The rows that hold data, and the header above them.
pub struct Table<'a> {
    splitter: Splitter<'a>,
    /// The lines on which rows of data may start.
    lines: Range<u64>,
    has_comments: bool,
    pub header: Option<Row<'a>>,
    /// What was left out or assumed, for the user to see.
    pub notes: Vec<String>,
}

impl<'a> Table<'a> {
    /// All rows below `header`.
    fn below(splitter: Splitter<'a>, header: Option<Row<'a>>) -> Self {
        let first = header.map_or(0, |header| header.line + 1);
        Self { splitter, lines: first..u64::MAX, has_comments: false, header, notes: Vec::new() }
    }

    /// The rows of data.
    pub fn rows(&self) -> impl Iterator<Item = Row<'a>> + Clone + use<'a> {
        let Self { splitter, has_comments, header, lines: Range { start, end }, .. } = *self;
        // Files that were joined end to end repeat it.
        let is_header = move |row: Row| {
            header.is_some_and(|header| row.filled().eq(header.filled())) && !row.is_all_numbers()
        };
        let rows =
            splitter.rows().skip_while(move |row| row.line < start).take_while(move |row| row.line < end);
        rows.filter(move |&row| !(is_header(row) || has_comments && is_comment(row)))
    }

    /// The table under the first row that has a cell `name`.
    pub fn with_column(splitter: Splitter<'a>, name: &str) -> Result<Self> {
        match splitter.rows().find(|row| row.filled().any(|cell| cell == name)) {
            None => refuse!("no header has a column named {name:?}{}", names::suggest(splitter.rows(), name)),
            header => Ok(Self::below(splitter, header)),
        }
    }

    /// A table of strings, whose header looks like any other row.
    pub fn of_text(splitter: Splitter<'a>, input: &str, options: &Options) -> Result<Self> {
        let mut rows = splitter.rows();
        let (first, second) = (rows.next(), rows.next());
        let has_header = match (options.csv_header, first, second) {
            (Some(header), ..) => header == Header::Yes,
            (None, Some(first), Some(_)) if first.filled().eq([input]) => true,
            (None, Some(first), Some(_)) => refuse!(
                "the input takes strings, so line {} could be a header or data; \
                 say which with --csv-header yes or no",
                first.line
            ),
            (None, ..) => false,
        };
        Ok(Self::below(splitter, first.filter(|_| has_header)))
    }

    /// A table of numbers.
    pub fn of_numbers(splitter: Splitter<'a>, options: &Options) -> Result<Self> {
        let has_comments = splitter.text.contains('#');
        let rows = || splitter.rows().filter(move |&row| !(has_comments && is_comment(row)));
        let Some(typical) = median(rows().map(Row::numbers).filter(|&count| count > 0)) else {
            refuse!("it has no row of numbers")
        };
        let header = match options.csv_header {
            Some(Header::No) => None,
            Some(Header::Yes) => rows().find(|&row| is_wide(row, typical)),
            None => {
                let above_data = rows().take_while(|row| row.numbers() < typical);
                above_data.filter(|&row| is_words(row) && is_wide(row, typical)).last()
            }
        };
        let mut above_header = rows().take_while(|row| header.is_some_and(|header| row.line < header.line));
        if let Some(row) = above_header.find(|row| row.is_all_numbers() && row.numbers() > 1) {
            refuse!("line {} has numbers, but lies above the header; remove one or the other", row.line);
        }
        let mut table = Self { has_comments, ..Self::below(splitter, header) };
        table.leave_out_titles_and_footers(typical);
        if options.csv_header.is_none() && header.is_none() {
            table.check_numbered_header()?;
        }
        Ok(table)
    }

    /// `typical` is how many numbers a row of data has.
    fn leave_out_titles_and_footers(&mut self, typical: usize) {
        let has_header = self.header.is_some();
        let is_rule =
            |row: Row| has_header && row.filled().all(|cell| cell.trim_matches(['-', '=']).is_empty());
        let is_footer = |row: Row| is_words(row) && is_title(row, typical);
        let all = self.rows();
        let first = all.clone().find(|&row| !is_title(row, typical) && !is_rule(row));
        let start = first.map_or(u64::MAX, |row| row.line);
        let last = all.clone().filter(|&row| row.line >= start && !is_footer(row)).last();
        let end = last.map_or(start, |row| row.line + 1);

        let left_out =
            all.filter(|row| row.line >= end || row.line < start && (has_header || row.numbers() > 0));
        let notes = left_out.map(|row| format!("line {} is not data, and is left out", row.line));
        self.notes.extend(notes.take(MAX_NOTES));
        self.lines = start..end;
    }

    /// pandas names columns 0, 1, 2 and so on when they have no names, which looks like a row of data.
    fn check_numbered_header(&mut self) -> Result<()> {
        let mut rest = self.rows();
        let Some(first) = rest.next() else { return Ok(()) };
        let is_numbered = first.filled().enumerate().all(|(index, cell)| cell == index.to_string());
        let Some(second) = rest.clone().next().filter(|_| is_numbered && first.filled().count() > 1) else {
            return Ok(());
        };
        let doubt = format!("line {} counts up from 0, as the header that pandas writes does", first.line);
        if first.cell(0).is_empty() && !second.cell(0).is_empty() {
            self.header = Some(first);
            self.lines.start = second.line;
        } else if rest.flat_map(Row::filled).any(|cell| cell.contains(['.', ','])) {
            refuse!("{doubt}; say whether it is one with --csv-header yes or no");
        } else {
            self.notes.push(format!("{doubt}. It is read as data; if it is not, pass --csv-header yes"));
        }
        Ok(())
    }

    /// Its width, without empty cells at the right. A row that does not reach it is an error, since nothing
    /// says which of its cells is missing.
    pub fn width(&self) -> Result<usize> {
        let mut width = 0;
        let mut widest_line = None;
        let mut narrowest = usize::MAX;
        for row in self.rows() {
            let mut count = 0;
            for cell in row.cells() {
                count += 1;
                if count > width && !cell.is_empty() {
                    width = count;
                    widest_line = Some(row.line);
                }
            }
            narrowest = narrowest.min(count);
        }
        let Some(widest_line) = widest_line else { refuse!("it has no rows of data") };
        if narrowest < width
            && let Some(short) = self.rows().find(|row| row.width() < width)
        {
            refuse!("line {widest_line} has {width} cells, and line {} has {}", short.line, short.width());
        }
        Ok(width)
    }

    /// The cells of the header, if there is one.
    pub fn names(&self) -> impl Iterator<Item = Cell<'a>> + use<'a> {
        self.header.into_iter().flat_map(Row::cells)
    }

    /// A column's name; empty if it has none.
    pub fn name(&self, column: usize) -> Cell<'a> {
        self.names().nth(column).unwrap_or_default()
    }

    /// A column as messages name it.
    pub fn describe(&self, column: usize) -> String {
        match &*self.name(column) {
            "" => format!("column {}", column + 1),
            name => format!("column {} ({name:.40})", column + 1),
        }
    }
}

fn median(counts: impl Iterator<Item = usize>) -> Option<usize> {
    let mut occurrences = BTreeMap::<usize, usize>::new();
    for count in counts {
        *occurrences.entry(count).or_default() += 1;
    }
    let middle = occurrences.values().sum::<usize>() / 2;
    occurrences.into_iter().flat_map(|(count, times)| std::iter::repeat_n(count, times)).nth(middle)
}

fn is_word(cell: &str) -> bool {
    !is_number(cell) && !is_missing(cell)
}

fn is_words(row: Row) -> bool {
    row.filled().all(|cell| is_word(&cell))
}

/// An index column has no name, so its header is one cell short.
fn is_wide(row: Row, typical: usize) -> bool {
    row.filled().count() + usize::from(row.cell(0).is_empty()) >= typical
}

fn is_title(row: Row, typical: usize) -> bool {
    let starts_with_word =
        row.filled().take(1).all(|cell| cell.starts_with(|c: char| !c.is_ascii_digit()) && is_word(&cell));
    (is_words(row) || starts_with_word) && !is_wide(row, typical)
}

/// A spreadsheet's error, such as `#DIV/0!` or `#NAME?`, is no comment.
fn is_comment(row: Row) -> bool {
    let cell = row.cell(0);
    let is_error_code = cell.ends_with(['!', '?']) && !cell.contains(|c: char| c.is_lowercase() || c == ' ');
    cell.starts_with('#') && !cell.starts_with("#N/A") && !is_error_code
}
