//! Tells a table's data from what people put around it: titles, a header, notes, an index and labels.
//!
//! A row or column is left out only if it cannot be damaged data. Anything doubtful stays in, and is then
//! refused by line and column, or the doubt is reported.

use super::number::{Number, is_missing};
use super::options::{Header, Options};
use super::rows::Row;
use crate::error::{Failure, Result, refuse};

/// The rows that hold data, and the header above them.
pub struct Table {
    pub header: Option<Row>,
    pub rows: Vec<Row>,
    /// What was left out or assumed, for the user to see.
    pub notes: Vec<String>,
}

impl Table {
    /// Takes the row at `header` as the header, and drops the rows above it.
    fn below(mut rows: Vec<Row>, header: Option<usize>) -> Self {
        let data = rows.split_off(header.map_or(0, |index| index + 1));
        let header = rows.pop();
        let mut rows = data;
        if let Some(header) = &header {
            // Files that were joined end to end repeat it.
            rows.retain(|row| !row.filled().eq(header.filled()) || row.numbers() == row.filled().count());
        }
        Self { header, rows, notes: Vec::new() }
    }

    /// The table under the first row that has a cell `name`.
    pub fn with_column(rows: Vec<Row>, name: &str) -> Result<Self> {
        match rows.iter().position(|row| row.filled().any(|cell| cell == name)) {
            None => refuse!("no header has a column named {name:?}"),
            header => Ok(Self::below(rows, header)),
        }
    }

    /// A table of strings, whose header looks like any other row.
    pub fn of_text(rows: Vec<Row>, input: &str, options: &Options) -> Result<Self> {
        let has_header = match (options.csv_header, &rows[..]) {
            (Some(header), _) => header == Header::Yes,
            (None, [first, _, ..]) if first.filled().eq([input]) => true,
            (None, [first, _, ..]) => refuse!(
                "the input takes strings, so line {} could be a header or data; \
                 say which with --csv-header yes or no",
                first.line
            ),
            (None, _) => false,
        };
        Ok(Self::below(rows, has_header.then_some(0)))
    }

    /// A table of numbers.
    pub fn of_numbers(mut rows: Vec<Row>, options: &Options) -> Result<Self> {
        rows.retain(|row| {
            !row.cell(0).starts_with('#') || row.cell(0).starts_with("#N/A") || is_error_code(row)
        });
        let mut counts: Vec<usize> = rows.iter().map(Row::numbers).filter(|&count| count > 0).collect();
        counts.sort_unstable();
        let Some(&typical) = counts.get(counts.len() / 2) else { refuse!("it has no row of numbers") };
        let is_words = |row: &Row| row.numbers() == 0 && !row.filled().any(is_missing);
        // An index column has no name, so its header is one cell short.
        let is_wide = |row: &Row| row.filled().count() + usize::from(row.cell(0).is_empty()) >= typical;
        let is_title = |row: &Row| {
            let starts_with_word = row.filled().take(1).all(|cell| {
                cell.starts_with(|c: char| !c.is_ascii_digit())
                    && Number::parse(cell).is_none()
                    && !is_missing(cell)
            });
            !is_wide(row) && (is_words(row) || starts_with_word)
        };
        let first_full = rows.iter().position(|row| row.numbers() >= typical).unwrap_or(0);
        let header = match options.csv_header {
            Some(Header::No) => None,
            Some(Header::Yes) => rows.iter().position(is_wide),
            None => rows[..first_full].iter().rposition(|row| is_words(row) && is_wide(row)),
        };
        if let Some(row) = rows[..header.unwrap_or(0)]
            .iter()
            .find(|row| row.numbers() == row.filled().count() && row.numbers() > 1)
        {
            refuse!("line {} has numbers, but lies above the header; remove one or the other", row.line);
        }
        let mut table = Self::below(rows, header);
        let is_rule =
            |row: &Row| header.is_some() && row.filled().all(|cell| cell.trim_matches(['-', '=']).is_empty());
        let titles = table.rows.iter().take_while(|row| is_title(row) || is_rule(row)).count();
        let footers =
            table.rows[titles..].iter().rev().take_while(|row| is_title(row) && is_words(row)).count();
        let mut skipped = table.rows.split_off(table.rows.len() - footers);
        skipped.extend(table.rows.drain(..titles).filter(|row| header.is_some() || row.numbers() > 0));
        table
            .notes
            .extend(skipped.iter().map(|row| format!("line {} is not data, and is left out", row.line)));
        if options.csv_header.is_none() && header.is_none() {
            table.check_numbered_header()?;
        }
        Ok(table)
    }

