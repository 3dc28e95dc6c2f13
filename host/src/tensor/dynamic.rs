//! Tensors whose element type is known only at run time. Strings, 8-bit floats and packed types have no other.

use super::dtype::as_bytes;
use super::shape::check_count;
use super::storage::{Aligned, Storage, Strings};
use super::{DType, Element, Tensor, TensorView};
use crate::{Error, ErrorKind, Result, raw};
use ebb_ffi::{ebb_bytes, ebb_tensor};
use std::fmt;
use std::sync::Arc;

/// A borrowed tensor of any element type. Two are equal when their types, shapes and bits are.
#[derive(Clone, Copy)]
pub struct DynView<'a> {
    dtype: DType,
    shape: &'a [usize],
    /// Aligned for `dtype`. For strings, an array of `ebb_bytes` whose text also lives for `'a`.
    data: &'a [u8],
}

impl<'a> DynView<'a> {
    /// Views `bytes`, which are in this machine's byte order. Fails for strings, and unless they are aligned
    /// for `dtype` and exactly fill `shape`.
    pub fn from_bytes(dtype: DType, shape: &'a [usize], bytes: &'a [u8]) -> Result<Self> {
        dtype.check_size_and_alignment(shape, bytes)?;
        Ok(Self { dtype, shape, data: bytes })
    }

    /// # Safety
    /// `tensor` is a view that the plugin gave, and stays valid for `'a`.
    #[inline]
    pub(super) unsafe fn from_raw(tensor: &ebb_tensor) -> Result<Self> {
        let dtype = DType::from_code(tensor.dtype).ok_or_else(|| {
            Error::new(
                ErrorKind::Unsupported,
                format!("element type {} needs a newer ebb-host", tensor.dtype),
            )
        })?;
        // SAFETY: the view has `rank` sizes, valid for `'a`. None is negative, so they read the same as
        // `usize`.
        let shape = unsafe { raw::slice(tensor.shape.cast(), tensor.rank as usize) };
        // SAFETY: the view has `size_bytes` of data, valid for `'a`.
        let data = unsafe { raw::slice(tensor.data.cast(), tensor.size_bytes as usize) };
        Ok(Self { dtype, shape, data })
    }

    #[inline]
    pub(crate) fn to_raw(self) -> ebb_tensor {
        ebb_tensor {
            dtype: self.dtype.code(),
            rank: self.shape.len() as u32,
            shape: self.shape.as_ptr().cast(),
            data: if self.data.is_empty() { std::ptr::null() } else { self.data.as_ptr().cast() },
            size_bytes: self.data.len() as u64,
        }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &'a [usize] {
        self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.data.is_empty()
    }

    /// The elements as bytes, in this machine's byte order. `None` for strings.
    pub fn bytes(&self) -> Option<&'a [u8]> {
        (self.dtype != DType::String).then_some(self.data)
    }

    /// The elements of a string tensor, which need not be UTF-8. `None` for any other.
    pub fn strings(&self) -> Option<impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a>> {
        if self.dtype != DType::String {
            return None;
        }
        // SAFETY: for strings, `data` is an aligned array with one `ebb_bytes` for each element.
        let elements: &[ebb_bytes] = unsafe { raw::slice(self.data.as_ptr().cast(), self.len()) };
        // SAFETY: each `ebb_bytes` in `data` points to that many bytes, which live for `'a`.
        Some(elements.iter().map(|text| unsafe { raw::slice(text.data.cast(), text.size as usize) }))
    }

    /// Views it as a tensor of `T`, which must be its element type.
    #[inline]
    pub fn typed<T: Element>(&self) -> Result<TensorView<'a, T>> {
        if self.dtype != T::DTYPE {
            return Err(Error::argument(format!("the tensor holds {}, not {}", self.dtype, T::DTYPE)));
        }
        // The runtime passes on whatever bytes a model's file has.
        if T::DTYPE == DType::Bool && self.data.iter().any(|&byte| byte > 1) {
            return Err(Error::argument("the bool tensor holds a byte other than 0 and 1; read it as bytes"));
        }
        let start = self.data.as_ptr().cast::<T>();
        // A mapped weight that is also an output lies wherever the file has it.
        if !self.data.is_empty() && !start.is_aligned() {
            return Err(Error::argument("the tensor's data is not aligned; copy it with `to_tensor` first"));
        }
        // SAFETY: the bytes are aligned, and are valid elements of `T`.
        let data = unsafe { raw::slice(start, self.data.len() / size_of::<T>()) };
        Ok(TensorView { shape: self.shape, data })
    }

    /// Copies it.
    pub fn to_tensor(&self) -> DynTensor {
        let storage: Arc<dyn Storage> = match self.strings() {
            Some(strings) => Arc::new(Strings::new(strings)),
            None => Arc::new(Aligned::new(self.data)),
        };
        DynTensor { dtype: self.dtype, shape: self.shape.to_vec(), storage }
    }
}

