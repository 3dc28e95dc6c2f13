//! A caller's memory as a tensor, checked: one to read, or one to write an output to. It is lent for a call, or for longer.

use crate::error::{Result, bail};
use crate::types::{Layout, OwnedLayout, dtype_name};
use ebb_ffi::*;
use std::ffi::c_void;
use std::ops::Range;
use std::{fmt, ptr, slice};

/// The data of a tensor with no elements. It is aligned for any type, and is never followed.
pub const NO_DATA: *const c_void = ptr::without_provenance(64);

/// A read-only view whose type, shape and size agree.
#[derive(Clone, Copy)]
pub struct Tensor<'a> {
    layout: Layout<'a>,
    /// Never null.
    data: *const c_void,
    size: usize,
}

impl<'a> Tensor<'a> {
    /// Checks a caller's description.
    ///
    /// # Safety
    /// Each pointer is null or valid for the length given with it, for `'a`. So is each string's.
    #[inline]
    pub unsafe fn new(raw: &ebb_tensor) -> Result<Self> {
        let &ebb_tensor { dtype, rank, shape, data, size_bytes } = raw;
        let Some((_, element_bits)) = element_type(dtype) else {
            bail!(InvalidArgument, "dtype {dtype} is not an ONNX element type");
        };
        if rank > EBB_MAX_RANK {
            bail!(InvalidArgument, "rank {rank} is above the limit of {EBB_MAX_RANK}");
        }
        if rank != 0 && (shape.is_null() || !shape.is_aligned()) {
            bail!(InvalidArgument, "shape is NULL or misaligned, but rank is {rank}");
        }
        // SAFETY: the pointer is not null, so it is valid for `rank` numbers.
        let shape = if rank == 0 { &[] } else { unsafe { slice::from_raw_parts(shape, rank as usize) } };
        let layout = Layout { dtype, shape };
        let Some(size) = layout.size() else {
            if shape.iter().any(|&size| size < 0) {
                bail!(InvalidArgument, "the shape of {layout} has a negative dimension");
            }
            bail!(InvalidArgument, "the shape of {layout} is too large: its size overflows");
        };
        if size as u64 != size_bytes {
            bail!(InvalidArgument, "{layout} takes {size} bytes, but size_bytes is {size_bytes}");
        }
        if size == 0 {
            return Ok(Self { layout, data: NO_DATA, size });
        }
        if data.is_null() {
            bail!(InvalidArgument, "data is NULL, but {layout} takes {size} bytes");
        }
        // A complex number is aligned as its two parts are.
        let align = if dtype == EBB_COMPLEX64 { 4 } else { (element_bits as usize / 8).clamp(1, 8) };
        if data.addr() & (align - 1) != 0 {
            bail!(
                InvalidArgument,
                "data is not aligned to the {align} bytes that {} needs",
                dtype_name(dtype)
            );
        }
        let tensor = Self { layout, data, size };
        let is_bad =
            |string: &ebb_bytes| (string.data.is_null() && string.size != 0) || string.size > i32::MAX as u64;
        if let Some(index) = tensor.strings().iter().position(is_bad) {
            bail!(InvalidArgument, "string {index} is NULL but has a size, or is longer than 2 GiB");
        }
        Ok(tensor)
    }

    /// A view of what is known to agree.
    ///
    /// # Safety
    /// `size` is the layout's, and `data` is aligned, not null, and valid for that many bytes for `'a`. So is
    /// each string's pointer, for its own size.
    pub unsafe fn from_parts(layout: Layout<'a>, data: *const c_void, size: usize) -> Self {
        Self { layout, data, size }
    }

