//! Dense, row-major tensors.
//!
//! | | Element type known | Any element type |
//! |---|---|---|
//! | Owned | `Tensor<T>` | `DynTensor` |
//! | Borrowed | `TensorView<T>` | `DynView` |
//! | In an engine | `TensorRef<T>` | `DynRef` |
//! | For a run to write | `Buffer` | `Buffer` |
//!
//! Every one of them has a shape that `element_count` accepts, and exactly the data that it calls for.

#[cfg(feature = "ndarray")]
mod array;
mod buffer;
mod dtype;
mod dynamic;
mod pinned;
mod typed;

pub use buffer::Buffer;
pub use dtype::{DType, Element};
pub use dynamic::{DynTensor, DynView};
pub use pinned::{DynRef, TensorRef};
pub use typed::{Tensor, TensorView};

use crate::{Error, Result};
use ebb_ffi::EBB_MAX_RANK;

/// Refuses a shape whose sizes the ABI's `int64_t` could not hold, even if another dimension is 0.
#[inline]
fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.len() > EBB_MAX_RANK as usize {
        let rank = shape.len();
        return Err(Error::argument(format!("a tensor has at most {EBB_MAX_RANK} dimensions, not {rank}")));
    }
    let product = shape.iter().try_fold(1isize, |n, &size| n.checked_mul(size.max(1).try_into().ok()?));
    let product = product.ok_or_else(|| overflow(shape))?;
    Ok(if shape.contains(&0) { 0 } else { product as usize })
}

#[cold]
fn overflow(shape: &[usize]) -> Error {
    Error::argument(format!("the size of shape {shape:?} overflows"))
}

#[inline]
fn check_count(shape: &[usize], found: usize) -> Result<()> {
    match element_count(shape)? {
        count if count == found => Ok(()),
        count => Err(Error::argument(format!("shape {shape:?} needs {count} elements, but got {found}"))),
    }
}

/// Checks that `bytes` can be the data of such a tensor, wherever they lie.
fn check_size(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<()> {
    let (needed, found) = (dtype.size_bytes(shape)?, bytes.len());
    if needed != found {
        return Err(Error::argument(format!("{dtype}{shape:?} needs {needed} bytes, but got {found}")));
    }
    Ok(())
}

/// Checks that `bytes` can be the data of such a tensor, where they lie.
fn check_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<()> {
    check_size(dtype, shape, bytes)?;
    let alignment = dtype.alignment();
    if !bytes.is_empty() && !bytes.as_ptr().addr().is_multiple_of(alignment) {
        return Err(Error::argument(format!("{dtype} data must start at a multiple of {alignment} bytes")));
    }
    Ok(())
}

fn as_bytes<T: Element>(data: &[T]) -> &[u8] {
    // SAFETY: elements have no padding.
    unsafe { std::slice::from_raw_parts(data.as_ptr().cast(), size_of_val(data)) }
}
