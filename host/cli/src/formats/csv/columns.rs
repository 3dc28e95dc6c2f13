//! Tells a table's columns of data from an index and labels.
//!
//! A column is left out only if it cannot be damaged data.

use std::iter;

use super::names;
use super::number::{is_missing, is_number};
use super::rows::{Cell, Row};
use super::table::{MAX_NOTES, Table};
use crate::error::{Failure, Result, refuse};

/// The most columns that a message spells out for `--csv-columns`.
const MAX_SUGGESTED: usize = 30;

/// The columns that an input takes.
pub struct Columns {
    /// For each column of the table, up to the last that is taken.
    is_taken: Vec<bool>,
    /// The order that the user gave, if it is not simply the file's.
    order: Option<Vec<usize>>,
}

/// What a cell holds. A column holds the greatest of its cells'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Content {
    Empty,
    Missing,
    Word,
    Number,
}

impl Content {
    fn of(cell: &str) -> Self {
        match cell {
            "" => Self::Empty,
            _ if is_number(cell) => Self::Number,
            _ if is_missing(cell) => Self::Missing,
            _ => Self::Word,
        }
    }

    fn of_columns(table: &Table) -> Result<Vec<Self>> {
        let mut contents = vec![Self::Empty; table.width()?];
        for row in table.rows() {
            for (content, cell) in contents.iter_mut().zip(row.cells()) {
                if *content != Self::Number {
                    *content = Self::of(&cell).max(*content);
                }
            }
        }
        Ok(contents)
    }
}

impl Columns {
    /// The columns that `wanted` gives, each by its header or its number from 1.
    pub fn named(table: &Table, wanted: &[String]) -> Result<Self> {
        let width = table.rows().map(Row::width).max().unwrap_or(0);
        let find = |name: &String| {
            let by_name = table.names().take(width).position(|own| own == *name);
            let by_number = || name.parse::<usize>().ok()?.checked_sub(1).filter(|&column| column < width);
            by_name.or_else(by_number).ok_or_else(|| {
                let hint = names::suggest(table.header.into_iter(), name);
                Failure::input(format!("none of its {width} columns has the name or number {name:?}{hint}"))
            })
        };
        table.width()?;
        let order: Vec<usize> = wanted.iter().map(find).collect::<Result<_>>()?;
        let mut is_taken = vec![false; order.iter().max().map_or(0, |last| last + 1)];
        for &column in &order {
            is_taken[column] = true;
        }
        Ok(Self { is_taken, order: Some(order) })
    }

    /// The columns that hold data. `expected` is how many the model takes, if it says.
    pub fn of_data(table: &mut Table, numeric: bool, expected: Option<usize>) -> Result<Self> {
        let contents = Content::of_columns(table)?;
        let is_named = table.names().map(|name| !name.is_empty()).chain(iter::repeat(false));
        let is_used =
            contents.iter().zip(is_named).map(|(&content, named)| named || content != Content::Empty);
        let mut columns = Self { is_taken: is_used.collect(), order: None };
        let first = columns.taken().next().unwrap_or(0);
        if table.header.is_none() {
            columns.is_taken[first..].fill(true);
        } else if columns.count() > 1
            && expected != Some(columns.count())
            && ["", "Unnamed: 0"].contains(&&*table.name(first))
        {
            // pandas and R put row names in a first column that has no name.
            columns.is_taken[first] = false;
            table.notes.push(format!("column {} has no name, and is left out as an index", first + 1));
        }
        if expected.is_none_or(|expected| expected > columns.count())
            && !table.name(contents.len()).is_empty()
        {
            refuse!("{} has no values", table.describe(contents.len()));
        }
        if numeric && expected != Some(columns.count()) {
            columns.leave_out_labels(table, &contents, expected)?;
        }
        Ok(columns)
    }

    /// Leaves out the columns of words, if the model takes exactly the others.
    fn leave_out_labels(
        &mut self,
        table: &mut Table,
        contents: &[Content],
        expected: Option<usize>,
    ) -> Result<()> {
        let holding = |content| self.taken().filter(move |&column| contents[column] == content);
        if expected == Some(self.count() - holding(Content::Word).count()) {
            for column in holding(Content::Word).take(MAX_NOTES) {
                table.notes.push(format!("{} has no numbers, and is left out", table.describe(column)));
            }
            for (is_taken, &content) in self.is_taken.iter_mut().zip(contents) {
                *is_taken &= content != Content::Word;
            }
            return Ok(());
        }
        // It may be labels that nobody filled in, or a feature whose place another column would take.
        let Some(blank) = self.taken().find(|&column| contents[column] <= Content::Missing) else {
            return Ok(());
        };
        let count = holding(Content::Number).count();
        if table.rows().nth(1).is_none() && expected != Some(count) {
            // One row shows only that one value is missing, and reading it says so.
            return Ok(());
        }
        let mut advice = String::from("--csv-columns");
        if (1..=MAX_SUGGESTED).contains(&count) && expected.is_none_or(|expected| expected == count) {
            let numbers: Vec<String> =
                holding(Content::Number).map(|column| (column + 1).to_string()).collect();
            advice += &format!(" {}", numbers.join(","));
        }
        refuse!(
            "{} has no values. If the model does not take it, choose the others with {advice}",
            table.describe(blank)
        )
    }

    fn taken(&self) -> impl Iterator<Item = usize> {
        (0..self.is_taken.len()).filter(|&column| self.is_taken[column])
    }

    /// How many values a row gives.
    pub fn count(&self) -> usize {
        self.order.as_ref().map_or_else(|| self.taken().count(), Vec::len)
    }

    /// Shows `visit` each cell of `row` that the input takes, untrimmed, with its column.
    pub fn visit(&self, row: Row, mut visit: impl FnMut(usize, &str) -> Result<()>) -> Result<()> {
        let cells = row.exact_cells().chain(iter::repeat(Cell::default())).take(self.is_taken.len());
        let Some(order) = &self.order else {
            let mut taken = cells.enumerate().filter(|&(column, _)| self.is_taken[column]);
            return taken.try_for_each(|(column, cell)| visit(column, &cell));
        };
        let cells: Vec<Cell> = cells.collect();
        order.iter().try_for_each(|&column| visit(column, &cells[column]))
    }

    /// The cells of `row` that the input does not take.
    pub fn others<'a>(&self, row: Row<'a>) -> impl Iterator<Item = Cell<'a>> {
        let cells = row.cells().enumerate();
        cells.filter(|&(column, _)| self.is_taken.get(column) != Some(&true)).map(|(_, cell)| cell)
    }
}
