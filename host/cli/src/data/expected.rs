//! The tensor that an input takes, and the few ways in which data of another shape may become it.

use std::fmt;

use ebb_host::{Dimension, ValueType};

use super::{Array, Element};
use crate::error::{Failure, Result, refuse};

/// A declared tensor type.
#[derive(Clone, Debug)]
pub struct Expected {
    pub element: Element,
    /// `None` if any rank will do.
    pub shape: Option<Vec<Dimension>>,
}

fn fixed(dimension: &Dimension) -> Option<usize> {
    if let Dimension::Fixed(size) = *dimension { Some(size) } else { None }
}

impl Expected {
    /// The tensor of a tensor type or of an optional one.
    pub fn of(declared: &ValueType) -> Option<Self> {
        match declared {
            ValueType::Tensor { dtype, shape } => {
                Some(Self { element: Element(*dtype), shape: shape.clone() })
            }
            ValueType::Optional(content) => Self::of(content),
            _ => None,
        }
    }

    /// Like [`of`](Self::of), for data that can only be a tensor.
    pub fn tensor(declared: &ValueType) -> Result<Self> {
        let message = || format!("the model expects {declared}, which needs a JSON or .pb file");
        Self::of(declared).ok_or_else(|| Failure::input(message()))
    }

    pub fn rank(&self) -> Option<usize> {
        self.shape.as_ref().map(Vec::len)
    }

    /// How many values one sample has, if the first dimension counts samples and the others are fixed.
    pub fn row_length(&self) -> Option<usize> {
        let sample = self.shape.as_ref()?.get(1..).filter(|sample| !sample.is_empty())?;
        sample.iter().try_fold(1usize, |length, dimension| length.checked_mul(fixed(dimension)?))
    }

    fn accepts(&self, shape: &[usize]) -> bool {
        let agrees = |(dimension, &size)| fixed(dimension).is_none_or(|fixed| fixed == size);
        self.shape.as_ref().is_none_or(|own| own.len() == shape.len() && own.iter().zip(shape).all(agrees))
    }

    /// Converts the elements. One sample gets a batch dimension, and a single value any number of them.
    pub fn fit(&self, array: Array) -> Result<Array> {
        let shape = array.shape();
        let single = (array.count() == 1).then(|| vec![1; self.rank().unwrap_or(0)]);
        let mut candidates = [shape.to_vec(), [&[1], shape].concat()].into_iter().chain(single);
        match candidates.find(|shape| self.accepts(shape)) {
            Some(shape) => array.reshape(shape)?.convert(self.element),
            // The runtime takes other shapes for a scalar too, so it judges this one.
            None if self.rank() == Some(0) => array.convert(self.element),
            None => refuse!("the model expects {self}, and got the shape {shape:?}"),
        }
    }

    /// The shape of a table in which each row is one flattened sample. A list may be a row or a column.
    pub fn shape_of_table(&self, rows: usize, columns: usize) -> Option<Vec<usize>> {
        let shape = match self.shape.as_deref() {
            None => vec![rows, columns],
            Some([]) if rows * columns == 1 => vec![],
            Some([_]) if rows == 1 || columns == 1 => vec![rows * columns],
            Some([] | [_]) => return None,
            Some([_, sample @ ..]) => {
                let known = sample.iter().filter_map(fixed).try_fold(1, usize::checked_mul)?;
                let free = columns.checked_div(known)?;
                let sizes = sample.iter().map(|dimension| fixed(dimension).unwrap_or(free));
                let is_determined = sample.iter().filter(|dimension| fixed(dimension).is_none()).count() <= 1;
                if !is_determined || sizes.clone().product::<usize>() != columns {
                    return None;
                }
                [rows].into_iter().chain(sizes).collect()
            }
        };
        self.accepts(&shape).then_some(shape)
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ValueType::Tensor { dtype: self.element.0, shape: self.shape.clone() }.fmt(f)
    }
}
