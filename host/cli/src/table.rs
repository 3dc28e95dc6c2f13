//! Tables for people: columns two spaces apart, with no rules.

use comfy_table::{CellAlignment, Table, presets};

use crate::console::printable;

/// Lines up rows in columns. A column whose cells below the first row are all figures is aligned right.
pub fn table<Row: AsRef<[String]>>(rows: impl IntoIterator<Item = Row>) -> String {
    let rows: Vec<Vec<String>> =
        rows.into_iter().map(|row| row.as_ref().iter().map(|cell| printable(cell)).collect()).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(&rows);
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        // The first column names the rows, even if a name starts with a digit.
        if index > 0 && holds_figures(&rows, index) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.lines().map(|line| format!("{}\n", line.trim_end_matches(' '))).collect()
}

fn holds_figures(rows: &[Vec<String>], column: usize) -> bool {
    let is_figure = |cell: &String| cell.starts_with(|c: char| c.is_ascii_digit() || "+-".contains(c));
    let mut below_first = rows.iter().filter_map(|row| row.get(column)).skip(1).peekable();
    below_first.peek().is_some() && below_first.all(is_figure)
}

/// One row of a [`table`], from anything that can be displayed.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(crate) use row;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_align_figures_right_and_escape_control_characters() {
        let text = table([row!["name", "size"], row!["a\x1b", "1 B"], row!["b", "10 KiB"]]);
        assert_eq!(text, "name       size\na\\u{1b}     1 B\nb        10 KiB\n");
    }

    #[test]
    fn rows_may_be_missing_short_or_very_long() {
        assert_eq!(table(Vec::<Vec<String>>::new()), "");
        assert_eq!(table([row!["a", "bb", "c"], row!["", "d"]]), "a  bb  c\n   d\n");
        let long = table([row!["x".repeat(70_000), "1"]]);
        assert_eq!(long.matches('x').count(), 70_000);
    }
}
