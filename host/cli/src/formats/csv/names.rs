//! Finds the columns that have the names of a model's inputs. Exporters rewrite names, so that the column
//! `Net income` becomes the input `net_income`.

use super::number::is_number;
use super::rows::{Row, Splitter};
use crate::error::{Result, refuse};
use crate::formats::Names;

/// A header is looked for in this many rows.
const HEADER_ROWS: usize = 50;

/// Whether two names differ only in case, spaces and punctuation.
fn are_alike(cell: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase)
    }
    letters(cell).eq(letters(name)) && letters(name).next().is_some() && !is_number(cell)
}

/// The end of a message about a `name` that no column has; empty if none comes near.
pub fn suggest<'a>(rows: impl Iterator<Item = Row<'a>>, name: &str) -> String {
    let near =
        rows.take(HEADER_ROWS).flat_map(Row::filled).find(|cell| cell != name && are_alike(cell, name));
    near.map_or(String::new(), |cell| format!(", but one is named {cell:?}"))
}

/// Gives each input the column of its name or, failing that, the one of the header that is named alike.
pub fn match_inputs(splitter: Splitter, inputs: &[&str]) -> Result<Names> {
    let rows: Vec<Row> = splitter.rows().take(HEADER_ROWS).collect();
    let matches = |row: &Row| {
        inputs
            .iter()
            .filter(|&&input| row.filled().any(|cell| cell == input || are_alike(&cell, input)))
            .count()
    };
    // Of equals, the last is the maximum, and the header is the first.
    let header = rows.iter().rev().copied().max_by_key(matches);
    let headings = || header.into_iter().flat_map(Row::filled).filter(|cell| !is_number(cell));

    let mut taken: Vec<(String, String)> = Vec::new();
    for &input in inputs {
        if rows.iter().any(|row| row.filled().any(|cell| cell == input)) {
            taken.push((input.into(), input.into()));
            continue;
        }
        let mut alike = headings().filter(|cell| are_alike(cell, input) && !inputs.contains(&&**cell));
        let Some(heading) = alike.next() else { continue };
        if let Some(second) = alike.next() {
            refuse!(
                "the columns {heading:?} and {second:?} could both be the input {input:?}; give one its name"
            );
        }
        if let Some((rival, _)) = taken.iter().find(|(_, own)| *own == heading) {
            refuse!("the column {heading:?} could be the input {rival:?} or {input:?}; give it one's name");
        }
        taken.push((input.into(), heading.into()));
    }
    Ok(Names::new(taken, headings()))
}