/// An owned tensor of any element type. It never changes, so clones share its elements.
#[derive(Clone)]
pub struct DynTensor {
    dtype: DType,
    shape: Vec<usize>,
    storage: Arc<dyn Storage>,
}

impl DynTensor {
    /// Copies `bytes`, which are in this machine's byte order and need no alignment. Fails for strings, and
    /// unless they exactly fill `shape`.
    pub fn from_bytes(dtype: DType, shape: impl Into<Vec<usize>>, bytes: &[u8]) -> Result<Self> {
        let shape = shape.into();
        dtype.check_size(&shape, bytes)?;
        Ok(Self { dtype, shape, storage: Arc::new(Aligned::new(bytes)) })
    }

    /// Copies strings, which may hold any bytes. Fails unless they exactly fill `shape`.
    pub fn from_strings(
        shape: impl Into<Vec<usize>>,
        strings: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self> {
        let shape = shape.into();
        let strings = Strings::new(strings);
        check_count(&shape, strings.count())?;
        Ok(Self { dtype: DType::String, shape, storage: Arc::new(strings) })
    }

    /// Borrows it.
    pub fn view(&self) -> DynView<'_> {
        DynView { dtype: self.dtype, shape: &self.shape, data: self.storage.bytes() }
    }

    /// Views it as a tensor of `T`, which must be its element type.
    pub fn typed<T: Element>(&self) -> Result<TensorView<'_, T>> {
        self.view().typed()
    }
}

/// Gives a type with a `view` method the accessors of its [`DynView`], for as long as it is borrowed.
macro_rules! view_accessors {
    ($owner:ty) => {
        impl $owner {
            /// The element type.
            pub fn dtype(&self) -> DType {
                self.view().dtype()
            }

            /// The size of each dimension.
            pub fn shape(&self) -> &[usize] {
                self.view().shape()
            }

            /// The number of elements.
            pub fn len(&self) -> usize {
                self.view().len()
            }

            /// Whether it has no elements.
            pub fn is_empty(&self) -> bool {
                self.view().is_empty()
            }

            /// The elements as bytes, in this machine's byte order. `None` for strings.
            pub fn bytes(&self) -> Option<&[u8]> {
                self.view().bytes()
            }

            /// The elements of a string tensor, which need not be UTF-8. `None` for any other.
            pub fn strings(&self) -> Option<impl ExactSizeIterator<Item = &[u8]> + Clone> {
                self.view().strings()
            }
        }

        impl fmt::Debug for $owner {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.view().fmt(f)
            }
        }

        impl<'a> From<&'a $owner> for DynView<'a> {
            fn from(tensor: &'a $owner) -> Self {
                tensor.view()
            }
        }
    };
}
pub(super) use view_accessors;

view_accessors!(DynTensor);

impl<T: Element> From<Tensor<T>> for DynTensor {
    fn from(tensor: Tensor<T>) -> Self {
        let (shape, data) = tensor.into_parts();
        Self { dtype: T::DTYPE, shape, storage: Arc::new(data) }
    }
}

impl<'a, T: Element> From<TensorView<'a, T>> for DynView<'a> {
    fn from(view: TensorView<'a, T>) -> Self {
        Self { dtype: T::DTYPE, shape: view.shape, data: as_bytes(view.data) }
    }
}

impl<'a, T: Element> From<&'a Tensor<T>> for DynView<'a> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        tensor.view().into()
    }
}

impl PartialEq for DynView<'_> {
    fn eq(&self, other: &Self) -> bool {
        if self.dtype != other.dtype || self.shape != other.shape {
            return false;
        }
        match (self.strings(), other.strings()) {
            (Some(ours), Some(theirs)) => ours.eq(theirs),
            _ => self.data == other.data,
        }
    }
}

impl PartialEq for DynTensor {
    fn eq(&self, other: &Self) -> bool {
        self.view() == other.view()
    }
}

impl fmt::Debug for DynView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}
