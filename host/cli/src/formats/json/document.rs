//! A checked JSON text, and its values as slices of it. A tree of them would take twenty times the file's size.

use std::collections::HashSet;
use std::{fmt, iter};

use serde::de::{self, Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::data::Scalar;
use crate::error::{Failure, Result};
use crate::formats::Text;

/// Valid JSON, nested at most 128 deep, in which no object repeats a key.
#[derive(Debug)]
pub struct Document {
    text: String,
    is_lines: bool,
}

/// One value of a document.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    text: &'a str,
    /// Whether it is several values in a row, which are read as a list.
    is_lines: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Null,
    Leaf,
    List,
    Object,
}

impl Document {
    pub fn parse(text: Text) -> Result<Self> {
        text.require_unicode()?;
        let mut text = quote_non_finite(text.content);
        text.truncate(text.trim_end_matches('\x1a').len());
        let mut count = 0;
        for value in serde_json::Deserializer::from_str(&text).into_iter::<Checked>() {
            value.map_err(|error| Failure::input(format!("it is not valid JSON: {error}")))?;
            count += 1;
        }
        Ok(Self { text, is_lines: count != 1 })
    }

    pub fn root(&self) -> Node<'_> {
        Node { text: self.text.trim_ascii(), is_lines: self.is_lines }
    }
}

/// Python writes `NaN` and `Infinity` bare, which JSON does not allow.
fn quote_non_finite(text: String) -> String {
    const WORDS: [&str; 3] = ["NaN", "Infinity", "-Infinity"];
    if !WORDS.iter().any(|word| text.contains(word)) {
        return text;
    }
    let mut quoted = String::with_capacity(text.len());
    let mut rest = text.as_str();
    let mut in_string = false;
    let mut escaped = false;
    while let Some(c) = rest.chars().next() {
        match WORDS.iter().find(|word| !in_string && rest.starts_with(**word)) {
            Some(word) => {
                quoted.extend(["\"", word, "\""]);
                rest = &rest[word.len()..];
            }
            None => {
                if c == '"' && !escaped {
                    in_string = !in_string;
                }
                escaped = c == '\\' && !escaped;
                quoted.push(c);
                rest = &rest[c.len_utf8()..];
            }
        }
    }
    quoted
}

impl<'a> Node<'a> {
    pub fn kind(self) -> Kind {
        match self.text.as_bytes() {
            _ if self.is_lines => Kind::List,
            [b'[', ..] => Kind::List,
            [b'{', ..] => Kind::Object,
            b"null" => Kind::Null,
            _ => Kind::Leaf,
        }
    }

    /// The value of a boolean, a number or a string.
    pub fn leaf(self) -> Option<Scalar> {
        if self.kind() != Kind::Leaf {
            return None;
        }
        match serde_json::from_str(self.text).expect("the document was checked") {
            Value::Bool(flag) => Some(Scalar::Bool(flag)),
            Value::Number(number) => number.as_i128().map(Scalar::Int).or(number.as_f64().map(Scalar::Float)),
            Value::String(text) => Some(Scalar::Text(text.into())),
            _ => None,
        }
    }

    /// The items of a list. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Self> {
        values_in(if self.is_lines { self.text } else { self.between('[', ']') })
    }

    /// The keys and values of an object. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (String, Self)> {
        let mut parts = values_in(if self.is_lines { "" } else { self.between('{', '}') });
        iter::from_fn(move || {
            let key = serde_json::from_str(parts.next()?.text).expect("the document was checked");
            Some((key, parts.next()?))
        })
    }

    /// An object's member.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    fn between(self, open: char, close: char) -> &'a str {
        self.text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).unwrap_or("")
    }
}

/// The values in checked text, whatever separates them.
fn values_in(mut rest: &str) -> impl Iterator<Item = Node<'_>> {
    iter::from_fn(move || {
        rest = rest.trim_start_matches(|c: char| c == ',' || c == ':' || c.is_ascii_whitespace());
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        values.next()?.expect("the document was checked");
        let text;
        (text, rest) = rest.split_at(values.byte_offset());
        Some(Node { text, is_lines: false })
    })
}

/// Any value, of which nothing is kept. Unlike serde_json's own, it does not let a repeated key silently win.
struct Checked;

type Visited<E> = std::result::Result<Checked, E>;

impl<'de> Deserialize<'de> for Checked {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Visited<D::Error> {
        deserializer.deserialize_any(Self)
    }
}

impl<'de> Visitor<'de> for Checked {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Visited<E> {
        Ok(self)
    }

    fn visit_bool<E>(self, _: bool) -> Visited<E> {
        Ok(self)
    }

    fn visit_i64<E>(self, _: i64) -> Visited<E> {
        Ok(self)
    }

    fn visit_u64<E>(self, _: u64) -> Visited<E> {
        Ok(self)
    }

    fn visit_f64<E>(self, _: f64) -> Visited<E> {
        Ok(self)
    }

    fn visit_str<E>(self, _: &str) -> Visited<E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Visited<A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Visited<A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            if let Some(key) = seen.replace(key) {
                return Err(de::Error::custom(format_args!("the key {key:?} is repeated")));
            }
            entries.next_value::<Self>()?;
        }
        Ok(self)
    }
}
