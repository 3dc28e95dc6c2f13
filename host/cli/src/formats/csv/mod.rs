//! CSV as people save it. Each row is one sample, and where a file has two readings the message says so.

mod columns;
mod names;
mod number;
mod options;
mod rows;
mod table;
#[cfg(test)]
mod tests;
mod totals;

use super::{Names, Text};
use crate::data::{Array, Builder, Class, Element, Expected, Scalar};
use crate::error::{Failure, Result, refuse};
use columns::Columns;
use number::Number;
pub use options::{Decimal, Header, Options};
use rows::{ONE_COLUMN, Row, Splitter};
use table::Table;
use totals::Labels;

/// Which part of a file an input takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Part<'a> {
    Whole,
    /// The column with this header.
    Column(&'a str),
}

/// What a table gives an input.
pub struct Reading {
    pub array: Array,
    /// What was left out or assumed, for the user to see.
    pub notes: Vec<String>,
}

/// The text of a CSV file, with plain line ends.
pub struct Sheet {
    text: Text,
    declared_delimiter: Option<u8>,
}

impl Sheet {
    pub fn new(mut text: Text) -> Result<Self> {
        text.content.truncate(text.content.trim_end_matches(['\x1a', '\0']).len());
        if text.content.contains('\0') {
            refuse!("it is binary data in no known format; inputs are .npy, .npz, .pb, JSON or CSV");
        }
        text.content = with_plain_line_ends(text.content);
        let declared_delimiter = take_declared_delimiter(&mut text.content);
        Ok(Self { text, declared_delimiter })
    }

    /// Which of `inputs` have a column.
    pub fn names(&self, inputs: &[&str], options: &Options) -> Result<Names> {
        names::match_inputs(self.splitter(false, options, |text| Ok(text.detect_delimiter()))?, inputs)
    }

    /// Reads the table for the input `name`. The array still has to be [fitted](Expected::fit).
    pub fn read(&self, name: &str, part: Part, expected: &Expected, options: &Options) -> Result<Reading> {
        let numeric = expected.element.class() != Class::Text;
        if !numeric {
            self.text.require_unicode()?;
        }
        let wanted = match part {
            Part::Column(header) => &[header.to_string()],
            Part::Whole => &options.csv_columns[..],
        };
        let splitter = self.splitter(numeric, options, |text| match wanted {
            [] => choose_delimiter(text, expected),
            _ => Ok(text.detect_delimiter()),
        })?;
        if numeric && let Some(row) = splitter.rows().find(|row| row.has_swallowed_rows()) {
            refuse!("line {}: a quote is not closed, and takes in the rows below it", row.line);
        }
        let mut table = match wanted.iter().find(|name| part != Part::Whole || name.parse::<usize>().is_err())
        {
            Some(header) => Table::with_column(splitter, header)?,
            None if numeric => Table::of_numbers(splitter, options)?,
            None => Table::of_text(splitter, name, options)?,
        };
        if let Part::Column(header) = part
            && header != name
        {
            table.notes.push(format!("the column {header:?} is read as the input {name:?}"));
        }
        let columns = match wanted {
            [] => Columns::of_data(&mut table, numeric, expected.row_length())?,
            _ => Columns::named(&table, wanted)?,
        };
        let array = if numeric {
            read_numbers(&mut table, &columns, splitter.delimiter, expected.element, options)?
        } else {
            read_cells(&table, &columns, expected.element, |cell| Ok(Scalar::Text(cell.into())))?
        };
        let (rows, columns) = (table.rows().count(), columns.count());
        let Some(shape) = expected.shape_of_table(rows, columns) else {
            refuse!(
                "the model expects {expected}, and the table has {rows} row(s) of {columns} column(s). \
                 --csv-columns chooses columns, and --shape gives the values another shape"
            );
        };
        Ok(Reading { array: array.reshape(shape)?, notes: table.notes })
    }

    /// `detect` finds the delimiter if neither the user nor the file names one.
    fn splitter(
        &self,
        numeric: bool,
        options: &Options,
        detect: impl FnOnce(Splitter) -> Result<u8>,
    ) -> Result<Splitter<'_>> {
        let text =
            Splitter { text: &self.text.content, delimiter: ONE_COLUMN, allows_space_before_quote: numeric };
        let named = options.csv_delimiter.or(self.declared_delimiter);
        Ok(text.with_delimiter(named.map_or_else(|| detect(text), Ok)?))
    }
}

fn with_plain_line_ends(text: String) -> String {
    let mut bytes = text.into_bytes();
    let mut follows_return = false;
    bytes.retain_mut(|byte| {
        let is_second_half = follows_return && *byte == b'\n';
        follows_return = *byte == b'\r';
        if follows_return {
            *byte = b'\n';
        }
        !is_second_half
    });
    String::from_utf8(bytes).expect("only ASCII characters changed")
}

