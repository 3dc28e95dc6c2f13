//! Sizes and durations, as people type and read them.

use std::time::Duration;

use bytesize::ByteSize;
use ebb_host::measure::Metric;
use fundu::{CustomDurationParser, CustomTimeUnit, TimeUnit};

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
    let text = text.trim().to_lowercase();
    // `bytesize` takes a bare prefix as decimal, and a fraction only with a unit.
    let implied = match text.chars().next_back() {
        Some('b' | 'i') => "",
        Some('a'..='z') => "i",
        _ => "b",
    };
    match format!("{text}{implied}").parse() {
        // It saturates.
        Ok(ByteSize(u64::MAX)) => Err("the size is too large".into()),
        Ok(ByteSize(bytes)) => Ok(bytes),
        Err(_) => Err("expected a size such as 512MiB, 2GB or 4096".into()),
    }
}

/// Reads `250ms`, `1.5s`, `2m`, `12h` or `30d`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parser = CustomDurationParser::builder()
        .time_units(&[
            CustomTimeUnit::with_default(TimeUnit::MilliSecond, &["ms"]),
            CustomTimeUnit::with_default(TimeUnit::Second, &["s"]),
            CustomTimeUnit::with_default(TimeUnit::Minute, &["m", "min"]),
            CustomTimeUnit::with_default(TimeUnit::Hour, &["h"]),
            CustomTimeUnit::with_default(TimeUnit::Day, &["d"]),
        ])
        .allow_time_unit_delimiter()
        .disable_exponent()
        .disable_infinity()
        .build();
    // `fundu` knows only ASCII spaces.
    let text = text.trim().to_lowercase().replace(char::is_whitespace, " ");
    match parser.parse(&text).map(Duration::try_from) {
        // It saturates.
        Ok(Ok(Duration::MAX)) => Err("the time is too long".into()),
        Ok(Ok(duration)) => Ok(duration),
        _ => Err("expected a time such as 250ms, 10s, 5m, 12h or 30d".into()),
    }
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
    fn sizes_are_read_in_every_spelling() {
        for (text, bytes) in [
            ("1K", 1 << 10),
            ("1ki", 1 << 10),
            ("1KIB", 1 << 10),
            ("1Mb", 1_000_000),
            (" 2\u{a0}T ", 2 << 40),
            ("3tb", 3_000_000_000_000),
            (".5k", 512),
            ("5.k", 5 << 10),
            ("0.3k", 307),
            ("1.9", 1),
            ("007 b", 7),
            ("0", 0),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        assert_eq!(parse_size("99999999999999999999"), Err("the size is too large".into()));
    }

    #[test]
    fn durations_are_read_in_every_spelling() {
        for (text, microseconds) in [
            ("2", 2_000_000),
            ("0", 0),
            (".5", 500_000),
            ("5.s", 5_000_000),
            ("0.25MS", 250),
            (" 1.5\u{a0}Min ", 90_000_000),
            ("2M", 120_000_000),
            ("0.001h", 3_600_000),
            ("1.0001 d", 86_408_640_000),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_micros(microseconds)), "{text}");
        }
        assert_eq!(parse_duration("0.3333333333s"), Ok(Duration::from_nanos(333_333_333)));
        for text in ["", "s", ".", "-1s", "1e3", "inf", "1,5s", "1h30m", "1 week"] {
            assert!(parse_duration(text).is_err(), "{text}");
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
