//! Values that the runtime holds: tensors, sequences, maps and empty optionals.

use crate::api::{Api, Owned};
use crate::error::{Error, Result, bail, error};
use crate::runtime::Runtime;
use crate::tensor::{NO_DATA, Tensor};
use crate::types::{Layout, OwnedLayout, dtype_from_runtime, dtype_to_runtime, kind_from_runtime, kind_name};
use ebb_ffi::*;
use once_cell::race::OnceBox;
use ort_sys::{ONNXType, OrtMemoryInfo, OrtMemoryInfoDeviceType, OrtValue};
use std::ffi::c_void;
use std::sync::Arc;
use std::{ptr, slice};

/// A value that the runtime holds. It never changes, so threads share it freely.
pub struct Value {
    /// Null for an empty optional.
    raw: *mut OrtValue,
    kind: u32,
    // The next five are for tensors.
    layout: OwnedLayout,
    /// Null if it is on a device.
    data: *const c_void,
    is_on_device: bool,
    /// The length of all its strings together.
    text_size: usize,
    /// Made when first asked for.
    strings: OnceBox<Strings>,
    runtime: Arc<Runtime>,
}

// SAFETY: the runtime allows a value to be released from any thread.
unsafe impl Send for Value {}
// SAFETY: the runtime allows a value to be read from many threads, and `strings` is set once and then only read.
unsafe impl Sync for Value {}

/// The elements of a string tensor, laid out as the ABI has them.
struct Strings {
    /// They point into `_text`.
    views: Vec<ebb_bytes>,
    _text: Vec<u8>,
}

/// A value that points to the tensor's elements, which are not strings. They are not touched yet.
pub fn wrap_tensor<'a>(runtime: &Runtime, api: Api<'a>, tensor: &Tensor) -> Result<Owned<'a, OrtValue>> {
    let Layout { dtype, shape } = tensor.layout();
    // SAFETY: `Tensor` has checked that its type, shape and size agree.
    let value = unsafe {
        own!(
            api,
            CreateTensorWithDataAsOrtValue(
                runtime.cpu(),
                tensor.data().cast_mut(),
                tensor.size(),
                shape.as_ptr(),
                shape.len(),
                dtype_to_runtime(dtype)
            ),
            ReleaseValue
        )
    };
    value.map_err(|error| error.while_making(tensor))
}

/// A value of the runtime's own, with a copy of the tensor's elements.
pub fn copy_tensor<'a>(runtime: &Runtime, api: Api<'a>, tensor: &Tensor) -> Result<Owned<'a, OrtValue>> {
    let Layout { dtype, shape } = tensor.layout();
    let allocator = runtime.tensor_allocator();
    // SAFETY: the shape has the length given.
    let value = unsafe {
        own!(
            api,
            CreateTensorAsOrtValue(allocator, shape.as_ptr(), shape.len(), dtype_to_runtime(dtype)),
            ReleaseValue
        )
    };
    let value = value.map_err(|error| error.while_making(tensor))?;
    for (index, string) in tensor.strings().iter().enumerate().filter(|(_, string)| string.size != 0) {
        let len = string.size as usize;
        // SAFETY: a tensor's strings are valid. The value has as many, and this one is resized to `len`.
        unsafe {
            let to = get!(api, GetResizedStringTensorElementBuffer(value.get(), index, len))?;
            to.copy_from_nonoverlapping(string.data.cast(), len);
        }
    }
    if dtype != EBB_STRING && tensor.size() != 0 {
        // SAFETY: the value is new, and has the tensor's layout and so its size.
        unsafe {
            get!(api, GetTensorMutableData(value.get()))?
                .copy_from_nonoverlapping(tensor.data(), tensor.size())
        };
    }
    Ok(value)
}

/// Why a value cannot be read in the way that was asked.
impl Error {
    /// It is of this other kind.
    pub fn not_a_tensor(kind: u32) -> Self {
        let kind = kind_name(kind);
        error!(
            InvalidArgument,
            "it is {kind}, not a tensor; take it apart with result_value and value_element"
        )
    }

