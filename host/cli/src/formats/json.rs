//! JSON and JSON Lines. The model's type decides what a list or an object means.

use std::collections::HashSet;
use std::fmt;

use ebb_host::ValueType;
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

use super::text::Text;
use crate::data::{Array, Class, Data, Element, Expected, Scalar};
use crate::error::{Failure, Result, refuse};

/// A parsed document. Unlike serde_json's own, it does not let a repeated key silently win.
#[derive(Debug)]
pub enum Node {
    Null,
    Leaf(Scalar),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

/// Parses a document, nested at most 128 deep. Several in a row are read as a list of them.
pub fn parse(text: &Text) -> Result<Node> {
    text.require_unicode()?;
    let text = quote_non_finite(text.content.trim_end_matches('\x1a'));
    let nodes: serde_json::Result<Vec<Node>> =
        serde_json::Deserializer::from_str(&text).into_iter().collect();
    let nodes = nodes.map_err(|error| Failure::input(format!("it is not valid JSON: {error}")))?;
    Ok(<[Node; 1]>::try_from(nodes).map_or_else(Node::List, |[node]| node))
}

/// Python writes `NaN` and `Infinity` bare, which JSON does not allow.
fn quote_non_finite(text: &str) -> String {
    let mut quoted = String::with_capacity(text.len());
    let mut rest = text;
    let mut in_string = false;
    let mut escaped = false;
    while let Some(c) = rest.chars().next() {
        match ["NaN", "Infinity", "-Infinity"].iter().find(|word| !in_string && rest.starts_with(**word)) {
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

impl Node {
    /// An object's member.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// Reads it as the kind of value that `declared` is, and with its element types.
    pub fn to_data(&self, declared: &ValueType) -> Result<Data> {
        Ok(match (self, declared) {
            (Self::Null, ValueType::Optional(_)) => Data::None,
            (_, ValueType::Optional(content)) => self.to_data(content)?,
            (_, ValueType::Tensor { dtype, .. }) => Data::Tensor(self.to_array(Element(*dtype))?),
            (Self::List(items), ValueType::Sequence(item)) => {
                Data::Sequence(items.iter().map(|node| node.to_data(item)).collect::<Result<_>>()?)
            }
            (Self::Object(members), ValueType::Map { key, value }) => {
                let mut keys = Array::empty(Element(*key));
                let mut values = Array::empty(Expected::tensor(value)?.element);
                for (key, node) in members {
                    let at_key = |failure: Failure| failure.within(format_args!("key {key:?}"));
                    Self::Leaf(Scalar::Text(key.as_bytes().into()))
                        .flatten(&[], &mut keys)
                        .map_err(at_key)?;
                    node.flatten(&[], &mut values).map_err(at_key)?;
                }
                Data::Map(keys, values)
            }
            _ => refuse!("the model expects {declared}, and found {}", self.describe()),
        })
    }

    /// Nested lists, or an object with `data` and perhaps `shape`.
    fn to_array(&self, element: Element) -> Result<Array> {
        if let Some(data) = self.get("data") {
            let array = data.to_array(element)?;
            let Some(sizes) = self.get("shape") else { return Ok(array) };
            let sizes = sizes
                .to_array(Element(ebb_host::DType::Uint64))
                .map_err(|failure| failure.within("shape"))?;
            return array.reshape(
                sizes.bytes().as_chunks().0.iter().map(|&size| usize::from_le_bytes(size)).collect(),
            );
        }
        let mut shape = Vec::new();
        let mut node = Some(self);
        while let Some(Self::List(items)) = node {
            shape.push(items.len());
            node = items.first();
        }
        let mut array = Array::empty(element);
        self.flatten(&shape, &mut array)?;
        array.reshape(shape)
    }

    fn flatten(&self, shape: &[usize], array: &mut Array) -> Result<()> {
        match (self, shape) {
            (Self::List(items), [length, inner @ ..]) if items.len() == *length => {
                items.iter().enumerate().try_for_each(|(index, item)| {
                    item.flatten(inner, array).map_err(|failure| {
                        let joint = if failure.message.starts_with('[') { "" } else { ": " };
                        Failure::input(format!("[{index}]{joint}{failure}"))
                    })
                })
            }
            (_, [length, ..]) => {
                refuse!("expected a list of {length}, like the first, found {}", self.describe())
            }
            (Self::Leaf(value), []) => array.push(interpret(value, array.element())?),
            (_, []) => refuse!("expected a value of type {}, found {}", array.element(), self.describe()),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Null => "null".into(),
            Self::Leaf(value) => format!("{:.40}", value.to_string()),
            Self::List(items) => format!("a list of {}", items.len()),
            Self::Object(members) => {
                let keys: Vec<&str> = members.iter().take(8).map(|(key, _)| key.as_str()).collect();
                format!("an object with the keys {keys:?}")
            }
        }
    }
}

fn interpret(value: &Scalar, element: Element) -> Result<Scalar> {
    let is_real = matches!(element.class(), Class::Float | Class::Complex);
    Ok(match *value {
        // Keys, NaN and 64-bit integers from JavaScript can only be written as strings.
        Scalar::Text(ref text) if element != Element::STRING => {
            Scalar::from_number(String::from_utf8_lossy(text).trim(), element)
                .unwrap_or_else(|| value.clone())
        }
        Scalar::Int(number) if is_real => Scalar::Float(number as f64),
        Scalar::Float(real) if !is_real && real.abs() >= 2f64.powi(f64::MANTISSA_DIGITS as i32) => {
            refuse!("{real:e} is not exact as a decimal, and the model expects {element}")
        }
        _ => value.clone(),
    })
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;
type Visited<E> = std::result::Result<Node, E>;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Visited<E> {
        Ok(Node::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Visited<E> {
        Ok(Node::Leaf(Scalar::Bool(flag)))
    }

    fn visit_i64<E>(self, number: i64) -> Visited<E> {
        Ok(Node::Leaf(Scalar::Int(number.into())))
    }

    fn visit_u64<E>(self, number: u64) -> Visited<E> {
        Ok(Node::Leaf(Scalar::Int(number.into())))
    }

    fn visit_f64<E>(self, real: f64) -> Visited<E> {
        Ok(Node::Leaf(Scalar::Float(real)))
    }

    fn visit_str<E>(self, text: &str) -> Visited<E> {
        Ok(Node::Leaf(Scalar::Text(text.into())))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Visited<A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<std::result::Result<_, _>>()
            .map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Visited<A::Error> {
        let mut members = Vec::new();
        let mut seen = HashSet::new();
        while let Some(key) = entries.next_key::<String>()? {
            if !seen.insert(key.clone()) {
                return Err(de::Error::custom(format_args!("the key {key:?} is repeated")));
            }
            members.push((key, entries.next_value()?));
        }
        Ok(Node::Object(members))
    }
}
