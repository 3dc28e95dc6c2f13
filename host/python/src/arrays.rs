//! NumPy's arrays: reading and writing the caller's in place, and making new ones.

use ebb_host::{Buffer, DType, DynView};
use numpy::npyffi::{
    _PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE, NPY_TYPES, PY_ARRAY_API, PyArrayObject_fields,
};
use numpy::{PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use smallvec::SmallVec;
use std::ops::Range;
use std::slice;

/// An element type that NumPy has too.
struct Numeric {
    dtype: DType,
    number: NPY_TYPES,
    /// NumPy has several numbers for some types, so they are told by this letter and their size.
    kind: u8,
}

const NUMERIC: [Numeric; 14] = {
    use NPY_TYPES::*;
    const fn numeric(dtype: DType, number: NPY_TYPES, kind: u8) -> Numeric {
        Numeric { dtype, number, kind }
    }
    [
        numeric(DType::Float32, NPY_FLOAT, b'f'),
        numeric(DType::Int64, NPY_LONG, b'i'),
        numeric(DType::Int32, NPY_INT, b'i'),
        numeric(DType::Int16, NPY_SHORT, b'i'),
        numeric(DType::Int8, NPY_BYTE, b'i'),
        numeric(DType::Uint64, NPY_ULONG, b'u'),
        numeric(DType::Uint32, NPY_UINT, b'u'),
        numeric(DType::Uint16, NPY_USHORT, b'u'),
        numeric(DType::Uint8, NPY_UBYTE, b'u'),
        numeric(DType::Bool, NPY_BOOL, b'b'),
        numeric(DType::Float16, NPY_HALF, b'f'),
        numeric(DType::Float64, NPY_DOUBLE, b'f'),
        numeric(DType::Complex64, NPY_CFLOAT, b'c'),
        numeric(DType::Complex128, NPY_CDOUBLE, b'c'),
    ]
};

/// From this size, other threads may run during a copy.
const LONG_COPY: usize = 1 << 20;

/// A tensor whose elements are all the memory of an array.
///
/// As with onnxruntime, the program has rules to keep during a run. No other code writes to an input, or touches an output's
/// buffer. It frees no memory that it has bound by address, and forces no `resize`. Rust only passes these addresses on.
pub struct Array<'py> {
    dtype: DType,
    /// A copy, since another thread may reshape the array.
    shape: SmallVec<[usize; 5]>,
    start: *mut u8,
    size: usize,
    /// Keeps the memory.
    owner: Bound<'py, PyUntypedArray>,
}

fn fields_of<'a>(array: &'a Bound<'_, PyUntypedArray>) -> &'a PyArrayObject_fields {
    // SAFETY: it is an array, and no caller lets go of the GIL while it has the reference.
    unsafe { &*_PyArray_GET_ITEM_DATA(array.as_array_ptr()) }
}

impl<'py> Array<'py> {
    /// `None` unless the array can be used as it is.
    #[inline]
    pub fn plain(array: &Bound<'py, PyUntypedArray>) -> Option<Self> {
        let described = array.dtype();
        // Types of other packages may have the same letter and size.
        let is_numpys = described.num() <= NPY_TYPES::NPY_HALF as i32;
        let is_usable = array.is_c_contiguous() && array.is_aligned();
        if !is_numpys || !is_usable || described.is_native_byteorder() == Some(false) {
            return None;
        }
        let (kind, bits) = (described.kind(), Some(8 * described.itemsize() as u32));
        let numeric = NUMERIC.iter().find(|numeric| numeric.kind == kind && numeric.dtype.bits() == bits)?;
        let start = fields_of(array).data.cast();
        let size = array.len() * described.itemsize();
        Some(Self { dtype: numeric.dtype, shape: array.shape().into(), start, size, owner: array.clone() })
    }

    /// The same memory, as a tensor of another type and shape.
    pub fn reinterpreted(self, dtype: DType, shape: &[usize]) -> Self {
        Self { dtype, shape: shape.into(), ..self }
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start.addr()..self.start.addr() + self.size
    }

    pub fn is_same_tensor(&self, other: &Self) -> bool {
        (self.dtype, &self.shape, self.addresses()) == (other.dtype, &other.shape, other.addresses())
    }

    pub fn check_writable(&self) -> PyResult<()> {
        match fields_of(&self.owner).flags & NPY_ARRAY_WRITEABLE {
            0 => Err(PyValueError::new_err("an output is bound to an array that is read-only")),
            _ => Ok(()),
        }
    }

    #[inline]
    pub fn view(&self) -> ebb_host::Result<DynView<'_>> {
        // SAFETY: the array is contiguous, and NumPy's pointer is never null. By `owner` and the program's rules, the memory
        // stays, and is not written.
        DynView::from_bytes(self.dtype, &self.shape, unsafe { slice::from_raw_parts(self.start, self.size) })
    }

    /// # Safety
    /// The array is writable, and no other view or buffer of its memory is in use meanwhile.
    pub unsafe fn buffer(&self) -> ebb_host::Result<Buffer<'_>> {
        // SAFETY: the array is contiguous, its memory stays as for `view`, and the caller has the only use of that.
        Buffer::from_bytes(self.dtype, &self.shape, unsafe {
            slice::from_raw_parts_mut(self.start, self.size)
        })
    }
}

pub fn has_numpy_type(dtype: DType) -> bool {
    NUMERIC.iter().any(|numeric| numeric.dtype == dtype)
}

/// A new array that owns a copy of `bytes`. Panics unless NumPy has the type, and they exactly fill the shape.
#[inline]
pub fn copy_of<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
    bytes: &[u8],
) -> PyResult<Bound<'py, PyAny>> {
    let numeric = NUMERIC.iter().find(|numeric| numeric.dtype == dtype).expect("NumPy has the type");
    assert_eq!(dtype.size_bytes(shape), Ok(bytes.len()));
    // SAFETY: the sizes are only read, and fit NumPy's signed type, or `size_bytes` would have failed. The new array
    // takes over the reference to its type.
    let array = unsafe {
        let described = PY_ARRAY_API.PyArray_DescrFromType(py, numeric.number as i32);
        let sizes = shape.as_ptr().cast_mut().cast();
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Empty(py, shape.len() as i32, sizes, described, 0),
        )
    }?;
    let start = fields_of(array.cast()?).data.expose_provenance();
    // SAFETY: the array has just that many bytes, and nothing else knows of it yet.
    let copy = || unsafe {
        bytes.as_ptr().copy_to_nonoverlapping(std::ptr::with_exposed_provenance_mut(start), bytes.len())
    };
    if bytes.len() < LONG_COPY {
        copy()
    } else {
        py.detach(copy)
    }
    Ok(array)
}
