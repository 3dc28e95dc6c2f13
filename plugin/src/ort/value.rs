//! Values that the runtime holds: tensors, sequences, maps and empty optionals.

use super::tensor::{Tensor, from_runtime, size_of_tensor, to_runtime};
use super::{Owned, Runtime, Shape};
use crate::error::{Error, Result, bail, error};
use ebb_ffi::*;
use once_cell::race::OnceBox;
use ort_sys::{ONNXType, OrtValue};
use std::ffi::c_void;
use std::sync::Arc;
use std::{mem, ptr, slice};

/// A value never changes, so threads share it freely.
pub struct Value {
    pub(super) raw: *mut OrtValue,
    /// `EBB_KIND_TENSOR` and so on.
    pub kind: u32,
    dtype: i32,
    shape: Shape,
    data: *mut c_void,
    /// The length of all its strings together.
    text_size: usize,
    /// Strings laid out as the ABI has them, made when first asked for.
    strings: OnceBox<(Vec<u8>, Vec<ebb_bytes>)>,
    runtime: Arc<Runtime>,
}

// SAFETY: the runtime allows a value to be read from many threads, and released from any.
unsafe impl Send for Value {}
// SAFETY: as above.
unsafe impl Sync for Value {}

pub(super) fn kind_of(onnx_type: i32) -> u32 {
    match onnx_type {
        1 => EBB_KIND_TENSOR,
        2 => EBB_KIND_SEQUENCE,
        3 => EBB_KIND_MAP,
        6 => EBB_KIND_OPTIONAL,
        _ => EBB_KIND_OTHER,
    }
}

/// A checked tensor can be refused only for its type, or for want of memory.
fn refusal(tensor: &Tensor, error: Error) -> Error {
    match error.message.contains("not supported") {
        true => error!(EBB_UNSUPPORTED, "this ONNX Runtime does not support the element type of {tensor}"),
        false => error,
    }
}

impl Runtime {
    /// A value that points to the tensor's own memory. It cannot be of strings.
    ///
    /// # Safety
    /// The thread is inside, and the answer is used only while that memory is lent.
    #[inline]
    pub(super) unsafe fn borrow(&self, tensor: &Tensor) -> Result<Owned<OrtValue>> {
        let (shape, rank, dtype) = (tensor.shape.as_ptr(), tensor.shape.len(), to_runtime(tensor.dtype));
        // SAFETY: `Tensor` is checked; the rest is the caller's promise.
        unsafe {
            own!(
                self,
                CreateTensorWithDataAsOrtValue(self.cpu, tensor.data, tensor.size, shape, rank, dtype),
                ReleaseValue
            )
            .map_err(|error| refusal(tensor, error))
        }
    }

    /// # Safety
    /// The thread is inside.
    pub(super) unsafe fn copy(&self, tensor: &Tensor) -> Result<Owned<OrtValue>> {
        let (shape, rank, dtype) = (tensor.shape.as_ptr(), tensor.shape.len(), to_runtime(tensor.dtype));
        let allocator = self.tensors.as_ref().map_or(self.allocator, |tensors| tensors.raw());
        // SAFETY: `Tensor` is checked, and each destination is made with the size of its source.
        unsafe {
            let value = own!(self, CreateTensorAsOrtValue(allocator, shape, rank, dtype), ReleaseValue)
                .map_err(|error| refusal(tensor, error))?;
            for (index, string) in tensor.strings().iter().enumerate().filter(|(_, string)| string.size != 0)
            {
                let to =
                    get!(self, GetResizedStringTensorElementBuffer(value.0, index, string.size as usize))?;
                to.copy_from_nonoverlapping(string.data.cast(), string.size as usize);
            }
            if tensor.dtype != EBB_STRING && tensor.size != 0 {
                get!(self, GetTensorMutableData(value.0))?.copy_from_nonoverlapping(tensor.data, tensor.size);
            }
            Ok(value)
        }
    }
}

