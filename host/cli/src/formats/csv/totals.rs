//! Finds a row that sums up the others. Once its label is left out, it looks like any sample.

use super::columns::Columns;
use super::rows::{Cell, Row};
use super::table::Table;
use crate::data::{Array, Scalar};
use crate::error::{Failure, Result};

/// What spreadsheets and people call a sum, in lower case.
const TOTALS: [&str; 24] = [
    "total",
    "totals",
    "subtotal",
    "sum",
    "summe",
    "gesamt",
    "insgesamt",
    "gesamtergebnis",
    "zwischensumme",
    "somme",
    "suma",
    "soma",
    "somma",
    "summa",
    "totale",
    "totaal",
    "razem",
    "toplam",
    "итого",
    "всего",
    "合計",
    "合计",
    "总计",
    "합계",
];
/// These may as well be the names of classes or people, so they are only ever noted.
const STATISTICS: [&str; 13] = [
    "all",
    "overall",
    "average",
    "avg",
    "mean",
    "median",
    "min",
    "max",
    "std",
    "count",
    "mittelwert",
    "moyenne",
    "平均",
];
/// Longer text is no label, in bytes.
const LONGEST_LABEL: usize = 40;
/// How far a total may be from the sum of values that were rounded for display.
const TOLERANCE: f64 = 0.005;
/// With fewer values above it, a row is too often their sum by chance.
const FEWEST_ADDENDS: usize = 4;

/// How clearly a label says that its row is no sample.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Sign {
    Statistic,
    /// As in "Total for May", but also in "Total Recall".
    MentionsTotal,
    IsTotal,
}

/// A row whose label has a [`Sign`].
#[derive(Clone)]
struct Suspect<'a> {
    line: u64,
    label: Cell<'a>,
    sign: Sign,
}

impl<'a> Suspect<'a> {
    fn of(row: Row<'a>, columns: &Columns) -> Option<Self> {
        let mut labels = columns.others(row).filter(|label| label.len() <= LONGEST_LABEL);
        labels.find_map(|label| Some(Self { line: row.line, sign: sign_of(&label)?, label }))
    }

    fn doubt(&self) -> String {
        format!("line {} is labelled {:?}, so it seems to sum up other rows", self.line, self.label)
    }

    fn refusal(&self) -> Failure {
        Failure::input(format!("{}; remove it or, if it is a sample, pass --csv-keep-totals", self.doubt()))
    }
}

fn sign_of(label: &str) -> Option<Sign> {
    let label = label.to_lowercase();
    let words = label.split(|c: char| !c.is_alphanumeric()).filter(|word| !["", "grand"].contains(word));
    let is_one_word = words.clone().count() == 1;
    if words.clone().any(|word| TOTALS.contains(&word)) {
        return Some(if is_one_word { Sign::IsTotal } else { Sign::MentionsTotal });
    }
    (is_one_word && words.clone().any(|word| STATISTICS.contains(&word))).then_some(Sign::Statistic)
}

/// What a table's labels say.
pub struct Labels<'a> {
    /// The first row that speaks of a total.
    first_total: Option<Suspect<'a>>,
    /// The last row, if it is suspect.
    last: Option<Suspect<'a>>,
    last_line: u64,
}

impl<'a> Labels<'a> {
    /// Refuses a table that ends in a row labelled as a total, or in such a row and other statistics.
    pub fn check(table: &Table<'a>, columns: &Columns) -> Result<Self> {
        let mut labels = Self { first_total: None, last: None, last_line: 0 };
        let mut closing_total = None;
        for row in table.rows() {
            let suspect = Suspect::of(row, columns);
            match &suspect {
                None => closing_total = None,
                Some(Suspect { sign: Sign::Statistic, .. }) => {}
                Some(total) => {
                    labels.first_total.get_or_insert_with(|| total.clone());
                    if total.sign == Sign::IsTotal {
                        closing_total = Some(total.clone());
                    }
                }
            }
            labels.last = suspect;
            labels.last_line = row.line;
        }
        closing_total.map_or(Ok(labels), |total| Err(total.refusal()))
    }

    /// Weighs the remaining doubts with the table's `values`, of which a row has `width`. Gives a note if
    /// there is one sign of a total, and refuses the table if the label and the values agree.
    pub fn weigh(self, values: &Array, width: usize) -> Result<Option<String>> {
        let doubt = match (ends_in_sums(values, width), self.last) {
            (true, Some(last)) => return Err(last.refusal()),
            (true, None) => Some(format!("line {} holds the sums of the rows above it", self.last_line)),
            (false, last) => self.first_total.or(last).map(|suspect| suspect.doubt()),
        };
        Ok(doubt.map(|doubt| format!("{doubt}. It is read as a sample; if it is none, remove it")))
    }
}

fn ends_in_sums(values: &Array, width: usize) -> bool {
    let Some(above @ 2..) = values.count().checked_div(width).map(|rows| rows.saturating_sub(1)) else {
        return false;
    };
    let value = |row: usize, column: usize| match values.get(row * width + column) {
        Scalar::Int(number) => number as f64,
        Scalar::Float(real) => real,
        _ => f64::NAN,
    };
    let mut addends = 0;
    for column in 0..width {
        let column_above = (0..above).map(|row| value(row, column));
        let sum: f64 = column_above.clone().sum();
        let is_sum = sum.is_finite() && (value(above, column) - sum).abs() <= TOLERANCE * sum.abs();
        if !is_sum {
            return false;
        }
        addends += column_above.filter(|&value| value != 0.0).count();
    }
    addends >= FEWEST_ADDENDS
}
