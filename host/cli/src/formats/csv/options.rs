//! The command-line options for CSV inputs.

use clap::ValueEnum;

use super::rows::ONE_COLUMN;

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
    /// Read a row that looks like a total as a sample
    #[arg(long)]
    pub csv_keep_totals: bool,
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

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        b"space" => Ok(b' '),
        b"none" => Ok(ONE_COLUMN),
        &[byte] if !b"\"\n\r".contains(&byte) => Ok(byte),
        _ => Err("expected one ASCII character, tab, space or none"),
    }
}
