//! Values as text for people, shortened, and as JSON, in full and in the form that the JSON reader takes.

use ebb_host::DType;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Array, Data, Element, Scalar};

/// How many items are shown at each end of a list that is shortened.
const EDGE: usize = 3;
/// A value with no more items than this is shown whole.
const WHOLE: usize = 200;

impl Data {
    /// Its type, such as `float32[3, 4]`.
    pub fn describe(&self) -> String {
        match self {
            Self::None => "nothing".into(),
            Self::Tensor(array) => format!("{}{:?}", array.element(), array.shape()),
            Self::Sequence(items) => format!("sequence of {}", items.len()),
            Self::Map(keys, values) => format!("map<{}, {}>", keys.element(), values.element()),
        }
    }

    /// Its content, laid out as NumPy does. Each line after the first starts with `indent` spaces.
    pub fn to_text(&self, indent: usize) -> String {
        match self {
            Self::None => "none".into(),
            Self::Tensor(array) if array.count() == 0 => "[]".into(),
            Self::Tensor(array) => slice_text(array, 0, array.shape(), indent),
            Self::Sequence(items) => {
                let item = |index: usize| items[index].to_text(indent + 1);
                format!("[{}]", list(items.len(), items.len() > WHOLE, &next_line(indent), item))
            }
            Self::Map(keys, values) => {
                let entry = |index| format!("{}: {}", keys.get(index), shortest(values, index));
                format!("{{{}}}", list(keys.count(), keys.count() > WHOLE, ", ", entry))
            }
        }
    }
}

/// Tensors and sequences become nested lists, and maps become objects.
impl Serialize for Data {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::None => out.serialize_none(),
            Self::Tensor(array) if array.count() == 0 => json!([]).serialize(out),
            Self::Tensor(array) => Slice { array, index: 0, shape: array.shape() }.serialize(out),
            Self::Sequence(items) => items.serialize(out),
            Self::Map(keys, values) => {
                let key = |index| match keys.get(index) {
                    Scalar::Text(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
                    number => number.to_string(),
                };
                out.collect_map((0..keys.count()).map(|index| (key(index), element_json(values, index))))
            }
        }
    }
}

/// A part of an array. `index` counts slices of the shape `shape`, which is a tail of the array's.
struct Slice<'a> {
    array: &'a Array,
    index: usize,
    shape: &'a [usize],
}

impl Serialize for Slice<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self { array, index, shape } = *self;
        match shape.split_first() {
            Some((&length, shape)) => out.collect_seq((0..length).map(|offset| Self {
                array,
                index: index * length + offset,
                shape,
            })),
            None => element_json(array, index).serialize(out),
        }
    }
}

fn next_line(indent: usize) -> String {
    format!(",\n{}", " ".repeat(indent + 1))
}

fn list(length: usize, shorten: bool, separator: &str, item: impl Fn(usize) -> String) -> String {
    let items: Vec<String> = if shorten && length > 2 * EDGE {
        (0..EDGE).map(&item).chain(["...".into()]).chain((length - EDGE..length).map(&item)).collect()
    } else {
        (0..length).map(item).collect()
    };
    items.join(separator)
}

/// `index` counts slices of the shape `shape`, which is a tail of the array's.
fn slice_text(array: &Array, index: usize, shape: &[usize], indent: usize) -> String {
    let Some((&length, inner)) = shape.split_first() else { return shortest(array, index).to_string() };
    let separator = if inner.is_empty() { ", ".into() } else { next_line(indent) };
    let item = |offset| slice_text(array, index * length + offset, inner, indent + 1);
    format!("[{}]", list(length, array.count() > WHOLE, &separator, item))
}

fn element_json(array: &Array, index: usize) -> Value {
    let real = |real: f64| match real {
        f64::INFINITY => json!("Infinity"),
        f64::NEG_INFINITY => json!("-Infinity"),
        _ if real.is_nan() => json!("NaN"),
        _ => json!(real),
    };
    match shortest(array, index) {
        Scalar::Bool(flag) => json!(flag),
        Scalar::Int(number) => json!(number),
        Scalar::Float(number) => real(number),
        Scalar::Complex(re, im) => json!([real(re), real(im)]),
        Scalar::Text(bytes) => {
            String::from_utf8(bytes).map_or_else(|error| json!({ "bytes": error.as_bytes() }), Value::from)
        }
    }
}

/// An element that prints with no more digits than its type has: 0.1, and not 0.10000000149011612.
fn shortest(array: &Array, index: usize) -> Scalar {
    let single = |real: f64| (real as f32).to_string().parse().unwrap_or(real);
    match array.get(index) {
        value if array.element().part() == Element(DType::Float64) => value,
        Scalar::Float(real) => Scalar::Float(single(real)),
        Scalar::Complex(re, im) => Scalar::Complex(single(re), single(im)),
        value => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_tensors_are_shortened_in_text_only() {
        let data = Data::Tensor(
            Array::from_values(Element::INT64, vec![2, 150], (0..300).map(Scalar::Int)).unwrap(),
        );
        assert_eq!(data.to_text(0), "[[0, 1, 2, ..., 147, 148, 149],\n [150, 151, 152, ..., 297, 298, 299]]");
        assert_eq!(json!(data)[1][75], 225);
    }
}