    /// It is a tensor whose layout has no [size](Layout::size).
    pub fn without_size(layout: Layout) -> Self {
        match element_type(layout.dtype) {
            None => error!(Unsupported, "its element type, {}, is newer than this plugin", layout.dtype),
            Some(_) => error!(Unsupported, "the shape of {layout} is too large: its size overflows"),
        }
    }

    /// It is of this kind, and has `count` parts.
    pub fn no_element(index: u64, kind: u32, count: usize) -> Self {
        error!(InvalidArgument, "there is no element {index}: the value is {} with {count}", kind_name(kind))
    }
}

impl Value {
    /// Takes over a value, and reads what kind it is.
    ///
    /// # Safety
    /// `owned` is of `runtime`. If it borrows memory, the result is not used once that is gone.
    #[inline]
    pub(crate) unsafe fn adopt(runtime: &Arc<Runtime>, api: Api, owned: Owned<OrtValue>) -> Result<Self> {
        let raw = owned.into_raw();
        let mut value = Self {
            raw,
            kind: EBB_KIND_NONE,
            layout: OwnedLayout::default(),
            data: ptr::null(),
            is_on_device: false,
            text_size: 0,
            strings: OnceBox::new(),
            runtime: runtime.clone(),
        };
        // SAFETY: the value is live.
        if raw.is_null() || unsafe { get!(api, HasValue(raw)) }? == 0 {
            return Ok(value);
        }
        // `GetValueType` would do for a tensor too, but builds a whole description of it.
        // SAFETY: the value is live, and holds something.
        if unsafe { get!(api, IsTensor(raw)) }? == 0 {
            // SAFETY: the value is live, and holds something.
            value.kind = kind_from_runtime(unsafe { get_number!(api, GetValueType(raw)) }?);
            return Ok(value);
        }
        value.kind = EBB_KIND_TENSOR;
        // SAFETY: the value is a tensor, and is asked for its strings or its data as its type says.
        unsafe {
            value.layout = layout_of(runtime, api, raw)?;
            value.is_on_device =
                !runtime.capsule().is_private() && is_of_device(api, get!(api, GetTensorMemoryInfo(raw))?);
            match value.layout.dtype {
                _ if value.is_on_device => {}
                EBB_STRING => value.text_size = get!(api, GetStringTensorDataLength(raw))?,
                _ => value.data = get!(api, GetTensorMutableData(raw))?,
            }
        }
        Ok(value)
    }

    /// An empty optional.
    pub fn none(runtime: &Arc<Runtime>) -> Result<Self> {
        // SAFETY: null stands for one, and may be released.
        runtime.enter(|api| unsafe {
            Self::adopt(runtime, api, api.own(ptr::null_mut(), function!(api.table(), ReleaseValue)))
        })
    }

    /// A tensor with a copy of the elements.
    pub fn copy_of(runtime: &Arc<Runtime>, tensor: &Tensor) -> Result<Self> {
        runtime.enter(|api| {
            let copy = copy_tensor(runtime, api, tensor)?;
            // SAFETY: the copy is this runtime's, and borrows nothing.
            unsafe { Self::adopt(runtime, api, copy) }
        })
    }

    /// A sequence of tensors or of maps. Panics on an empty optional, or on a value of another runtime.
    pub fn sequence(runtime: &Arc<Runtime>, elements: &[&Self]) -> Result<Self> {
        Self::compose(runtime, ONNXType::ONNX_TYPE_SEQUENCE, elements)
    }

    /// A map from one tensor's elements to the other's.
    pub fn map(runtime: &Arc<Runtime>, keys: &Tensor, values: &Tensor) -> Result<Self> {
        Self::compose(
            runtime,
            ONNXType::ONNX_TYPE_MAP,
            &[&Self::copy_of(runtime, keys)?, &Self::copy_of(runtime, values)?],
        )
    }