impl Value {
    /// # Safety
    /// The thread is inside, and `owned` holds null or a value that borrows no memory for less than its life.
    pub(super) unsafe fn adopt(runtime: &Arc<Runtime>, owned: Owned<OrtValue>) -> Result<Self> {
        let raw = mem::ManuallyDrop::new(owned).0;
        let (shape, data, strings) = (Shape::new(), ptr::null_mut(), OnceBox::new());
        let mut value = Self {
            raw,
            kind: EBB_KIND_NONE,
            dtype: 0,
            shape,
            data,
            text_size: 0,
            strings,
            runtime: runtime.clone(),
        };
        // SAFETY: each question is asked only of a value of the kind that it is for.
        unsafe {
            if raw.is_null() || get!(runtime, HasValue(raw))? == 0 {
                return Ok(value);
            }
            // Asking for a tensor's type builds a whole description of it.
            if get!(runtime, IsTensor(raw))? == 0 {
                value.kind = kind_of(get_number!(runtime, GetValueType(raw))?);
                return Ok(value);
            }
            value.kind = EBB_KIND_TENSOR;
            if runtime.minor >= 24 {
                let mut shape = ptr::null();
                let dtype = (&raw mut value.dtype).cast();
                let rank =
                    get!(runtime, GetTensorElementTypeAndShapeDataReference(raw, dtype, &raw mut shape))?;
                if rank != 0 {
                    value.shape = slice::from_raw_parts(shape, rank).into();
                }
            } else {
                let info = own!(runtime, GetTensorTypeAndShape(raw), ReleaseTensorTypeAndShapeInfo)?;
                let (dtype, shape) = runtime.type_and_shape(info.0)?;
                (value.dtype, value.shape) = (dtype, shape.into());
            }
            value.dtype = from_runtime(value.dtype);
            match value.dtype {
                EBB_STRING => value.text_size = get!(runtime, GetStringTensorDataLength(raw))?,
                _ => value.data = get!(runtime, GetTensorMutableData(raw))?,
            }
        }
        Ok(value)
    }

    pub fn copy_of(runtime: &Arc<Runtime>, tensor: &Tensor) -> Result<Self> {
        let _inside = runtime.capsule.enter();
        // SAFETY: the thread is inside, and a copy borrows nothing.
        unsafe { Self::adopt(runtime, runtime.copy(tensor)?) }
    }

    /// A sequence of `parts`, or a map from its keys and its values.
    pub fn compose(runtime: &Arc<Runtime>, kind: u32, parts: &[&Self]) -> Result<Self> {
        assert!(parts.iter().all(|part| Arc::ptr_eq(&part.runtime, runtime) && part.kind != EBB_KIND_NONE));
        let kind = if kind == EBB_KIND_MAP { ONNXType::ONNX_TYPE_MAP } else { ONNXType::ONNX_TYPE_SEQUENCE };
        let parts: Vec<_> = parts.iter().map(|part| part.raw.cast_const()).collect();
        let _inside = runtime.capsule.enter();
        // SAFETY: the parts are this runtime's, and it copies or shares what it keeps of them.
        unsafe {
            Self::adopt(runtime, own!(runtime, CreateValue(parts.as_ptr(), parts.len(), kind), ReleaseValue)?)
        }
    }

    pub(super) fn is_of(&self, runtime: &Arc<Runtime>) -> bool {
        Arc::ptr_eq(&self.runtime, runtime)
    }

    /// The element type and shape of a tensor.
    pub fn layout(&self) -> Option<(i32, &[i64])> {
        (self.kind == EBB_KIND_TENSOR).then_some((self.dtype, &self.shape))
    }

    /// The bytes of a tensor's elements; otherwise 0.
    pub fn size(&self) -> usize {
        self.layout().and_then(|(dtype, shape)| size_of_tensor(dtype, shape)).unwrap_or(0) + self.text_size
    }

    pub(super) fn address(&self) -> usize {
        self.data as usize
    }

