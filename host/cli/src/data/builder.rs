//! Collects the values of a text file in little memory.
//!
//! "1," is two bytes of text and eight of `int64`. So values of a 64-bit type are kept in 32 bits for as long
//! as that is exact, and are widened when the text is gone.

use ebb_host::DType;

use super::{Array, Element, Scalar};
use crate::error::Result;

/// An array of one dimension that is being read.
pub struct Builder {
    element: Element,
    array: Array,
}

impl Builder {
    pub fn new(element: Element) -> Self {
        let narrow = match element.0 {
            DType::Int64 => DType::Int32,
            DType::Uint64 => DType::Uint32,
            DType::Float64 => DType::Float32,
            other => other,
        };
        Self { element, array: Array::empty(Element(narrow)) }
    }

    /// The type that the values are for.
    pub fn element(&self) -> Element {
        self.element
    }

    /// Appends a value, unless [`element`](Self::element) cannot hold it.
    pub fn push(&mut self, value: Scalar) -> Result<()> {
        let narrow = self.array.element();
        let stored = |element: Element| element.encode(&value).map(|bits| element.decode(bits));
        if narrow != self.element && stored(narrow).is_none_or(|kept| Some(kept) != stored(self.element)) {
            let so_far = std::mem::replace(&mut self.array, Array::empty(narrow));
            self.array = so_far.convert(self.element)?;
        }
        self.array.push(value)
    }

    /// The values, perhaps in a narrower type, from which [`Array::convert`] gives them exactly.
    pub fn finish(self) -> Array {
        self.array
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;
    use crate::testing::seeded;

    fn any_value() -> impl Strategy<Value = Scalar> {
        prop_oneof![
            8 => (0..9i128).prop_map(Scalar::Int),
            1 => select(&[-1, 1 << 31, 1 << 32, (1 << 24) + 1, 1 << 64]).prop_map(Scalar::Int),
            1 => select(&[-0.0, 0.5, 0.1, 1e-50, 1e39, f64::NAN, f64::INFINITY]).prop_map(Scalar::Float),
        ]
    }

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn the_narrow_type_changes_no_value_and_no_refusal(
            dtype in select(&[DType::Int64, DType::Uint64, DType::Float64]),
            values in vec(any_value(), 0..10),
        ) {
            let mut builder = Builder::new(Element(dtype));
            let mut direct = Array::empty(Element(dtype));
            for value in values {
                let message = |outcome: Result<()>| outcome.map_err(|failure| failure.message);
                prop_assert_eq!(message(builder.push(value.clone())), message(direct.push(value)));
            }
            prop_assert_eq!(builder.finish().convert(Element(dtype)).unwrap(), direct);
        }
    }
}
