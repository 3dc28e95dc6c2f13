//! What a run gives.

use crate::names::Names;
use crate::raw::CStrings;
use crate::{DynRef, Element, Error, Result, TensorRef, Value};
use ebb_ffi::ebb_result;
use std::fmt;
use std::sync::Arc;

/// The outputs of one run, held by the engine. They outlive their model.
///
/// A view cannot outlive them:
///
/// ```compile_fail,E0505
/// # fn read(outputs: ebb_host::Outputs) -> ebb_host::Result<()> {
/// let labels = outputs.tensor::<i64>("output_label")?;
/// drop(outputs);
/// println!("{:?}", labels.data());
/// # Ok(()) }
/// ```
pub struct Outputs(Option<Handle>);

struct Handle {
    names: Arc<Names>,
    id: ebb_result,
}

impl Outputs {
    #[inline]
    pub(crate) fn new(names: Arc<Names>, id: ebb_result) -> Self {
        Self(Some(Handle { names, id }))
    }

    /// For a run that wrote every output to a buffer, of which the engine holds nothing.
    #[inline]
    pub(crate) fn none() -> Self {
        Self(None)
    }

    /// Views an output that is a tensor of `T`, with no copy.
    #[inline]
    pub fn tensor<T: Element>(&self, name: &str) -> Result<TensorRef<'_, T>> {
        self.dyn_tensor(name)?.typed().map_err(|error| Error::argument(format!("output {name:?}: {error}")))
    }

    /// Views an output that is a tensor of any element type, with no copy.
    #[inline]
    pub fn dyn_tensor(&self, name: &str) -> Result<DynRef<'_>> {
        let Handle { names, id } = self.handle(name)?;
        let mut others = CStrings::default();
        let name = names.get(name, &mut others)?;
        // SAFETY: the name lives for the call, and the view is valid until `self` releases the result.
        unsafe {
            DynRef::new(&names.shared, |api, tensor, error| (api.result_tensor)(*id, name, tensor, error))
        }
    }

    /// Takes a handle to an output of any kind, with no copy. It outlives `self`, and can be an input of a
    /// later run.
    pub fn value(&self, name: &str) -> Result<Value> {
        let Handle { names, id } = self.handle(name)?;
        let mut others = CStrings::default();
        let name = names.get(name, &mut others)?;
        // SAFETY: the name lives for the call.
        Value::new(&names.shared, |api, value, error| unsafe { (api.result_value)(*id, name, value, error) })
    }

    #[inline]
    fn handle(&self, name: &str) -> Result<&Handle> {
        let missing =
            || Error::argument(format!("no output {name:?}: this run wrote every output to a buffer"));
        self.0.as_ref().ok_or_else(missing)
    }
}

impl Drop for Outputs {
    #[inline]
    fn drop(&mut self) {
        if let Some(Handle { names, id }) = &self.0 {
            // SAFETY: views borrow `self`, so none is left.
            names.shared.release(|api, error| unsafe { (api.release_result)(*id, error) });
        }
    }
}

impl fmt::Debug for Outputs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outputs").finish_non_exhaustive()
    }
}
