//! The value of an input, and how reports describe it.

use ebb_cli::data::Data;
use serde_json::json;

/// The value of one input.
#[derive(Clone, Debug)]
pub struct Given {
    pub name: String,
    pub data: Data,
    pub made_up: bool,
}

/// Each input's name and type, for a report.
pub fn to_json(given: &[Given]) -> serde_json::Value {
    let object = |given: &Given| {
        let description = given.data.describe();
        json!({ "name": given.name, "type": description, "made_up": given.made_up })
    };
    given.iter().map(object).collect()
}

/// Each input's name and type on one line, for a report.
pub fn to_text(given: &[Given]) -> String {
    let describe = |given: &Given| {
        format!("{} {}{}", given.name, given.data.describe(), if given.made_up { " (made up)" } else { "" })
    };
    given.iter().map(describe).collect::<Vec<_>>().join(", ")
}
