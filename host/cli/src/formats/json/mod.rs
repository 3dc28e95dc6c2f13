//! JSON and JSON Lines. The model's type decides what a list or an object means.

mod document;

use ebb_ffi::EBB_MAX_RANK;
use ebb_host::{DType, ValueType};

use crate::data::{Array, Builder, Class, Data, Element, Expected, Scalar};
use crate::error::{Failure, Result, refuse};
pub use document::Document;
use document::{Kind, Node};

/// Reads the value for the input `name`: the member of that name, or else the whole document. It still has to
/// be [conformed](Data::conform) to `declared`.
pub fn read(document: &Document, name: &str, declared: &ValueType) -> Result<Data> {
    let root = document.root();
    let member = root.get(name).filter(|member| {
        // A map may well have a key that is also the input's name.
        let is_entry = matches!(declared, ValueType::Map { .. }) && member.kind() == Kind::Leaf;
        let is_shaped = name == "data" && root.get("shape").is_some();
        !is_entry && !is_shaped
    });
    to_data(member.unwrap_or(root), declared)
}

fn to_data(node: Node, declared: &ValueType) -> Result<Data> {
    Ok(match (node.kind(), declared) {
        (Kind::Null, ValueType::Optional(_)) => Data::None,
        (_, ValueType::Optional(content)) => to_data(node, content)?,
        (_, ValueType::Tensor { dtype, .. }) => Data::Tensor(to_array(node, Element(*dtype))?),
        (Kind::List, ValueType::Sequence(item)) => {
            Data::Sequence(node.items().map(|node| to_data(node, item)).collect::<Result<_>>()?)
        }
        (Kind::Object, ValueType::Map { key, value }) => {
            let mut keys = Builder::new(Element(*key));
            let mut values = Builder::new(Expected::tensor(value)?.element);
            for (key, node) in node.members() {
                let at_key = |failure: Failure| failure.within(format_args!("key {key:?}"));
                push(Scalar::Text(key.as_bytes().into()), &mut keys).map_err(at_key)?;
                flatten(node, &[], &mut values).map_err(at_key)?;
            }
            Data::Map(keys.finish(), values.finish())
        }
        _ => refuse!("the model expects {declared}, and found {}", describe(node)),
    })
}

/// Nested lists, or an object with `data` and perhaps `shape`.
fn to_array(node: Node, element: Element) -> Result<Array> {
    if let Some(data) = node.get("data") {
        let array = to_array(data, element)?;
        let Some(sizes) = node.get("shape") else { return Ok(array) };
        return array.reshape(to_sizes(sizes).map_err(|failure| failure.within("shape"))?);
    }
    let shape = shape_of_first_items(node)?;
    let mut values = Builder::new(element);
    flatten(node, &shape, &mut values)?;
    values.finish().reshape(shape)
}

fn to_sizes(node: Node) -> Result<Vec<usize>> {
    let size = Element(DType::Uint64);
    let sizes = to_array(node, size)?.convert(size)?;
    Ok(sizes.bytes().as_chunks().0.iter().map(|&size| usize::from_le_bytes(size)).collect())
}

fn shape_of_first_items(node: Node) -> Result<Vec<usize>> {
    let mut shape = Vec::new();
    let mut first = Some(node);
    while let Some(list) = first.filter(|node| node.kind() == Kind::List) {
        if shape.len() == EBB_MAX_RANK as usize {
            refuse!("a tensor may have {EBB_MAX_RANK} dimensions, and this one has more");
        }
        let mut items = list.items();
        first = items.next();
        shape.push(usize::from(first.is_some()) + items.count());
    }
    Ok(shape)
}

fn flatten(node: Node, shape: &[usize], values: &mut Builder) -> Result<()> {
    let Some((&length, inner)) = shape.split_first() else {
        let Some(value) = node.leaf() else {
            refuse!("expected a value of type {}, found {}", values.element(), describe(node))
        };
        return push(value, values);
    };
    let mut count = 0;
    for item in node.items() {
        flatten(item, inner, values).map_err(|failure| {
            let joint = if failure.message.starts_with('[') { "" } else { ": " };
            Failure::input(format!("[{count}]{joint}{failure}"))
        })?;
        count += 1;
    }
    if node.kind() != Kind::List || count != length {
        refuse!("expected a list of {length}, like the first, found {}", describe(node));
    }
    Ok(())
}

fn push(value: Scalar, values: &mut Builder) -> Result<()> {
    let element = values.element();
    let is_real = matches!(element.class(), Class::Float | Class::Complex);
    values.push(match value {
        // Keys, NaN and 64-bit integers from JavaScript can only be written as strings.
        Scalar::Text(ref text) if element != Element::STRING => {
            Scalar::from_number(String::from_utf8_lossy(text).trim(), element).unwrap_or(value)
        }
        Scalar::Int(number) if is_real => Scalar::Float(number as f64),
        Scalar::Float(real) if !is_real && real.abs() >= 2f64.powi(f64::MANTISSA_DIGITS as i32) => {
            refuse!("{real:e} is not exact as a decimal, and the model expects {element}")
        }
        _ => value,
    })
}

fn describe(node: Node) -> String {
    match node.kind() {
        Kind::List => format!("a list of {}", node.items().count()),
        Kind::Object => {
            let keys: Vec<String> = node.members().take(8).map(|(key, _)| key).collect();
            format!("an object with the keys {keys:?}")
        }
        Kind::Null | Kind::Leaf => {
            node.leaf().map_or("null".into(), |value| format!("{:.40}", value.to_string()))
        }
    }
}
