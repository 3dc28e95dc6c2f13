//! Arguments of the form `NAME=VALUE`.

use std::fmt::Display;

use ebb_host::Provider;

/// A parser of `NAME=VALUE`.
pub fn named<T, E: Display>(
    parse: impl Fn(&str) -> Result<T, E> + Clone,
) -> impl Fn(&str) -> Result<(String, T), String> + Clone {
    move |text| {
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
        Ok((name.into(), parse(value).map_err(|error| error.to_string())?))
    }
}

/// `NAME[,KEY=VALUE]...`. A part with no `=` belongs to the value before it, as in `device_type=AUTO:GPU,CPU`.
pub fn parse_provider(text: &str) -> Result<Provider, String> {
    let mut parts = text.split(',');
    let provider = Provider::new(parts.next().unwrap_or_default());
    let mut options = Vec::<(&str, String)>::new();
    for part in parts {
        match (part.split_once('='), options.last_mut()) {
            (Some((key, value)), _) => options.push((key, value.into())),
            (None, Some((_, value))) => *value += &format!(",{part}"),
            (None, None) => {
                return Err(
                    "expected KEY=VALUE after the name; for a second provider, repeat the option".into()
                );
            }
        }
    }
    Ok(options.into_iter().fold(provider, |provider, (key, value)| provider.option(key, value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_providers_value_may_have_commas() {
        let expected = Provider::new("openvino").option("device_type", "AUTO:GPU,CPU").option("a", "b=c");
        assert_eq!(parse_provider("openvino,device_type=AUTO:GPU,CPU,a=b=c"), Ok(expected));
        assert!(parse_provider("cuda,cpu").unwrap_err().contains("repeat"));
    }
}
