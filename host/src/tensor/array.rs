//! Conversions to and from `ndarray`. None copies an array that is in row-major order.

use super::{Element, Tensor, TensorRef, TensorView};
use crate::{Error, Result};
use ndarray::{Array, ArrayBase, ArrayD, ArrayViewD, Data, Dimension};

const FITS: &str = "a tensor's data fills its shape";

impl<'a, T: Element> TensorView<'a, T> {
    /// Views an array. Fails unless it is contiguous and in row-major order.
    pub fn from_array<S: Data<Elem = T>, D: Dimension>(array: &'a ArrayBase<S, D>) -> Result<Self> {
        let strided =
            || Error::argument("the array is not in row-major order; call `as_standard_layout` first");
        Self::new(array.shape(), array.as_slice().ok_or_else(strided)?)
    }

    /// Views it as an array.
    pub fn as_array(&self) -> ArrayViewD<'a, T> {
        ArrayViewD::from_shape(self.shape, self.data).expect(FITS)
    }
}

impl<T: Element> TensorRef<'_, T> {
    /// Views it as an array.
    pub fn as_array(&self) -> ArrayViewD<'_, T> {
        self.view().as_array()
    }
}

impl<T: Element> Tensor<T> {
    /// Takes over an array's elements, and reorders them if they are not in row-major order.
    pub fn from_array<D: Dimension>(array: Array<T, D>) -> Result<Self> {
        let shape = array.shape().to_vec();
        let count = array.len();
        if !array.is_standard_layout() {
            return Self::new(shape, array.iter().copied().collect::<Vec<_>>());
        }
        // A sliced array keeps the elements around its own.
        let (mut data, start) = array.into_raw_vec_and_offset();
        data.drain(..start.unwrap_or(0));
        data.truncate(count);
        Self::new(shape, data)
    }

    /// Turns it into an array.
    pub fn into_array(self) -> ArrayD<T> {
        let (shape, data) = self.into_parts();
        ArrayD::from_shape_vec(shape, data).expect(FITS)
    }
}
