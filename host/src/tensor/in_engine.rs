//! Views into an engine's memory, which hold off its shutdown.
//!
//! The inner view claims to live as long as the result does, which is true only while the guard is held. So
//! nothing here may hand out that lifetime: every reference is tied to `&self`.

use super::dynamic::view_accessors;
use super::{DType, DynTensor, DynView, Element, Tensor, TensorView};
use crate::Result;
use crate::shared::{Shared, ViewGuard};
use ebb_ffi::{ebb_api, ebb_error, ebb_status, ebb_tensor};
use std::fmt;
use std::ops::Deref;

/// A tensor of any element type, in an engine's memory. The engine does not shut down while it exists.
pub struct DynRef<'a> {
    view: DynView<'a>,
    guard: ViewGuard<'a>,
}

impl<'a> DynRef<'a> {
    /// # Safety
    /// The view that `get` gives stays valid for `'a`, unless the engine shuts down.
    #[inline]
    pub(crate) unsafe fn new(
        shared: &'a Shared,
        get: impl Fn(&ebb_api, &mut ebb_tensor, *mut ebb_error) -> ebb_status,
    ) -> Result<Self> {
        let (tensor, guard) = shared.get_view(get)?;
        // SAFETY: only shutdown could end the view within `'a`, and the guard that is kept with it defers
        // that.
        Ok(Self { view: unsafe { DynView::from_raw(&tensor) }?, guard })
    }

    /// Borrows it.
    pub fn view(&self) -> DynView<'_> {
        self.view
    }

    /// Views it as a tensor of `T`, which must be its element type.
    #[inline]
    pub fn typed<T: Element>(self) -> Result<TensorRef<'a, T>> {
        Ok(TensorRef { view: self.view.typed()?, _guard: self.guard })
    }

    /// Copies it out of the engine.
    pub fn to_tensor(&self) -> DynTensor {
        self.view.to_tensor()
    }
}

view_accessors!(DynRef<'_>);

/// A tensor of `T` in an engine's memory, which derefs to its elements. The engine does not shut down while
/// it exists, and no reference to the elements outlives it:
///
/// ```compile_fail,E0716
/// # fn read(plugin: ebb_host::Plugin, outputs: ebb_host::Outputs) -> ebb_host::Result<()> {
/// let labels = outputs.tensor::<i64>("output_label")?.data();
/// plugin.unload()?;
/// println!("{labels:?}");
/// # Ok(()) }
/// ```
pub struct TensorRef<'a, T> {
    view: TensorView<'a, T>,
    _guard: ViewGuard<'a>,
}

impl<T: Element> TensorRef<'_, T> {
    /// The size of each dimension.
    pub fn shape(&self) -> &[usize] {
        self.view.shape
    }

    /// The elements, in row-major order.
    pub fn data(&self) -> &[T] {
        self.view.data
    }

    /// Borrows it.
    pub fn view(&self) -> TensorView<'_, T> {
        self.view
    }

    /// Copies it out of the engine.
    pub fn to_tensor(&self) -> Tensor<T> {
        self.view.to_tensor()
    }
}

impl<T> Deref for TensorRef<'_, T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.view.data
    }
}

impl<'a, T: Element> From<&'a TensorRef<'_, T>> for DynView<'a> {
    fn from(tensor: &'a TensorRef<'_, T>) -> Self {
        tensor.view().into()
    }
}

impl<T: Element> fmt::Debug for TensorRef<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view.fmt(f)
    }
}
