//! A tensor that a binding owns, and lends to the plugin.

use crate::raw::{self, CStrings};
use crate::{DType, Element, Error, Region, Result, Tensor, TensorView};
use ebb_ffi::{ebb_buffer, ebb_input, ebb_output};
use std::any::Any;

/// The elements of a `Tensor` or `Region` of any type. They are reached only through `start`, so that the plugin's pointer to them
/// stays valid between our references.
pub struct Elements {
    dtype: DType,
    shape: Vec<usize>,
    start: *mut u8,
    size: usize,
    _owner: Box<dyn Any + Send + Sync>,
}

// SAFETY: it owns the elements, which are plain numbers.
unsafe impl Send for Elements {}
// SAFETY: through `&self` they are only read.
unsafe impl Sync for Elements {}

impl<T: Element> From<Tensor<T>> for Elements {
    fn from(tensor: Tensor<T>) -> Self {
        let (shape, data) = tensor.into_parts();
        let mut owner = Box::new(data);
        Self {
            dtype: T::DTYPE,
            shape,
            start: owner.as_mut_ptr().cast(),
            size: size_of_val(&owner[..]),
            _owner: owner,
        }
    }
}

impl<T: Element> From<Region<T>> for Elements {
    fn from(mut region: Region<T>) -> Self {
        Self {
            dtype: T::DTYPE,
            shape: region.shape().into(),
            start: region.as_mut_ptr().cast(),
            size: size_of_val(&region[..]),
            _owner: Box::new(region),
        }
    }
}

/// Elements, and the input that reads them, the output that writes them, or both.
pub struct Slot {
    pub input: Option<String>,
    pub output: Option<String>,
    pub elements: Elements,
}

/// The lists that `bind` and `rebind` take.
#[derive(Default)]
pub struct RawArguments {
    pub inputs: Vec<ebb_input>,
    pub outputs: Vec<ebb_output>,
    pub names: CStrings,
}

impl Slot {
    pub fn has_name(&self, name: &str) -> bool {
        self.input.as_deref() == Some(name) || self.output.as_deref() == Some(name)
    }

    pub fn add_to(&self, arguments: &mut RawArguments) -> Result<()> {
        let Elements { dtype, shape, start, size, .. } = &self.elements;
        let buffer = ebb_buffer {
            dtype: dtype.code(),
            rank: shape.len() as u32,
            shape: shape.as_ptr().cast(),
            data: start.cast(),
            size_bytes: *size as u64,
        };
        if let Some(name) = &self.input {
            let name = arguments.names.add(name)?;
            arguments.inputs.push(ebb_input { name, tensor: raw::as_tensor(buffer), ..Default::default() });
        }
        if let Some(name) = &self.output {
            arguments.outputs.push(ebb_output { name: arguments.names.add(name)?, buffer });
        }
        Ok(())
    }

    fn typed<T: Element>(&self) -> Result<*mut [T]> {
        let Elements { dtype, start, size, .. } = self.elements;
        if dtype != T::DTYPE {
            return Err(Error::argument(format!("the tensor holds {dtype}, not {}", T::DTYPE)));
        }
        Ok(std::ptr::slice_from_raw_parts_mut(start.cast(), size / size_of::<T>()))
    }

    /// # Safety
    /// No run is under way while the result is in use, and `restore_validity` has followed the last.
    pub unsafe fn view<T: Element>(&self) -> Result<TensorView<'_, T>> {
        // SAFETY: the elements are of this type and valid, and nothing writes them.
        TensorView::new(&self.elements.shape, unsafe { &*self.typed()? })
    }

    /// # Safety
    /// As for `view`.
    pub unsafe fn data_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        // SAFETY: the elements are of this type and valid, and nothing else uses them.
        Ok(unsafe { &mut *self.typed()? })
    }

    /// The runtime may write any byte for true, and Rust allows only 1.
    ///
    /// # Safety
    /// No run is under way.
    #[inline]
    pub unsafe fn restore_validity(&mut self) {
        let Elements { dtype, start, size, .. } = self.elements;
        if dtype == DType::Bool && self.output.is_some() {
            // SAFETY: these are the elements' bytes, which nothing else uses.
            for byte in unsafe { std::slice::from_raw_parts_mut(start, size) } {
                *byte = u8::from(*byte != 0);
            }
        }
    }
}
