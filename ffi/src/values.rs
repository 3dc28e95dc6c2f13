//! Element types, tensors, and the inputs and outputs of a run.

use crate::ebb_value;
use core::ffi::{c_char, c_void};

/// IEEE single precision.
pub const EBB_FLOAT32: i32 = 1;
/// Unsigned, 8 bits.
pub const EBB_UINT8: i32 = 2;
/// Signed, 8 bits.
pub const EBB_INT8: i32 = 3;
/// Unsigned, 16 bits.
pub const EBB_UINT16: i32 = 4;
/// Signed, 16 bits.
pub const EBB_INT16: i32 = 5;
/// Signed, 32 bits.
pub const EBB_INT32: i32 = 6;
/// Signed, 64 bits.
pub const EBB_INT64: i32 = 7;
/// Any bytes; each element is an `ebb_bytes`.
pub const EBB_STRING: i32 = 8;
/// One byte, 0 or 1.
pub const EBB_BOOL: i32 = 9;
/// IEEE half precision.
pub const EBB_FLOAT16: i32 = 10;
/// IEEE double precision.
pub const EBB_FLOAT64: i32 = 11;
/// Unsigned, 32 bits.
pub const EBB_UINT32: i32 = 12;
/// Unsigned, 64 bits.
pub const EBB_UINT64: i32 = 13;
/// Two singles, the real part first.
pub const EBB_COMPLEX64: i32 = 14;
/// Two doubles, the real part first.
pub const EBB_COMPLEX128: i32 = 15;
/// The upper half of a single.
pub const EBB_BFLOAT16: i32 = 16;
/// 8-bit float with 4 exponent bits and no infinity.
pub const EBB_FLOAT8E4M3FN: i32 = 17;
/// 8-bit float with 4 exponent bits, no infinity and no negative zero.
pub const EBB_FLOAT8E4M3FNUZ: i32 = 18;
/// 8-bit float with 5 exponent bits.
pub const EBB_FLOAT8E5M2: i32 = 19;
/// 8-bit float with 5 exponent bits, no infinity and no negative zero.
pub const EBB_FLOAT8E5M2FNUZ: i32 = 20;
/// Unsigned, two to a byte, the low bits first.
pub const EBB_UINT4: i32 = 21;
/// Signed, two to a byte, the low bits first.
pub const EBB_INT4: i32 = 22;
/// 4-bit float, two to a byte, the low bits first.
pub const EBB_FLOAT4E2M1: i32 = 23;
/// An 8-bit power of two.
pub const EBB_FLOAT8E8M0: i32 = 24;
/// Unsigned, four to a byte, the low bits first.
pub const EBB_UINT2: i32 = 25;
/// Signed, four to a byte, the low bits first.
pub const EBB_INT2: i32 = 26;

/// The name and the width in bits of an element type, or `None` for an unknown number.
pub const fn element_type(dtype: i32) -> Option<(&'static str, u32)> {
    Some(match dtype {
        EBB_FLOAT32 => ("float32", 32),
        EBB_UINT8 => ("uint8", 8),
        EBB_INT8 => ("int8", 8),
        EBB_UINT16 => ("uint16", 16),
        EBB_INT16 => ("int16", 16),
        EBB_INT32 => ("int32", 32),
        EBB_INT64 => ("int64", 64),
        EBB_STRING => ("string", 8 * size_of::<ebb_bytes>() as u32),
        EBB_BOOL => ("bool", 8),
        EBB_FLOAT16 => ("float16", 16),
        EBB_FLOAT64 => ("float64", 64),
        EBB_UINT32 => ("uint32", 32),
        EBB_UINT64 => ("uint64", 64),
        EBB_COMPLEX64 => ("complex64", 64),
        EBB_COMPLEX128 => ("complex128", 128),
        EBB_BFLOAT16 => ("bfloat16", 16),
        EBB_FLOAT8E4M3FN => ("float8e4m3fn", 8),
        EBB_FLOAT8E4M3FNUZ => ("float8e4m3fnuz", 8),
        EBB_FLOAT8E5M2 => ("float8e5m2", 8),
        EBB_FLOAT8E5M2FNUZ => ("float8e5m2fnuz", 8),
        EBB_UINT4 => ("uint4", 4),
        EBB_INT4 => ("int4", 4),
        EBB_FLOAT4E2M1 => ("float4e2m1", 4),
        EBB_FLOAT8E8M0 => ("float8e8m0", 8),
        EBB_UINT2 => ("uint2", 2),
        EBB_INT2 => ("int2", 2),
        _ => return None,
    })
}

/// The most dimensions that a tensor may have.
pub const EBB_MAX_RANK: u32 = 64;

/// An optional that holds nothing.
pub const EBB_KIND_NONE: u32 = 0;
/// A dense tensor.
pub const EBB_KIND_TENSOR: u32 = 1;
/// A sequence of tensors or of maps.
pub const EBB_KIND_SEQUENCE: u32 = 2;
/// A map from integers or strings to scalars.
pub const EBB_KIND_MAP: u32 = 3;
/// An optional. Only types have this kind; a value is its content, or `EBB_KIND_NONE`.
pub const EBB_KIND_OPTIONAL: u32 = 4;
/// A sparse tensor or an opaque type, which can be passed between runs but not read.
pub const EBB_KIND_OTHER: u32 = 5;

/// One element of a string tensor: any bytes, with no terminator.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_bytes {
    /// May be NULL when `size` is 0.
    pub data: *const c_void,
    /// The number of bytes.
    pub size: u64,
}

/// A borrowed, dense, row-major view.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_tensor {
    /// ONNX's own element type number: `EBB_FLOAT32` and so on.
    pub dtype: i32,
    /// The number of dimensions; 0 for a scalar.
    pub rank: u32,
    /// `rank` sizes. May be NULL for a scalar.
    pub shape: *const i64,
    /// The elements, aligned for their type. May be NULL when there are none.
    pub data: *const c_void,
    /// Exactly the size that `dtype` and `shape` call for, rounded up to a whole byte.
    pub size_bytes: u64,
}

/// Like `ebb_tensor`, but memory that a run writes. It cannot hold strings.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_buffer {
    /// The output's element type.
    pub dtype: i32,
    /// The number of dimensions; 0 for a scalar.
    pub rank: u32,
    /// The exact shape that the output will have.
    pub shape: *const i64,
    /// Must not overlap another buffer, nor an input except with `EBB_RUN_IN_PLACE`. Its content is unspecified
    /// after a failed run.
    pub data: *mut c_void,
    /// Exactly the size that `dtype` and `shape` call for.
    pub size_bytes: u64,
}

/// One input of a run. To pass an empty optional, leave the input out.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_input {
    /// The input's name in the model.
    pub name: *const c_char,
    /// Read in place during the run. Only strings are copied.
    pub tensor: ebb_tensor,
    /// When not zero, stands in place of `tensor`.
    pub value: ebb_value,
}

/// One chosen output of a run.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "layout", derive(abi_stable::StableAbi))]
pub struct ebb_output {
    /// The output's name in the model.
    pub name: *const c_char,
    /// Where to write it; such an output is not part of the result. All zero: the engine holds it.
    pub buffer: ebb_buffer,
}
