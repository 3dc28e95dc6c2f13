//! A caller's tensor, checked.

use crate::error::{Result, bail, error};
use ebb_ffi::*;
use std::ffi::c_void;
use std::ops::Range;
use std::{fmt, slice};

/// A view whose type, shape and size agree.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    pub dtype: i32,
    pub shape: &'a [i64],
    /// Never null.
    pub(super) data: *mut c_void,
    pub size: usize,
}

/// Such as "float32[batch, 4]".
pub fn describe_tensor(dtype: i32, dimensions: impl Iterator<Item = impl fmt::Display>) -> String {
    let dimensions: Vec<_> = dimensions.map(|dimension| dimension.to_string()).collect();
    format!("{}[{}]", element_type(dtype).map_or("unknown", |(name, _)| name), dimensions.join(", "))
}

/// The bytes that a tensor takes, if the type is known and nothing is negative or overflows.
pub(super) fn size_of_tensor(dtype: i32, shape: &[i64]) -> Option<usize> {
    // The runtime multiplies in order, so a zero does not excuse an overflow among the rest.
    let bits = shape.iter().try_fold(i64::from(element_type(dtype)?.1), |bits, &size| {
        bits.checked_mul(Some(size.max(1)).filter(|_| size >= 0)?)
    })?;
    Some(if shape.contains(&0) { 0 } else { (bits as usize).div_ceil(8) })
}

/// Converts between ONNX's element type numbers and the runtime's, which order the last three differently.
pub(super) fn to_runtime(dtype: i32) -> ort_sys::ONNXTensorElementDataType {
    let number = match dtype {
        EBB_FLOAT8E8M0 => 26,
        EBB_UINT2 | EBB_INT2 => dtype - 1,
        1..=23 => dtype,
        _ => 0,
    };
    // SAFETY: the enum is an `i32`, with a variant for each of 0 to 26.
    unsafe { std::mem::transmute::<i32, ort_sys::ONNXTensorElementDataType>(number) }
}

pub(super) fn from_runtime(number: i32) -> i32 {
    match number {
        26 => EBB_FLOAT8E8M0,
        24 | 25 => number + 1,
        _ => number,
    }
}

impl<'a> Tensor<'a> {
    /// # Safety
    /// Each pointer is null or valid for the length given with it, for `'a`. So is each string's. The data is
    /// writable if the tensor is used as an output.
    #[inline]
    pub unsafe fn new(raw: &ebb_tensor) -> Result<Self> {
        let &ebb_tensor { dtype, rank, shape, data, size_bytes } = raw;
        let Some((name, bits)) = element_type(dtype) else {
            bail!(EBB_INVALID_ARGUMENT, "dtype {dtype} is not an ONNX element type");
        };
        if rank > EBB_MAX_RANK {
            bail!(EBB_INVALID_ARGUMENT, "rank {rank} is above the limit of {EBB_MAX_RANK}");
        }
        if rank != 0 && (shape.is_null() || !shape.is_aligned()) {
            bail!(EBB_INVALID_ARGUMENT, "shape is NULL or misaligned, but rank is {rank}");
        }
        // SAFETY: the caller's promise.
        let shape = if rank == 0 { &[] } else { unsafe { slice::from_raw_parts(shape, rank as usize) } };
        let text = || describe_tensor(dtype, shape.iter());
        let size = size_of_tensor(dtype, shape).ok_or_else(|| match shape.iter().any(|&size| size < 0) {
            true => error!(EBB_INVALID_ARGUMENT, "the shape of {} has a negative dimension", text()),
            false => error!(EBB_INVALID_ARGUMENT, "the shape of {} is too large: its size overflows", text()),
        })?;
        if size as u64 != size_bytes {
            bail!(EBB_INVALID_ARGUMENT, "{} takes {size} bytes, but size_bytes is {size_bytes}", text());
        }
        let align = (bits as usize / if dtype == EBB_COMPLEX64 { 16 } else { 8 }).clamp(1, 8);
        if size != 0 && data.is_null() {
            bail!(EBB_INVALID_ARGUMENT, "data is NULL, but {} takes {size} bytes", text());
        }
        if size != 0 && data as usize & (align - 1) != 0 {
            bail!(EBB_INVALID_ARGUMENT, "data is not aligned to the {align} bytes that {name} needs");
        }
        let data = if size == 0 { std::ptr::without_provenance_mut(64) } else { data.cast_mut() };
        let tensor = Self { dtype, shape, data, size };
        let is_bad =
            |string: &ebb_bytes| (string.data.is_null() && string.size != 0) || string.size > i32::MAX as u64;
        if let Some(index) = tensor.strings().iter().position(is_bad) {
            bail!(EBB_INVALID_ARGUMENT, "string {index} is NULL but has a size, or is longer than 2 GiB");
        }
        Ok(tensor)
    }

    /// Empty unless the element type is string.
    pub(super) fn strings(&self) -> &'a [ebb_bytes] {
        let count = if self.dtype == EBB_STRING { self.size / size_of::<ebb_bytes>() } else { return &[] };
        // SAFETY: `new` checked the size and the alignment.
        unsafe { slice::from_raw_parts(self.data.cast(), count) }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.data as usize..(self.data as usize).saturating_add(self.size)
    }

    pub fn raw(&self) -> ebb_tensor {
        let (rank, shape) = (self.shape.len() as u32, self.shape.as_ptr());
        ebb_tensor { dtype: self.dtype, rank, shape, data: self.data, size_bytes: self.size as u64 }
    }
}

impl fmt::Display for Tensor<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&describe_tensor(self.dtype, self.shape.iter()))
    }
}
