//! CSV as people save it. Each row is one sample, and where a file has two readings the message says so.

mod layout;
mod number;
mod options;
mod rows;
#[cfg(test)]
mod tests;

use super::text::Text;
use crate::data::{Array, Class, Expected, Scalar};
use crate::error::{Failure, Result, refuse};
use layout::Table;
use number::Number;
pub use options::{Decimal, Header, Options};
use rows::{ONE_COLUMN, Row};

/// A header is looked for in this many rows.
const HEADER_ROWS: usize = 50;

/// Which part of a file an input takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    /// The column whose header is the input's name.
    OwnColumn,
}

/// What a table gives an input.
pub struct Reading {
    pub array: Array,
    /// What was left out or assumed, for the user to see.
    pub notes: Vec<String>,
}

/// Reads the table for the input `name`.
pub fn read(text: &Text, name: &str, part: Part, expected: &Expected, options: &Options) -> Result<Reading> {
    let numeric = expected.element.class() != Class::Text;
    if !numeric {
        text.require_unicode()?;
    }
    let (mut text, declared) = normalize(text)?;
    if numeric {
        // A quote opens a cell only as its first character, but people type a space before it.
        text = text.replace(", \"", ",\"").replace("; \"", ";\"");
    }
    let whole_column = part == Part::Whole && options.csv_columns.is_empty();
    let delimiter = match options.csv_delimiter.or(declared) {
        Some(delimiter) => delimiter,
        None if whole_column => choose_delimiter(&text, expected)?,
        None => rows::detect_delimiter(&text),
    };
    let rows: Vec<Row> = rows::split(&text, delimiter).collect::<Result<_>>()?;
    if let Some(row) = rows.iter().find(|row| numeric && row.has_swallowed_rows(delimiter)) {
        refuse!("line {}: a quote is not closed, and takes in the rows below it", row.line);
    }
    let names = if part == Part::OwnColumn { &[name.to_string()] } else { &options.csv_columns[..] };
    let mut table = match names.iter().find(|name| part == Part::OwnColumn || name.parse::<usize>().is_err())
    {
        Some(name) => Table::with_column(rows, name)?,
        None if numeric => Table::of_numbers(rows, options)?,
        None => Table::of_text(rows, name, options)?,
    };
    let columns = if whole_column {
        table.data_columns(numeric, expected.row_length())?
    } else {
        table.named_columns(names)?
    };
    let decimal = match options.csv_decimal {
        Some(Decimal::Point) => Some('.'),
        Some(Decimal::Comma) => Some(','),
        None if numeric => detect_decimal(&table, delimiter),
        None => None,
    };
    let mut array = Array::empty(expected.element);
    for row in &table.rows {
        for &column in &columns {
            let value = if numeric {
                read_number(row.cell(column), decimal, expected)
            } else {
                Ok(Scalar::Text(row.cells[column].into()))
            };
            let place = |failure: Failure| {
                failure.within(format_args!("line {}, {}", row.line, table.describe(column)))
            };
            array.push(value.map_err(place)?).map_err(place)?;
        }
    }
    let Some(shape) = expected.shape_of_table(table.rows.len(), columns.len()) else {
        refuse!(
            "the model expects {expected}, and the table has {} row(s) of {} column(s). \
             --csv-columns chooses columns, and --shape gives the values another shape",
            table.rows.len(),
            columns.len()
        );
    };
    Ok(Reading { array: array.reshape(shape)?, notes: table.notes })
}

/// Excel's first line `sep=;` names the delimiter. The line is left blank, so that others keep their numbers.
fn take_declared_delimiter(text: &mut String) -> Option<u8> {
    let line = text.lines().next()?;
    let &[delimiter] = line.trim_matches('"').strip_prefix("sep=")?.as_bytes() else { return None };
    text.drain(..line.len());
    Some(delimiter)
}

/// Like [`rows::detect_delimiter`], but lets the model say whether `1,5` is one number or two.
fn choose_delimiter(text: &str, expected: &Expected) -> Result<u8> {
    let delimiter = rows::detect_delimiter(text);
    let lines = || rows::split(text, ONE_COLUMN).flatten();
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

/// The decimal mark that the clear numbers agree on or, if none has one, that goes with the delimiter.
fn detect_decimal(table: &Table, delimiter: u8) -> Option<char> {
    let mut shown = Vec::new();
    let mut doubtful = Vec::new();
    for number in table.rows.iter().flat_map(Row::filled).filter_map(Number::parse) {
        let (marks, mark) = match number {
            Number::Clear { decimal: Some(mark), .. } => (&mut shown, mark),
            Number::Ambiguous { mark, .. } => (&mut doubtful, mark),
            Number::Clear { .. } => continue,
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

fn read_number(cell: &str, decimal: Option<char>, expected: &Expected) -> Result<Scalar> {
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
    Scalar::from_number(&plain, expected.element)
        .ok_or_else(|| Failure::input(format!("{cell:.40} is too large")))
}

/// The cells of the first rows, among which the header is.
pub fn header_candidates(text: &Text) -> Vec<String> {
    let Ok((text, declared)) = normalize(text) else { return Vec::new() };
    let rows = rows::split(&text, declared.unwrap_or_else(|| rows::detect_delimiter(&text))).flatten();
    rows.take(HEADER_ROWS).flat_map(|row| row.filled().map(String::from).collect::<Vec<_>>()).collect()
}

/// The text with plain line ends, and the delimiter that it declares.
fn normalize(text: &Text) -> Result<(String, Option<u8>)> {
    let mut text = text.content.trim_end_matches(['\x1a', '\0']).replace("\r\n", "\n").replace('\r', "\n");
    if text.contains('\0') {
        refuse!("it is binary data in no known format; inputs are .npy, .npz, .pb, JSON or CSV");
    }
    let declared = take_declared_delimiter(&mut text);
    Ok((text, declared))
}