    fn compose(runtime: &Arc<Runtime>, kind: ONNXType, parts: &[&Self]) -> Result<Self> {
        assert!(parts.iter().all(|part| part.is_of(runtime) && part.kind != EBB_KIND_NONE));
        let parts: Vec<_> = parts.iter().map(|part| part.raw.cast_const()).collect();
        // SAFETY: the parts are live and this runtime's, and it copies or shares what it keeps of them.
        runtime.enter(|api| unsafe {
            Self::adopt(
                runtime,
                api,
                own!(api, CreateValue(parts.as_ptr(), parts.len(), kind), ReleaseValue)?,
            )
        })
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut OrtValue {
        self.raw
    }

    #[inline]
    pub(crate) fn is_of(&self, runtime: &Arc<Runtime>) -> bool {
        Arc::ptr_eq(&self.runtime, runtime)
    }

    /// Whether it is a tensor whose elements are in the memory of `tensor`.
    #[inline]
    pub(crate) fn points_into(&self, tensor: &Tensor) -> bool {
        tensor.addresses().contains(&self.data.addr())
    }

    /// `EBB_KIND_TENSOR` and so on.
    #[inline]
    pub fn kind(&self) -> u32 {
        self.kind
    }

    /// Such as "a sequence".
    pub fn kind_name(&self) -> &'static str {
        kind_name(self.kind)
    }

    /// Whether it is a tensor whose elements are not in the CPU's memory.
    #[inline]
    pub fn is_on_device(&self) -> bool {
        self.is_on_device
    }

    /// `None` unless it is a tensor.
    #[inline]
    pub fn layout(&self) -> Option<Layout<'_>> {
        (self.kind == EBB_KIND_TENSOR).then(|| self.layout.borrow())
    }

    /// The bytes of a tensor's elements; otherwise 0.
    #[inline]
    pub fn size(&self) -> usize {
        self.layout().and_then(|layout| layout.size()).unwrap_or(0) + self.text_size
    }

    /// A view of its elements, if it is a tensor.
    pub fn tensor(&self) -> Result<Tensor<'_>> {
        let layout = self.layout().ok_or_else(|| Error::not_a_tensor(self.kind))?;
        let size = layout.size().ok_or_else(|| Error::without_size(layout))?;
        if self.is_on_device {
            bail!(Unsupported, "it is in the memory of a device");
        }
        let data = match layout.dtype {
            _ if size == 0 => NO_DATA,
            EBB_STRING => {
                let read = || self.read_strings(size / size_of::<ebb_bytes>()).map(Box::new);
                self.strings.get_or_try_init(read)?.views.as_ptr().cast()
            }
            _ => self.data,
        };
        // SAFETY: the data is the runtime's or that of `strings`, which are aligned and live as long as `self`.
        Ok(unsafe { Tensor::from_parts(layout, data, size) })
    }

    /// Copies the `count` elements of a string tensor.
    fn read_strings(&self, count: usize) -> Result<Strings> {
        let mut text = try_filled::<u8>(self.text_size)?;
        let mut starts = try_filled::<usize>(count)?;
        // SAFETY: both buffers have the sizes given, which the runtime checks against the tensor's.
        self.runtime.enter(|api| unsafe {
            call!(
                api,
                GetStringTensorContent(
                    self.raw,
                    text.as_mut_ptr().cast(),
                    text.len(),
                    starts.as_mut_ptr(),
                    count
                )
            )
        })?;
        let mut views = try_filled::<ebb_bytes>(count)?;
        for (index, view) in views.iter_mut().enumerate() {
            let string = &text[starts[index]..starts.get(index + 1).copied().unwrap_or(text.len())];
            *view = ebb_bytes { data: string.as_ptr().cast(), size: string.len() as u64 };
        }
        Ok(Strings { views, _text: text })
    }

    /// Shows `visit` each element of a string tensor. Unlike [`tensor`](Self::tensor), it keeps no copy of them all.
    pub fn visit_strings(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let layout = self.layout().filter(|layout| layout.dtype == EBB_STRING);
        let count = layout.and_then(|layout| layout.size()).unwrap_or(0) / size_of::<ebb_bytes>();
        let mut text = Vec::<u8>::new();
        for index in 0..count {
            // SAFETY: the value is a tensor of `count` strings, and the buffer has the length given.
            self.runtime.enter(|api| unsafe {
                text.resize(get!(api, GetStringTensorElementLength(self.raw, index))?, 0);
                call!(api, GetStringTensorElement(self.raw, text.len(), index, text.as_mut_ptr().cast()))
            })?;
            visit(&text);
        }
        Ok(())
    }

    /// How many parts [`element`](Self::element) offers.
    pub fn count(&self) -> Result<usize> {
        if !matches!(self.kind, EBB_KIND_SEQUENCE | EBB_KIND_MAP) {
            return Ok(0);
        }
        // SAFETY: the value is of a kind that has parts.
        self.runtime.enter(|api| unsafe { get!(api, GetValueCount(self.raw)) })
    }

    /// A copy of a sequence's element, or of a map's keys (0) or values (1).
    pub fn element(&self, index: u64) -> Result<Self> {
        let count = self.count()?;
        let Some(index) = i32::try_from(index).ok().filter(|&index| (index as usize) < count) else {
            return Err(Error::no_element(index, self.kind, count));
        };
        let allocator = self.runtime.default_allocator();
        // SAFETY: the index is in range, and the answer is a copy that borrows nothing.
        self.runtime.enter(|api| unsafe {
            Self::adopt(&self.runtime, api, own!(api, GetValue(self.raw, index, allocator), ReleaseValue)?)
        })
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        // SAFETY: the value is this one's own, and is released once. Null is allowed.
        self.runtime.enter(|api| unsafe { function!(api.table(), ReleaseValue)(self.raw) });
    }
}

