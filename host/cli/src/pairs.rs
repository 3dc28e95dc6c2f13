//! Arguments of the form `NAME=VALUE`.

use std::fmt::Display;

/// A parser of `NAME=VALUE`.
pub fn named<T, E: Display>(
    parse: impl Fn(&str) -> Result<T, E> + Clone,
) -> impl Fn(&str) -> Result<(String, T), String> + Clone {
    move |text| {
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        Ok((name.into(), parse(value).map_err(|error| error.to_string())?))
    }
}