/// Excel's first line `sep=;` names the delimiter. The line is left blank, so that others keep their numbers.
fn take_declared_delimiter(text: &mut String) -> Option<u8> {
    let line = text.lines().next()?;
    let &[delimiter] = line.trim_matches('"').strip_prefix("sep=")?.as_bytes() else { return None };
    text.drain(..line.len());
    Some(delimiter)
}

/// Like [`Splitter::detect_delimiter`], but lets the model say whether `1,5` is one number or two.
fn choose_delimiter(text: Splitter, expected: &Expected) -> Result<u8> {
    let delimiter = text.detect_delimiter();
    let lines = || text.with_delimiter(ONE_COLUMN).rows();
    if expected.element.class() == Class::Text {
        let is_list =
            expected.row_length() == Some(1) || expected.rank() == Some(1) && lines().nth(1).is_some();
        return Ok(if is_list || delimiter == b' ' { ONE_COLUMN } else { delimiter });
    }
    let mut data = lines().skip_while(|row| row.numbers() == 0);
    if delimiter != b',' || expected.element.class() != Class::Float {
        return Ok(delimiter);
    }
    let Some(first) = data.next() else { return Ok(delimiter) };
    let mut count = 1;
    for row in data {
        if row.numbers() != 1 {
            return Ok(delimiter);
        }
        count += 1;
    }
    match (expected.shape_of_table(count, 1), expected.shape_of_table(count, 2)) {
        (Some(_), None) => Ok(ONE_COLUMN),
        (Some(_), Some(_)) if expected.rank() == Some(1) => refuse!(
            "line {}: {:?} is one number with a decimal comma, or two numbers; \
             say which with --csv-delimiter none or --csv-delimiter ,",
            first.line,
            first.cell(0)
        ),
        _ => Ok(delimiter),
    }
}

fn read_numbers(
    table: &mut Table,
    columns: &Columns,
    delimiter: u8,
    element: Element,
    options: &Options,
) -> Result<Array> {
    let decimal = match options.csv_decimal {
        Some(Decimal::Point) => Some('.'),
        Some(Decimal::Comma) => Some(','),
        None => detect_decimal(table, delimiter),
    };
    let labels = if options.csv_keep_totals { None } else { Some(Labels::check(table, columns)?) };
    let array = read_cells(table, columns, element, |cell| read_number(rows::trim(cell), decimal, element))?;
    if let Some(labels) = labels {
        table.notes.extend(labels.weigh(&array, columns.count())?);
    }
    Ok(array)
}

fn read_cells(
    table: &Table,
    columns: &Columns,
    element: Element,
    read: impl Fn(&str) -> Result<Scalar>,
) -> Result<Array> {
    let mut values = Builder::new(element);
    for row in table.rows() {
        columns.visit(row, |column, cell| {
            let outcome = read(cell).and_then(|value| values.push(value));
            outcome.map_err(|failure| {
                failure.within(format_args!("line {}, {}", row.line, table.describe(column)))
            })
        })?;
    }
    Ok(values.finish())
}

/// The decimal mark that the clear numbers agree on or, if none has one, that goes with the delimiter.
fn detect_decimal(table: &Table, delimiter: u8) -> Option<char> {
    let mut shown = Vec::new();
    let mut doubtful = Vec::new();
    for cell in table.rows().flat_map(Row::filled) {
        let (marks, mark) = match Number::parse(&cell) {
            Some(Number::Clear { decimal: Some(mark), .. }) => (&mut shown, mark),
            Some(Number::Ambiguous { mark, .. }) => (&mut doubtful, mark),
            _ => continue,
        };
        if !marks.contains(&mark) {
            marks.push(mark);
        }
    }
    let usual = if delimiter == b';' { ',' } else { '.' };
    match shown[..] {
        [mark] => Some(mark),
        [] if doubtful == [usual] => Some(usual),
        _ => None,
    }
}

fn read_number(cell: &str, decimal: Option<char>, element: Element) -> Result<Scalar> {
    let plain = match Number::parse(cell) {
        Some(number) => number.plain(decimal),
        None if cell.is_empty() || number::is_missing(cell) => {
            refuse!("the value is missing; fill it in, or write nan if the model takes that")
        }
        None => refuse!("expected a number, found {:?}", format!("{cell:.40}")),
    };
    let Some(plain) = plain else {
        refuse!(
            "{cell:?} has a decimal mark or a thousands separator; \
             say which with --csv-decimal point or comma"
        )
    };
    Scalar::from_number(&plain, element).ok_or_else(|| Failure::input(format!("{cell:.40} is too large")))
}
