//! Element types, at run time and at compile time.

use super::shape;
use crate::{Error, Result};
use ebb_ffi::*;
use std::fmt;

macro_rules! dtypes {
    ($($(#[$doc:meta])* $name:ident = $code:ident,)*) => {
        /// An element type. It displays as its name in NumPy's style, such as `float32`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[repr(i32)]
        pub enum DType {
            $($(#[$doc])* $name = $code,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The type with this number in ONNX's `TensorProto.DataType`.
            pub const fn from_code(code: i32) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

dtypes! {
    /// `f32`.
    Float32 = EBB_FLOAT32,
    /// `u8`.
    Uint8 = EBB_UINT8,
    /// `i8`.
    Int8 = EBB_INT8,
    /// `u16`.
    Uint16 = EBB_UINT16,
    /// `i16`.
    Int16 = EBB_INT16,
    /// `i32`.
    Int32 = EBB_INT32,
    /// `i64`.
    Int64 = EBB_INT64,
    /// Any bytes.
    String = EBB_STRING,
    /// `bool`.
    Bool = EBB_BOOL,
    /// IEEE half precision: `half::f16`.
    Float16 = EBB_FLOAT16,
    /// `f64`.
    Float64 = EBB_FLOAT64,
    /// `u32`.
    Uint32 = EBB_UINT32,
    /// `u64`.
    Uint64 = EBB_UINT64,
    /// `[f32; 2]`, the real part first.
    Complex64 = EBB_COMPLEX64,
    /// `[f64; 2]`, the real part first.
    Complex128 = EBB_COMPLEX128,
    /// The upper half of an `f32`: `half::bf16`.
    Bfloat16 = EBB_BFLOAT16,
    /// 8-bit float with 4 exponent bits and no infinity.
    Float8E4M3Fn = EBB_FLOAT8E4M3FN,
    /// 8-bit float with 4 exponent bits, no infinity and no negative zero.
    Float8E4M3Fnuz = EBB_FLOAT8E4M3FNUZ,
    /// 8-bit float with 5 exponent bits.
    Float8E5M2 = EBB_FLOAT8E5M2,
    /// 8-bit float with 5 exponent bits, no infinity and no negative zero.
    Float8E5M2Fnuz = EBB_FLOAT8E5M2FNUZ,
    /// Unsigned, two to a byte, the low bits first.
    Uint4 = EBB_UINT4,
    /// Signed, two to a byte, the low bits first.
    Int4 = EBB_INT4,
    /// 4-bit float, two to a byte, the low bits first.
    Float4E2M1 = EBB_FLOAT4E2M1,
    /// An 8-bit power of two.
    Float8E8M0 = EBB_FLOAT8E8M0,
    /// Unsigned, four to a byte, the low bits first.
    Uint2 = EBB_UINT2,
    /// Signed, four to a byte, the low bits first.
    Int2 = EBB_INT2,
}

struct Description {
    name: &'static str,
    /// For a string, those of its `ebb_bytes`.
    bits: u32,
}

impl DType {
    /// Its number in ONNX's `TensorProto.DataType`.
    pub const fn code(self) -> i32 {
        self as i32
    }

    const fn describe(self) -> Description {
        let (name, bits) = element_type(self.code()).expect("every variant is a type of the ABI");
        Description { name, bits }
    }

    /// Its name, such as `float32`.
    pub const fn name(self) -> &'static str {
        self.describe().name
    }

    /// The type with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// The width of one element. Strings have none.
    pub const fn bits(self) -> Option<u32> {
        if matches!(self, Self::String) { None } else { Some(self.describe().bits) }
    }

    /// The size of a tensor of this shape, rounded up to a whole byte. Fails for strings, and on overflow.
    pub fn size_bytes(self, shape: &[usize]) -> Result<usize> {
        let bits = self.bits().ok_or_else(|| Error::argument("strings have no form as plain bytes"))?;
        let bytes = (shape::element_count(shape)? as u128 * u128::from(bits)).div_ceil(8);
        isize::try_from(bytes).map(|bytes| bytes as usize).map_err(|_| shape::overflow(shape))
    }

    /// Checks that `bytes` are as many as a tensor of this type and shape has.
    pub(super) fn check_size(self, shape: &[usize], bytes: &[u8]) -> Result<()> {
        let needed = self.size_bytes(shape)?;
        let found = bytes.len();
        if needed != found {
            return Err(Error::argument(format!("{self}{shape:?} needs {needed} bytes, but got {found}")));
        }
        Ok(())
    }

    /// Checks that `bytes` can serve as such a tensor's data without being copied.
    pub(super) fn check_size_and_alignment(self, shape: &[usize], bytes: &[u8]) -> Result<()> {
        self.check_size(shape, bytes)?;
        let alignment = self.alignment();
        if !bytes.is_empty() && !bytes.as_ptr().addr().is_multiple_of(alignment) {
            return Err(Error::argument(format!(
                "{self} data must start at a multiple of {alignment} bytes"
            )));
        }
        Ok(())
    }

    fn alignment(self) -> usize {
        let parts = if matches!(self, Self::Complex64 | Self::Complex128 | Self::String) { 2 } else { 1 };
        (self.describe().bits as usize / parts).div_ceil(8)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is an ONNX element type. For the others, use [`DynTensor`](crate::DynTensor).
// Implementors have no padding and, `bool` aside, no invalid bit pattern.
pub trait Element:
    sealed::Sealed + Copy + fmt::Debug + Send + Sync + std::panic::RefUnwindSafe + 'static
{
    /// Its element type.
    const DTYPE: DType;
}

pub(super) fn as_bytes<T: Element>(data: &[T]) -> &[u8] {
    // SAFETY: elements have no padding, so every byte is initialized.
    unsafe { std::slice::from_raw_parts(data.as_ptr().cast(), size_of_val(data)) }
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(f32 => Float32, f64 => Float64, bool => Bool, [f32; 2] => Complex64, [f64; 2] => Complex128);
elements!(i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64);
elements!(u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64);
#[cfg(feature = "half")]
elements!(half::f16 => Float16, half::bf16 => Bfloat16);