    /// Its element type and shape.
    #[inline]
    pub fn layout(&self) -> Layout<'a> {
        self.layout
    }

    #[inline]
    pub(crate) fn data(&self) -> *const c_void {
        self.data
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Its elements as they lie in memory.
    pub fn bytes(&self) -> &'a [u8] {
        // SAFETY: the data is not null, and is valid for `size` bytes.
        unsafe { slice::from_raw_parts(self.data.cast(), self.size) }
    }

    /// Empty unless the element type is string.
    #[inline]
    pub fn strings(&self) -> &'a [ebb_bytes] {
        if self.layout.dtype != EBB_STRING {
            return &[];
        }
        // SAFETY: the data is aligned, and holds `size` bytes of these.
        unsafe { slice::from_raw_parts(self.data.cast(), self.size / size_of::<ebb_bytes>()) }
    }

    /// The bytes of each of those.
    pub fn texts(&self) -> impl Iterator<Item = &'a [u8]> {
        self.strings().iter().map(|string| match string.size {
            0 => &[][..],
            // SAFETY: each string is valid for its size, for `'a`, and is not null unless it is empty.
            size => unsafe { slice::from_raw_parts(string.data.cast(), size as usize) },
        })
    }

    /// The addresses of its data.
    #[inline]
    pub fn addresses(&self) -> Range<usize> {
        self.data.addr()..self.data.addr().saturating_add(self.size)
    }

    /// The view as the ABI has it.
    #[inline]
    pub fn as_raw(&self) -> ebb_tensor {
        let Layout { dtype, shape } = self.layout;
        ebb_tensor {
            dtype,
            rank: shape.len() as u32,
            shape: shape.as_ptr(),
            data: self.data,
            size_bytes: self.size as u64,
        }
    }
}

impl fmt::Display for Tensor<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.layout.fmt(out)
    }
}

/// A caller's memory that a run may write an output to. A [`Tensor`] cannot become one.
pub struct OutputBuffer<'a>(Tensor<'a>);

impl<'a> OutputBuffer<'a> {
    /// Checks a caller's description.
    ///
    /// # Safety
    /// Each pointer is null or valid for the length given with it, for `'a`. The data is writable, and no Rust
    /// reference points to it meanwhile.
    #[inline]
    pub unsafe fn new(raw: &ebb_buffer) -> Result<Self> {
        let &ebb_buffer { dtype, rank, shape, data, size_bytes } = raw;
        // SAFETY: what may be written may be read.
        unsafe { Tensor::new(&ebb_tensor { dtype, rank, shape, data, size_bytes }) }.map(Self)
    }

    /// Its element type and shape.
    #[inline]
    pub fn layout(&self) -> Layout<'a> {
        self.0.layout
    }

    /// The addresses of its data.
    pub fn addresses(&self) -> Range<usize> {
        self.0.addresses()
    }

    /// The view as the ABI has it.
    pub fn as_raw(&self) -> ebb_buffer {
        let ebb_tensor { dtype, rank, shape, data, size_bytes } = self.0.as_raw();
        ebb_buffer { dtype, rank, shape, data: data.cast_mut(), size_bytes }
    }

    /// It stays in this crate, or the buffer could be given as an input too.
    #[inline]
    pub(crate) fn view(&self) -> &Tensor<'a> {
        &self.0
    }

    /// Fills it from a tensor of the same layout. False, and nothing is done, if the layouts differ.
    pub(crate) fn copy_from(&self, from: &Tensor) -> bool {
        let is_same = from.layout == self.0.layout;
        if is_same {
            // SAFETY: equal layouts have equal sizes, and this memory is writable.
            unsafe { self.0.data.cast_mut().copy_from(from.data, self.0.size) };
        }
        is_same
    }
}

/// A [`Tensor`] whose elements are lent for as long as this lives.
pub struct LentTensor {
    layout: OwnedLayout,
    data: *const c_void,
    size: usize,
}

// SAFETY: the memory is lent to whichever thread has this.
unsafe impl Send for LentTensor {}

impl LentTensor {
    /// # Safety
    /// The elements, and what any strings among them point to, stay valid until the result drops.
    pub unsafe fn new(tensor: &Tensor) -> Self {
        let Layout { dtype, shape } = tensor.layout;
        Self { layout: OwnedLayout { dtype, shape: shape.into() }, data: tensor.data, size: tensor.size }
    }

    /// Borrows it.
    #[inline]
    pub fn view(&self) -> Tensor<'_> {
        Tensor { layout: self.layout.borrow(), data: self.data, size: self.size }
    }
}

/// An [`OutputBuffer`] whose elements are lent for as long as this lives.
pub struct LentBuffer(LentTensor);

impl LentBuffer {
    /// # Safety
    /// The elements stay writable until the result drops, and no Rust reference points to them during a run.
    pub unsafe fn new(buffer: &OutputBuffer) -> Self {
        // SAFETY: what may be written may be read.
        Self(unsafe { LentTensor::new(&buffer.0) })
    }

    /// Borrows it.
    #[inline]
    pub fn view(&self) -> OutputBuffer<'_> {
        OutputBuffer(self.0.view())
    }
}
