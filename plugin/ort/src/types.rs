//! Element types, kinds of value and shapes, as the runtime and the ABI number them.

use crate::api::Api;
use crate::error::Result;
use ebb_ffi::*;
use ort_sys::{ONNXTensorElementDataType, ONNXType, OrtTensorTypeAndShapeInfo};
use std::fmt;

/// A list that is usually short enough to need no allocation.
pub type Few<T> = smallvec::SmallVec<[T; 4]>;

/// A tensor's element type and shape. It displays as in "float32[3, 4]".
#[derive(Clone, Copy, PartialEq)]
pub struct Layout<'a> {
    /// ONNX's number for the element type.
    pub dtype: i32,
    /// The size of each dimension.
    pub shape: &'a [i64],
}

impl Layout<'_> {
    /// The bytes that the tensor takes, if the type is known and nothing is negative or overflows.
    #[inline]
    pub fn size(&self) -> Option<usize> {
        let (_, element_bits) = element_type(self.dtype)?;
        let mut bits = i64::from(element_bits);
        for &size in self.shape {
            if size < 0 {
                return None;
            }
            // The runtime multiplies in order, so a zero does not excuse an overflow among the rest.
            bits = bits.checked_mul(size.max(1))?;
        }
        Some(if self.shape.contains(&0) { 0 } else { (bits as usize).div_ceil(8) })
    }
}

impl fmt::Display for Layout<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}{:?}", dtype_name(self.dtype), self.shape)
    }
}

pub fn dtype_name(dtype: i32) -> &'static str {
    element_type(dtype).map_or("unknown", |(name, _)| name)
}

/// The runtime numbers the newest three types in another order than ONNX does.
const RENUMBERED: [Renumbered; 3] = [
    Renumbered { onnx: EBB_UINT2, runtime: 24 },
    Renumbered { onnx: EBB_INT2, runtime: 25 },
    Renumbered { onnx: EBB_FLOAT8E8M0, runtime: 26 },
];

struct Renumbered {
    onnx: i32,
    runtime: i32,
}

#[inline]
pub fn dtype_to_runtime(dtype: i32) -> ONNXTensorElementDataType {
    let number = match dtype {
        EBB_FLOAT32..EBB_FLOAT8E8M0 => dtype,
        _ => RENUMBERED.iter().find(|pair| pair.onnx == dtype).map_or(0, |pair| pair.runtime),
    };
    // SAFETY: the enum is an `i32`, with a variant for each of 0 to 26.
    unsafe { std::mem::transmute::<i32, ONNXTensorElementDataType>(number) }
}

#[inline]
pub fn dtype_from_runtime(number: i32) -> i32 {
    RENUMBERED.iter().find(|pair| pair.runtime == number).map_or(number, |pair| pair.onnx)
}

/// The `EBB_KIND_` number for one of the runtime's `ONNXType`s.
pub fn kind_from_runtime(number: i32) -> u32 {
    let kinds = [
        (ONNXType::ONNX_TYPE_TENSOR, EBB_KIND_TENSOR),
        (ONNXType::ONNX_TYPE_SEQUENCE, EBB_KIND_SEQUENCE),
        (ONNXType::ONNX_TYPE_MAP, EBB_KIND_MAP),
        (ONNXType::ONNX_TYPE_OPTIONAL, EBB_KIND_OPTIONAL),
    ];
    kinds
        .into_iter()
        .find(|&(runtimes, _)| runtimes as i32 == number)
        .map_or(EBB_KIND_OTHER, |(_, kind)| kind)
}

/// Such as "a sequence".
pub fn kind_name(kind: u32) -> &'static str {
    match kind {
        EBB_KIND_NONE => "an empty optional",
        EBB_KIND_TENSOR => "a tensor",
        EBB_KIND_SEQUENCE => "a sequence",
        EBB_KIND_MAP => "a map",
        _ => "a sparse or opaque value",
    }
}

/// An element type and a shape that are owned.
#[derive(Default)]
pub struct OwnedLayout {
    pub dtype: i32,
    pub shape: Few<i64>,
}

impl OwnedLayout {
    /// # Safety
    /// `info` is live.
    pub unsafe fn read(api: Api, info: *const OrtTensorTypeAndShapeInfo) -> Result<Self> {
        // SAFETY: the description is live, and `shape` has the length given.
        unsafe {
            let mut shape = Few::from_elem(0, get!(api, GetDimensionsCount(info))?);
            call!(api, GetDimensions(info, shape.as_mut_ptr(), shape.len()))?;
            Ok(Self { dtype: dtype_from_runtime(get_number!(api, GetTensorElementType(info))?), shape })
        }
    }

    #[inline]
    pub fn borrow(&self) -> Layout<'_> {
        Layout { dtype: self.dtype, shape: &self.shape }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_element_type_comes_back_from_the_runtimes_numbering() {
        let known: Vec<_> = (0..64).filter(|&dtype| element_type(dtype).is_some()).collect();
        assert_eq!(known.len(), 26);
        for dtype in known {
            assert_eq!(dtype_from_runtime(dtype_to_runtime(dtype) as i32), dtype);
        }
        assert_eq!(dtype_to_runtime(99) as i32, 0);
    }

    #[test]
    fn sizes_round_up_and_never_overflow() {
        let size = |dtype, shape| Layout { dtype, shape }.size();
        assert_eq!(size(EBB_FLOAT32, &[]), Some(4));
        assert_eq!(size(EBB_INT2, &[5]), Some(2));
        assert_eq!(size(EBB_FLOAT32, &[3, 0]), Some(0));
        assert_eq!(size(EBB_FLOAT32, &[i64::MAX, 0]), None);
        assert_eq!(size(EBB_FLOAT32, &[-1]), None);
        assert_eq!(Layout { dtype: EBB_FLOAT32, shape: &[3, 4] }.to_string(), "float32[3, 4]");
    }
}
