//! CSV as people save it. Each row is one sample, and where a file has two readings the message says so.

mod layout;
mod number;
mod rows;
#[cfg(test)]
mod tests;

use clap::ValueEnum;

use super::Text;
use crate::data::{Array, Class, Expected, Scalar};
use crate::error::{Failure, Result, refuse};
use layout::Table;
use number::Number;
use rows::{ONE_COLUMN, Row};

/// Settles what a file leaves open.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "CSV inputs (detected unless given)")]
#[group(id = "csv")]
pub struct Options {
    /// Whether the table starts with a header
    #[arg(long, value_name = "yes|no", hide_possible_values = true)]
    pub csv_header: Option<Header>,
    /// The character between cells, or "tab", "space" or "none"
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    pub csv_delimiter: Option<u8>,
    /// The decimal mark
    #[arg(long, value_name = "point|comma", hide_possible_values = true)]
    pub csv_decimal: Option<Decimal>,
    /// The columns to read, in order, by name or by number from 1
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub csv_columns: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Header {
    Yes,
    No,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Decimal {
    #[value(alias = ".")]
    Point,
    #[value(alias = ",")]
    Comma,
}

fn parse_delimiter(text: &str) -> std::result::Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        b"none" => Ok(ONE_COLUMN),
        &[byte] if !b"\"\n\r".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, tab, space or none"),
    }
}

/// Which part of a file an input takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Whole,
    /// The column whose header is the input's name.
    OwnColumn,
}

/// Reads the table for the input `name`, and gives notes on what was left out.
pub fn read(
    text: &Text,
    name: &str,
    part: Part,
    expected: &Expected,
    options: &Options,
) -> Result<(Array, Vec<String>)> {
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
            value.and_then(|value| array.push(value)).map_err(place)?;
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
    Ok((array.reshape(shape)?, table.notes))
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
    if !data.all(|row| (row.numbers() == 1).then(|| count += 1).is_some()) {
        return Ok(delimiter);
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
    let (mut shown, mut doubtful) = (Vec::new(), Vec::new());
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
    rows.take(50).flat_map(|row| row.filled().map(String::from).collect::<Vec<_>>()).collect()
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
