//! The caller's own memory, lent to a run for an output.

use super::shape::check_count;
use super::{DType, Element};
use crate::Result;
use ebb_ffi::ebb_buffer;
use std::fmt;

/// Your memory, for [`Request::output_into`](crate::Request::output_into). It must have the output's exact
/// type and shape. Its content is unspecified after a failed run.
pub struct Buffer<'a> {
    dtype: DType,
    shape: &'a [usize],
    data: &'a mut [u8],
}

impl<'a> Buffer<'a> {
    /// Fails unless `data` exactly fills `shape`.
    #[inline]
    pub fn new<T: Element>(shape: &'a [usize], data: &'a mut [T]) -> Result<Self> {
        check_count(shape, data.len())?;
        Ok(Self::of_checked(shape, data))
    }

    /// For an element type that is known only at run time. Fails for strings, and unless `bytes` are aligned
    /// for `dtype` and exactly fill `shape`.
    pub fn from_bytes(dtype: DType, shape: &'a [usize], bytes: &'a mut [u8]) -> Result<Self> {
        dtype.check_size_and_alignment(shape, bytes)?;
        Ok(Self { dtype, shape, data: bytes })
    }

    pub(super) fn of_checked<T: Element>(shape: &'a [usize], data: &'a mut [T]) -> Self {
        // SAFETY: elements have no padding, and take any bits but for `bool`, whose bytes
        // `restore_validity` puts right after each run.
        let data = unsafe { std::slice::from_raw_parts_mut(data.as_mut_ptr().cast(), size_of_val(data)) };
        Self { dtype: T::DTYPE, shape, data }
    }

    #[inline]
    pub(crate) fn as_raw(&mut self) -> ebb_buffer {
        ebb_buffer {
            dtype: self.dtype.code(),
            rank: self.shape.len() as u32,
            shape: self.shape.as_ptr().cast(),
            data: self.data.as_mut_ptr().cast(),
            size_bytes: self.data.len() as u64,
        }
    }

    /// Must follow every run. The runtime may write any byte for true, and Rust allows only 1.
    #[inline]
    pub(crate) fn restore_validity(&mut self) {
        if self.dtype == DType::Bool {
            for byte in self.data.iter_mut() {
                *byte = u8::from(*byte != 0);
            }
        }
    }
}

impl fmt::Debug for Buffer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