    /// pandas names columns 0, 1, 2 and so on when they have no names, which looks like a row of data.
    fn check_numbered_header(&mut self) -> Result<()> {
        let [first, rest @ ..] = &self.rows[..] else { return Ok(()) };
        let is_numbered = first.filled().enumerate().all(|(index, cell)| cell == index.to_string());
        if rest.is_empty() || first.filled().count() < 2 || !is_numbered {
            return Ok(());
        }
        let doubt = format!("line {} counts up from 0, as the header that pandas writes does", first.line);
        if first.cell(0).is_empty() && !rest[0].cell(0).is_empty() {
            self.header = Some(self.rows.remove(0));
        } else if rest.iter().flat_map(Row::filled).any(|cell| cell.contains(['.', ','])) {
            refuse!("{doubt}; say whether it is one with --csv-header yes or no");
        } else {
            self.notes.push(format!("{doubt}. It is read as data; if it is not, pass --csv-header yes"));
        }
        Ok(())
    }

    /// The columns that `names` give, each by its header or its number from 1.
    pub fn named_columns(&self, names: &[String]) -> Result<Vec<usize>> {
        let width = self.rows.iter().map(|row| row.cells.len()).max().unwrap_or(0);
        let find = |name: &String| {
            let by_name = (0..width).find(|&column| self.name(column) == name);
            by_name.or_else(|| name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < width))
        };
        let missing =
            |name| Failure::input(format!("none of its {width} columns has the name or number {name:?}"));
        self.check_widths()?;
        names.iter().map(|name| find(name).ok_or_else(|| missing(name))).collect()
    }

    /// The columns that hold data. `expected` is how many the model takes, if it says.
    pub fn data_columns(&mut self, numeric: bool, expected: Option<usize>) -> Result<Vec<usize>> {
        let mut is_used = vec![false; self.check_widths()?];
        for row in self.rows.iter().chain(&self.header) {
            for (column, used) in is_used.iter_mut().enumerate().take(row.cells.len()) {
                *used |= !row.cell(column).is_empty();
            }
        }
        let first = is_used.iter().position(|&used| used).unwrap_or(0);
        let has_header = self.header.is_some();
        let mut columns: Vec<usize> =
            (first..is_used.len()).filter(|&column| is_used[column] || !has_header).collect();
        // pandas and R put row names in a first column that has no name.
        if has_header
            && columns.len() > 1
            && expected != Some(columns.len())
            && ["", "Unnamed: 0"].contains(&self.name(first))
        {
            columns.remove(0);
            self.notes.push(format!("column {} has no name, and is left out as an index", first + 1));
        }
        if expected.is_none_or(|expected| expected > columns.len()) && !self.name(is_used.len()).is_empty() {
            refuse!("{} has no values", self.describe(is_used.len()));
        }
        let is_label = |&column: &usize| {
            let mut cells = self.rows.iter().map(|row| row.cell(column));
            cells.clone().all(|cell| Number::parse(cell).is_none())
                && cells.any(|cell| !cell.is_empty() && !is_missing(cell))
        };
        let (labels, numbers): (Vec<usize>, Vec<usize>) = columns.iter().copied().partition(is_label);
        if !numeric || expected != Some(numbers.len()) {
            return Ok(columns);
        }
        for column in labels {
            self.notes.push(format!("{} has no numbers, and is left out", self.describe(column)));
        }
        Ok(numbers)
    }

    /// The table's width, without empty cells at the right. A row that does not reach it is an error, since
    /// nothing says which of its cells is missing.
    fn check_widths(&self) -> Result<usize> {
        let used = |row: &Row| {
            (0..row.cells.len()).rfind(|&column| !row.cell(column).is_empty()).map_or(0, |last| last + 1)
        };
        let Some(widest) = self.rows.iter().rev().max_by_key(|row| used(row)) else {
            refuse!("it has no rows of data")
        };
        let width = used(widest);
        if let Some(short) = self.rows.iter().find(|row| row.cells.len() < width) {
            refuse!(
                "line {} has {width} cells, and line {} has {}",
                widest.line,
                short.line,
                short.cells.len()
            );
        }
        Ok(width)
    }

    fn name(&self, column: usize) -> &str {
        self.header.as_ref().map_or("", |header| header.cell(column))
    }

    /// A column as messages name it.
    pub fn describe(&self, column: usize) -> String {
        match self.name(column) {
            "" => format!("column {}", column + 1),
            name => format!("column {} ({name:.40})", column + 1),
        }
    }
}

/// Whether a row starts with a spreadsheet's error, such as `#DIV/0!` or `#NAME?`, and so is no comment.
fn is_error_code(row: &Row) -> bool {
    let cell = row.cell(0);
    cell.ends_with(['!', '?']) && !cell.contains(|c: char| c.is_lowercase() || c == ' ')
}
