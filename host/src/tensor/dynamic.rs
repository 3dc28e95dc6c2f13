//! Tensors whose element type is known only at run time. Strings, 8-bit floats and packed types have no other.

use super::{DType, Element, Tensor, TensorView, as_bytes, check_bytes, check_count, check_size};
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
        check_bytes(dtype, shape, bytes)?;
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
        // SAFETY: the caller's promise. A value's sizes are not negative, so they read the same as `usize`.
        unsafe {
            let shape = raw::slice(tensor.shape.cast(), tensor.rank as usize);
            Ok(Self { dtype, shape, data: raw::slice(tensor.data.cast(), tensor.size_bytes as usize) })
        }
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
        // SAFETY: this is what `data` holds for strings.
        let elements: &[ebb_bytes] = unsafe { raw::slice(self.data.as_ptr().cast(), self.len()) };
        // SAFETY: as above.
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
        check_size(dtype, &shape, bytes)?;
        Ok(Self { dtype, shape, storage: Arc::new(Aligned::new(bytes)) })
    }

    /// Copies strings, which may hold any bytes. Fails unless they exactly fill `shape`.
    pub fn from_strings(
        shape: impl Into<Vec<usize>>,
        strings: impl IntoIterator<Item: AsRef<[u8]>>,
    ) -> Result<Self> {
        let (shape, strings) = (shape.into(), Strings::new(strings));
        check_count(&shape, strings.elements.len())?;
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
        (self.dtype, self.shape) == (other.dtype, other.shape)
            && self.strings().zip(other.strings()).map_or_else(|| self.data == other.data, |(a, b)| a.eq(b))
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

/// Whatever owns the `data` of a [`DynView`].
trait Storage: Send + Sync + std::panic::RefUnwindSafe {
    fn bytes(&self) -> &[u8];
}

impl<T: Element> Storage for Vec<T> {
    fn bytes(&self) -> &[u8] {
        as_bytes(self)
    }
}

/// Bytes that are aligned for every element type.
struct Aligned {
    words: Vec<u64>,
    size: usize,
}

impl Aligned {
    fn new(bytes: &[u8]) -> Self {
        let mut words = vec![0u64; bytes.len().div_ceil(8)];
        // SAFETY: the words are new, and have room for the bytes.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), words.as_mut_ptr().cast(), bytes.len()) };
        Self { words, size: bytes.len() }
    }
}

impl Storage for Aligned {
    fn bytes(&self) -> &[u8] {
        &as_bytes(&self.words)[..self.size]
    }
}

/// Strings in the form that the ABI takes, so that passing them to a run converts nothing.
struct Strings {
    elements: Vec<ebb_bytes>,
    /// What `elements` point into.
    _text: Vec<u8>,
}

// SAFETY: the pointers lead into `_text`, which is owned and never changes.
unsafe impl Send for Strings {}
// SAFETY: as above.
unsafe impl Sync for Strings {}

impl Strings {
    fn new(strings: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        let (mut text, mut spans) = (Vec::new(), Vec::new());
        for string in strings {
            let start = text.len();
            text.extend_from_slice(string.as_ref());
            spans.push(start..text.len());
        }
        let element = |bytes: &[u8]| ebb_bytes { data: bytes.as_ptr().cast(), size: bytes.len() as u64 };
        Self { elements: spans.into_iter().map(|span| element(&text[span])).collect(), _text: text }
    }
}

impl Storage for Strings {
    fn bytes(&self) -> &[u8] {
        // SAFETY: `ebb_bytes` has no padding.
        unsafe { raw::slice(self.elements.as_ptr().cast(), size_of_val(&self.elements[..])) }
    }
}
