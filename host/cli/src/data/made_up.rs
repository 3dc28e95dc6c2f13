//! Inputs made up from a model's signature, for measuring a model when no real data is at hand.
//!
//! The values are those that most models accept. Integers are 1, which is a valid index, mask and length.
//! Floats are 1 in a tiny tensor, which is usually a speed or a scale, and otherwise small and varied.

use ebb_host::{Dimension, ValueType};

use super::{Array, Class, Data, Element, Expected, Scalar, count};
use crate::error::{Result, refuse};

const MAX_BYTES: usize = 1 << 30;
/// About what a short string takes, with its vector.
const STRING_BYTES: usize = 32;
/// The most elements of a tensor whose floats are 1.
const TINY: usize = 4;
/// Values repeat with this period. It is a multiple of 4, so that packed elements fill whole bytes.
const PERIOD: usize = 1020;

/// The sizes that are known. Any other free dimension is 1.
#[derive(Clone, Copy, Default)]
pub struct Sizes<'a> {
    /// Of two sizes for one name, the later counts.
    pub dimensions: &'a [(String, usize)],
    /// The whole shape of this input.
    pub shape: Option<&'a [usize]>,
}

/// The sizes that `shape` gives to the named dimensions of a tensor, or of those in a container.
pub fn named_sizes(declared: &ValueType, shape: &[usize]) -> Vec<(String, usize)> {
    match declared {
        ValueType::Tensor { shape: Some(dimensions), .. } if dimensions.len() == shape.len() => {
            let named = dimensions.iter().zip(shape).filter_map(|(dimension, &size)| match dimension {
                Dimension::Named(name) => Some((name.clone(), size)),
                _ => None,
            });
            named.collect()
        }
        ValueType::Optional(inner) | ValueType::Sequence(inner) => named_sizes(inner, shape),
        _ => Vec::new(),
    }
}

/// The same value every time for the same arguments.
pub fn make_up(declared: &ValueType, sizes: Sizes<'_>) -> Result<Data> {
    let size = |dimension: &Dimension| match dimension {
        Dimension::Fixed(size) => *size,
        Dimension::Named(name) => {
            sizes.dimensions.iter().rfind(|(key, _)| key == name).map_or(1, |&(_, size)| size)
        }
        Dimension::Free => 1,
    };
    Ok(match declared {
        ValueType::Tensor { dtype, shape } => {
            let shape = sizes.shape.map_or_else(|| shape.iter().flatten().map(size).collect(), Vec::from);
            Data::Tensor(fill(Element(*dtype), shape)?)
        }
        ValueType::Optional(content) => make_up(content, sizes)?,
        ValueType::Sequence(item) => Data::Sequence(vec![make_up(item, sizes)?]),
        ValueType::Map { key, value } => {
            Data::Map(fill(Element(*key), vec![1])?, fill(Expected::tensor(value)?.element, vec![1])?)
        }
        _ => refuse!("a sparse or opaque value cannot be made up"),
    })
}

fn fill(element: Element, shape: Vec<usize>) -> Result<Array> {
    let count = count(&shape)?;
    let bytes =
        if element == Element::STRING { count * STRING_BYTES } else { (count * element.bits()).div_ceil(8) };
    if bytes > MAX_BYTES {
        refuse!("{element} {shape:?} is more than the 1 GiB that a made-up input may take");
    }
    let value = |index: usize| match element.class() {
        Class::Text => Scalar::Text(b"a".into()),
        Class::Float | Class::Complex if count > TINY => {
            // A fixed shuffle of 101 values between 0 and 0.1.
            Scalar::Float((index * 37 % 101 + 1) as f64 / 1024.0)
        }
        _ => Scalar::Int(1),
    };
    if element == Element::STRING || count <= PERIOD {
        return Array::from_values(element, shape, (0..count).map(value));
    }
    let period = Array::from_values(element, vec![PERIOD], (0..PERIOD).map(value))?;
    let mut data = period.bytes().repeat(count.div_ceil(PERIOD));
    data.truncate(bytes);
    Array::from_bytes(element, shape, data)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_type_is_made_up_at_the_chosen_sizes() {
        let shape = vec![Dimension::Named("n".into()), Dimension::Free, Dimension::Fixed(3)];
        for (&dtype, n) in
            ebb_host::DType::ALL.iter().flat_map(|dtype| [(dtype, 0), (dtype, 1), (dtype, 701)])
        {
            let declared = ValueType::Tensor { dtype, shape: Some(shape.clone()) };
            let made = make_up(&declared, Sizes { dimensions: &[("n".into(), n)], shape: None }).unwrap();
            assert_eq!(made.describe(), format!("{dtype}[{n}, 1, 3]"));
        }
    }
}