    pub fn kind_name(&self) -> &'static str {
        match self.kind {
            EBB_KIND_NONE => "an empty optional",
            EBB_KIND_TENSOR => "a tensor",
            EBB_KIND_SEQUENCE => "a sequence",
            EBB_KIND_MAP => "a map",
            _ => "a sparse or opaque value",
        }
    }

    pub fn tensor(&self) -> Result<Tensor<'_>> {
        if self.kind != EBB_KIND_TENSOR {
            bail!(
                EBB_INVALID_ARGUMENT,
                "it is {}, not a tensor; take it apart with result_value and value_element",
                self.kind_name()
            );
        }
        let size = size_of_tensor(self.dtype, &self.shape).ok_or_else(|| {
            error!(EBB_UNSUPPORTED, "its element type, {}, is newer than this plugin", self.dtype)
        })?;
        let data = match self.dtype {
            _ if size == 0 => ptr::without_provenance_mut(64),
            EBB_STRING => {
                let count = size / size_of::<ebb_bytes>();
                self.strings.get_or_try_init(|| self.read_strings(count).map(Box::new))?.1.as_ptr()
                    as *mut c_void
            }
            _ => self.data,
        };
        Ok(Tensor { dtype: self.dtype, shape: &self.shape, data, size })
    }

    fn read_strings(&self, count: usize) -> Result<(Vec<u8>, Vec<ebb_bytes>)> {
        fn filled<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
            let mut items = Vec::new();
            items
                .try_reserve_exact(len)
                .map_err(|_| error!(EBB_OUT_OF_MEMORY, "no memory to copy the strings"))?;
            items.resize(len, T::default());
            Ok(items)
        }
        let (runtime, _inside) = (&self.runtime, self.runtime.capsule.enter());
        // SAFETY: the value is a string tensor of `count` elements, and both buffers have the sizes given.
        let (bytes, starts) = unsafe {
            let total = self.text_size;
            let (mut bytes, mut starts) = (filled::<u8>(total)?, filled::<usize>(count)?);
            call!(
                runtime,
                GetStringTensorContent(
                    self.raw,
                    bytes.as_mut_ptr().cast(),
                    total,
                    starts.as_mut_ptr(),
                    count
                )
            )?;
            (bytes, starts)
        };
        let mut views = filled::<ebb_bytes>(count)?;
        for (index, view) in views.iter_mut().enumerate() {
            let string = &bytes[starts[index]..starts.get(index + 1).copied().unwrap_or(bytes.len())];
            *view = ebb_bytes { data: string.as_ptr().cast(), size: string.len() as u64 };
        }
        Ok((bytes, views))
    }

    /// How many parts `element` offers.
    pub fn count(&self) -> Result<usize> {
        let _inside = self.runtime.capsule.enter();
        match self.kind {
            // SAFETY: the thread is inside, and the value is of a kind that has parts.
            EBB_KIND_SEQUENCE | EBB_KIND_MAP => unsafe { get!(self.runtime, GetValueCount(self.raw)) },
            _ => Ok(0),
        }
    }

    pub fn element(&self, index: u64) -> Result<Self> {
        let (runtime, count) = (&self.runtime, self.count()?);
        let Some(index) = i32::try_from(index).ok().filter(|&index| (index as usize) < count) else {
            bail!(
                EBB_INVALID_ARGUMENT,
                "there is no element {index}: the value is {} with {count}",
                self.kind_name()
            );
        };
        let _inside = runtime.capsule.enter();
        // SAFETY: the index is in range, and the answer is a copy.
        unsafe {
            Self::adopt(runtime, own!(runtime, GetValue(self.raw, index, runtime.allocator), ReleaseValue)?)
        }
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        let _inside = self.runtime.capsule.enter();
        // SAFETY: the value is ours and is released once. Null is allowed.
        unsafe { api!(self.runtime, ReleaseValue)(self.raw) };
    }
}
