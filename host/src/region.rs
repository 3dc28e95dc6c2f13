//! Memory that an isolated engine uses with no copy.

use crate::shared::{Hold, Shared};
use crate::tensor::element_count;
use crate::{Buffer, DType, Element, Error, Result, TensorView};
use ebb_ffi::ebb_region;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::{fmt, ptr, slice};

/// A tensor in memory that the engine provides, from [`Engine::create_region`](crate::Engine::create_region). It derefs
/// to its elements.
///
/// An isolated engine has to copy any other input to its helper, and any other buffer back. The engine does not shut down
/// while this exists, so stop a run that uses one with a token or a timeout.
///
/// Its elements are shared with the helper, and with the child of a fork. Rust's rules hold for them only as far as those
/// keep off: a corrupted helper can change them at any time. Nothing in this crate relies on their values, and code that
/// does, as a check for UTF-8 would, should copy them first.
pub struct Region<T> {
    shape: Vec<usize>,
    start: *mut T,
    len: usize,
    id: ebb_region,
    hold: Hold,
}

// SAFETY: it owns its elements, which are plain numbers.
unsafe impl<T: Element> Send for Region<T> {}
// SAFETY: through `&self` they are only read.
unsafe impl<T: Element> Sync for Region<T> {}

impl<T: Element> Region<T> {
    pub(crate) fn new(shared: &Arc<Shared>, shape: Vec<usize>) -> Result<Self> {
        if T::DTYPE == DType::Bool {
            return Err(Error::argument(
                "a region cannot hold bool, since a helper may write any byte to it",
            ));
        }
        let len = element_count(&shape)?;
        let size = len.saturating_mul(size_of::<T>()).max(1) as u64;
        let hold = Hold::new(shared)?;
        let mut start = ptr::null_mut();
        // SAFETY: both answers live for the call.
        let id = shared
            .get(|api, id, error| unsafe { (api.create_region)(shared.id, size, id, &mut start, error) })?;
        Ok(Self { shape, start: start.cast(), len, id, hold })
    }

    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Borrows it, as an input.
    pub fn view(&self) -> TensorView<'_, T> {
        TensorView::new(&self.shape, self).expect("it was made for its shape")
    }

    /// Lends it to a run, to write an output of exactly this shape.
    pub fn as_buffer(&mut self) -> Buffer<'_> {
        // SAFETY: as for `deref_mut`.
        let data = unsafe { slice::from_raw_parts_mut(self.start, self.len) };
        Buffer::new(&self.shape, data).expect("it was made for its shape")
    }
}

impl<T> Deref for Region<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: the elements are aligned, any bits will do for them, and `hold` keeps them mapped. A sound helper
        // writes them only during a run that has them as a buffer; the type's docs say what a corrupted one can do.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }
}

impl<T> DerefMut for Region<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and no run has them while `self` is borrowed in this way.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl<T> Drop for Region<T> {
    fn drop(&mut self) {
        // SAFETY: the plugin checks the handle, and nothing borrows the elements.
        self.hold.shared().release(|api, error| unsafe { (api.release_region)(self.id, error) });
    }
}

impl<T: Element> fmt::Debug for Region<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Region({}{:?})", T::DTYPE, self.shape)
    }
}
