//! Tensors whose element type is known at compile time.

use super::Element;
use super::shape::check_count;
use crate::{Buffer, Result};

/// A tensor that owns its elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor<T> {
    shape: Vec<usize>,
    data: Vec<T>,
}

impl<T: Element> Tensor<T> {
    /// Fails unless `data`, in row-major order, exactly fills `shape`.
    pub fn new(shape: impl Into<Vec<usize>>, data: impl Into<Vec<T>>) -> Result<Self> {
        let shape = shape.into();
        let data = data.into();
        check_count(&shape, data.len())?;
        Ok(Self { shape, data })
    }

    /// A tensor with no dimensions and one element.
    pub fn scalar(value: T) -> Self {
        Self { shape: Vec::new(), data: vec![value] }
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements, in row-major order.
    pub fn data(&self) -> &[T] {
        &self.data
    }

    /// The elements, to change them.
    pub fn data_mut(&mut self) -> &mut [T] {
        &mut self.data
    }

    /// Borrows it.
    pub fn view(&self) -> TensorView<'_, T> {
        TensorView { shape: &self.shape, data: &self.data }
    }

    /// Lends it to a run, to write an output of exactly this shape.
    pub fn as_buffer(&mut self) -> Buffer<'_> {
        Buffer::of_checked(&self.shape, &mut self.data)
    }

    /// The shape and the elements.
    pub fn into_parts(self) -> (Vec<usize>, Vec<T>) {
        (self.shape, self.data)
    }
}

/// A tensor that borrows its shape and its elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TensorView<'a, T> {
    pub(super) shape: &'a [usize],
    pub(super) data: &'a [T],
}

impl<'a, T: Element> TensorView<'a, T> {
    /// Fails unless `data`, in row-major order, exactly fills `shape`.
    #[inline]
    pub fn new(shape: &'a [usize], data: &'a [T]) -> Result<Self> {
        check_count(shape, data.len())?;
        Ok(Self { shape, data })
    }

    /// A tensor with no dimensions and one element.
    pub fn scalar(value: &'a T) -> Self {
        Self { shape: &[], data: std::slice::from_ref(value) }
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The elements, in row-major order.
    pub fn data(&self) -> &'a [T] {
        self.data
    }

    /// Copies it.
    pub fn to_tensor(&self) -> Tensor<T> {
        Tensor { shape: self.shape.to_vec(), data: self.data.to_vec() }
    }
}
