//! Sizes and durations, as people type and read them.

use std::time::Duration;

use ebb_host::measure::Metric;

/// Bytes as `1.5 MiB`.
pub fn format_size(bytes: u64) -> String {
    Metric::VirtualSize.amount(i64::try_from(bytes).unwrap_or(i64::MAX)).to_string()
}

/// A time with three or so significant digits, as `1.52 ms`.
pub fn format_duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    let (value, unit) = match seconds {
        ..1e-3 => (seconds * 1e6, "µs"),
        ..1.0 => (seconds * 1e3, "ms"),
        _ => (seconds, "s"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// Reads `512MiB`, `1.5 GB` or `4096`. A bare `K`, `M`, `G` or `T` is binary, as in `ulimit` and systemd.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let bytes = split_quantity(text).and_then(|(number, unit)| {
        let mut letters = unit.chars();
        let power = match letters.next() {
            None => 0,
            Some('b') if unit == "b" => 0,
            Some(prefix) => "kmgt".find(prefix)? as i32 + 1,
        };
        let base: f64 = match letters.as_str() {
            "" | "i" | "ib" => 1024.0,
            "b" => 1000.0,
            _ => return None,
        };
        Some(number * base.powi(power))
    });
    match bytes {
        Some(bytes) if bytes < u64::MAX as f64 => Ok(bytes as u64),
        Some(_) => Err("the size is too large".into()),
        None => Err("expected a size such as 512MiB, 2GB or 4096".into()),
    }
}

/// Reads `250ms`, `1.5s`, `2m`, `12h` or `30d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = split_quantity(text).and_then(|(number, unit)| {
        let scale = match unit.as_str() {
            "ms" => 1e-3,
            "" | "s" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            "d" => 86400.0,
            _ => return None,
        };
        Some(number * scale)
    });
    let seconds = seconds.ok_or("expected a time such as 250ms, 10s, 5m, 12h or 30d")?;
    Duration::try_from_secs_f64(seconds).map_err(|_| "the time is too long".into())
}

fn split_quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [("512MiB", 512 << 20), ("1.5 g", 3 << 29), ("2kB", 2000), ("7", 7), ("7B", 7)] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "1 parsec", "1,5G", "99999999999T", "1é", "1bb"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_are_read_and_printed() {
        assert_eq!(parse_duration("250ms"), Ok(Duration::from_millis(250)));
        assert_eq!(parse_duration("30d"), Ok(Duration::from_secs(30 * 86400)));
        assert!(parse_duration("soon").is_err() && parse_duration("99999999999999999999d").is_err());
        assert_eq!(format_duration(Duration::from_micros(1520)), "1.52 ms");
    }
}