/// # Safety
/// `tensor` is a live tensor of `runtime`.
#[inline]
unsafe fn layout_of(runtime: &Runtime, api: Api, tensor: *const OrtValue) -> Result<OwnedLayout> {
    if !runtime.is_at_least(24) {
        // SAFETY: the value is a tensor, and its description is read before it is released.
        return unsafe {
            OwnedLayout::read(
                api,
                own!(api, GetTensorTypeAndShape(tensor), ReleaseTensorTypeAndShapeInfo)?.get(),
            )
        };
    }
    let mut dtype = 0i32;
    let mut shape = ptr::null();
    // SAFETY: the table has the entry. The type is received as a number, in case the enum lacks it.
    let rank = unsafe {
        get!(api, GetTensorElementTypeAndShapeDataReference(tensor, (&raw mut dtype).cast(), &raw mut shape))
    }?;
    // SAFETY: the shape is the tensor's own, of `rank` numbers, and is copied at once.
    let shape = if rank == 0 { &[] } else { unsafe { slice::from_raw_parts(shape, rank) } };
    Ok(OwnedLayout { dtype: dtype_from_runtime(dtype), shape: shape.into() })
}

/// # Safety
/// `memory` is a live description of the runtime of `api`.
pub unsafe fn is_of_device(api: Api, memory: *const OrtMemoryInfo) -> bool {
    let mut kind = 0i32;
    // SAFETY: the description is live. The type is received as a number, in case the enum lacks it.
    unsafe { function!(api.table(), MemoryInfoGetDeviceType)(memory, (&raw mut kind).cast()) };
    kind != OrtMemoryInfoDeviceType::OrtMemoryInfoDeviceType_CPU as i32
}

/// A model decides these sizes, so a failure to allocate must be an error.
fn try_filled<T: Clone + Default>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| error!(OutOfMemory, "no memory to copy the strings"))?;
    items.resize(len, T::default());
    Ok(items)
}
