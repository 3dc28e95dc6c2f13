//! Numbers as spreadsheets write them: with a decimal point or comma, and perhaps grouped in thousands.

use std::borrow::Cow;

/// More than any `float64` takes in full, in bytes. A whole row is tried as a number too, and is not copied.
const LONGEST: usize = 4096;

/// A cell that holds a number.
#[derive(Debug, PartialEq)]
pub enum Number<'a> {
    /// It has one reading, given in Rust's syntax, and may show which decimal mark its file uses.
    Clear { plain: Cow<'a, str>, decimal: Option<char> },
    /// Like `1,234`: its one mark is either the decimal mark or a thousands separator.
    Ambiguous { text: String, mark: char },
}

impl<'a> Number<'a> {
    pub fn parse(cell: &'a str) -> Option<Self> {
        Self::parse_plain(cell).or_else(|| Self::parse_any(cell))
    }

    /// The common case, with no allocation: digits with perhaps a minus and a point that cannot group them.
    fn parse_plain(cell: &'a str) -> Option<Self> {
        let unsigned = cell.strip_prefix('-').unwrap_or(cell).as_bytes();
        let digits = |part: &[u8]| part.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let decimal = match unsigned.split_at(digits(unsigned)) {
            ([], _) => return None,
            (_, []) => None,
            ([b'1'..=b'9', ..], [b'.', _, _, _]) => return None,
            (_, [b'.', fraction @ ..]) if digits(fraction) == fraction.len() => Some('.'),
            _ => return None,
        };
        Some(Self::Clear { plain: cell.into(), decimal })
    }

    fn parse_any(cell: &str) -> Option<Self> {
        if cell.len() > LONGEST {
            return None;
        }
        // Spreadsheets write ="1" or '1 to keep a number from being reformatted.
        let cell = cell.trim_start_matches(['=', '\'']).trim_matches(['"', '\'']);
        let mut text: String = cell.chars().map(to_ascii).collect();
        // Accountants write a negative number in brackets, or with its sign last.
        let negated =
            text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).or(text.strip_suffix('-'));
        if let Some(size) = negated {
            text = format!("-{size}");
        }
        for (word, plain) in [("true", "1"), ("false", "0")] {
            if text.eq_ignore_ascii_case(word) {
                return Some(Self::Clear { plain: plain.into(), decimal: None });
            }
        }
        let reading = |decimal| without_groups(&text, decimal).filter(|plain| plain.parse::<f64>().is_ok());
        match (reading('.'), reading(',')) {
            (Some(point), Some(comma)) if point == comma => {
                Some(Self::Clear { plain: point.into(), decimal: None })
            }
            (Some(_), Some(_)) => {
                Some(Self::Ambiguous { mark: if text.contains('.') { '.' } else { ',' }, text })
            }
            (Some(plain), None) => Some(Self::Clear { plain: plain.into(), decimal: Some('.') }),
            (None, Some(plain)) => Some(Self::Clear { plain: plain.into(), decimal: Some(',') }),
            (None, None) => None,
        }
    }

    /// The number in Rust's syntax, or `None` if that depends on a decimal mark that is not known.
    pub fn plain(self, decimal: Option<char>) -> Option<Cow<'a, str>> {
        match self {
            Self::Clear { plain, .. } => Some(plain),
            Self::Ambiguous { text, .. } => without_groups(&text, decimal?).map(Cow::Owned),
        }
    }
}

/// Typographic minus signs, and the full-width forms of East Asian keyboards.
fn to_ascii(c: char) -> char {
    match c {
        '\u{2212}' | '\u{2013}' => '-',
        '！'..='～' => char::from(b'!' + (u32::from(c) - u32::from('！')) as u8),
        _ => c,
    }
}

/// Rewrites `text` with a decimal point and no thousands separators, if its groups are well formed.
fn without_groups(text: &str, decimal: char) -> Option<String> {
    let unsigned = text.trim_start_matches(['+', '-']);
    let (whole, fraction) = unsigned.split_once(decimal).map_or((unsigned, None), |(a, b)| (a, Some(b)));
    let other = if decimal == '.' { ',' } else { '.' };
    let is_separator = |c: char| c == other || c == '\'' || c == '\u{2019}' || c.is_whitespace();
    let mut plain = text[..text.len() - unsigned.len()].to_string();
    let grouped = whole.contains(is_separator);
    for (index, group) in whole.split(is_separator).enumerate() {
        let fits = if index == 0 {
            (1..=3).contains(&group.len()) && !group.starts_with('0')
        } else {
            group.len() == 3
        };
        if grouped && !(fits && group.bytes().all(|byte| byte.is_ascii_digit())) {
            return None;
        }
        plain += group;
    }
    if let Some(fraction) = fraction {
        plain.extend([".", fraction]);
    }
    Some(plain)
}

pub fn is_number(cell: &str) -> bool {
    Number::parse(cell).is_some()
}

/// Whether a cell is one of the usual ways to say that there is no value.
pub fn is_missing(cell: &str) -> bool {
    ["na", "n/a", "#n/a", "null", "none", "?", "-"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(5000))]

        #[test]
        fn the_common_case_is_read_as_any_other(cell in vec(select(&["0", "1", "25", ".", "-", "e"]), 0..6)) {
            let cell = cell.concat();
            prop_assert_eq!(Number::parse(&cell), Number::parse_any(&cell));
        }
    }
}
