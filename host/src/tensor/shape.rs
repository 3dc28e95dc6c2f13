//! Which shapes a tensor may have.

use crate::{Error, Result};
use ebb_ffi::EBB_MAX_RANK;

/// Refuses a shape whose sizes the ABI's `int64_t` could not hold, even if another dimension is 0.
#[inline]
pub fn element_count(shape: &[usize]) -> Result<usize> {
    if shape.len() > EBB_MAX_RANK as usize {
        let rank = shape.len();
        return Err(Error::argument(format!("a tensor has at most {EBB_MAX_RANK} dimensions, not {rank}")));
    }
    let product = shape.iter().try_fold(1isize, |n, &size| n.checked_mul(size.max(1).try_into().ok()?));
    let product = product.ok_or_else(|| overflow(shape))?;
    Ok(if shape.contains(&0) { 0 } else { product as usize })
}

#[cold]
pub fn overflow(shape: &[usize]) -> Error {
    Error::argument(format!("the size of shape {shape:?} overflows"))
}

#[inline]
pub fn check_count(shape: &[usize], found: usize) -> Result<()> {
    match element_count(shape)? {
        count if count == found => Ok(()),
        count => Err(Error::argument(format!("shape {shape:?} needs {count} elements, but got {found}"))),
    }
}
