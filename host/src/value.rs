//! ONNX values of any kind: tensors, sequences, maps and empty optionals.

use crate::shared::Shared;
use crate::{DynRef, DynTensor, Element, Error, Result, TensorRef};
use ebb_ffi::*;
use std::fmt;
use std::sync::Arc;

/// A value that an engine holds: an output, or one made by [`Engine::create_tensor`](crate::Engine::create_tensor)
/// and its like. It never changes, and a run takes it as an input with no copy.
pub struct Value {
    shared: Arc<Shared>,
    pub(crate) id: ebb_value,
}

/// What a [`Value`] is. An optional is its content, or `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueKind {
    /// An optional that holds nothing.
    None,
    /// A dense tensor.
    Tensor,
    /// A sequence of tensors or of maps.
    Sequence,
    /// A map from integers or strings to scalars.
    Map,
    /// A sparse tensor or an opaque type, which can be passed between runs but not read.
    Other,
}

/// A copy of a [`Value`] in the host's memory, which outlives the plugin.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum OwnedValue {
    /// An optional that holds nothing.
    None,
    /// A dense tensor.
    Tensor(DynTensor),
    /// A sequence of tensors or of maps.
    Sequence(Vec<OwnedValue>),
    /// A map, as two tensors of one dimension and equal length.
    Map {
        /// The keys.
        keys: DynTensor,
        /// Each key's value.
        values: DynTensor,
    },
}

/// The ABI gives a map as a container of two tensors, at these indices.
const MAP_KEYS: u64 = 0;
const MAP_VALUES: u64 = 1;

struct Description {
    kind: ValueKind,
    element_count: u64,
}

impl Value {
    pub(crate) fn new(
        shared: &Arc<Shared>,
        create: impl FnOnce(&ebb_api, &mut ebb_value, *mut ebb_error) -> ebb_status,
    ) -> Result<Self> {
        Ok(Self { id: shared.get(create)?, shared: shared.clone() })
    }

    fn describe(&self) -> Result<Description> {
        // SAFETY: the report lives for the call.
        let info: ebb_value_info =
            self.shared.get(|api, info, error| unsafe { (api.value_info)(self.id, info, error) })?;
        let kind = match info.kind {
            EBB_KIND_NONE => ValueKind::None,
            EBB_KIND_TENSOR => ValueKind::Tensor,
            EBB_KIND_SEQUENCE => ValueKind::Sequence,
            EBB_KIND_MAP => ValueKind::Map,
            _ => ValueKind::Other,
        };
        Ok(Description { kind, element_count: info.count })
    }

    fn expect_kind(&self, expected: ValueKind) -> Result<Description> {
        let description = self.describe()?;
        match description.kind {
            kind if kind == expected => Ok(description),
            kind => Err(Error::argument(format!("expected a value of kind {expected:?}, found {kind:?}"))),
        }
    }

    fn part(&self, index: u64) -> Result<Value> {
        // SAFETY: the handle lives for the call.
        Self::new(&self.shared, |api, id, error| unsafe { (api.value_element)(self.id, index, id, error) })
    }

    /// What kind of value this is.
    pub fn kind(&self) -> Result<ValueKind> {
        Ok(self.describe()?.kind)
    }

    /// Views a tensor of `T`, with no copy.
    pub fn tensor<T: Element>(&self) -> Result<TensorRef<'_, T>> {
        self.dyn_tensor()?.typed()
    }

    /// Views a tensor of any element type, with no copy.
    pub fn dyn_tensor(&self) -> Result<DynRef<'_>> {
        // SAFETY: the view is valid until `self` releases the value.
        unsafe { DynRef::new(&self.shared, |api, tensor, error| (api.value_tensor)(self.id, tensor, error)) }
    }

    /// The elements of a sequence. Each is copied, inside the engine, when the iterator comes to it.
    pub fn elements(&self) -> Result<impl ExactSizeIterator<Item = Result<Value>>> {
        let count = self.expect_kind(ValueKind::Sequence)?.element_count as usize;
        Ok((0..count).map(|index| self.part(index as u64)))
    }

    /// Copies a map's keys and values, as two tensors of one dimension and equal length.
    pub fn entries(&self) -> Result<(DynTensor, DynTensor)> {
        self.expect_kind(ValueKind::Map)?;
        let copy = |index| Ok(self.part(index)?.dyn_tensor()?.to_tensor());
        Ok((copy(MAP_KEYS)?, copy(MAP_VALUES)?))
    }

    /// Copies the whole value out of the engine.
    pub fn to_owned_value(&self) -> Result<OwnedValue> {
        match self.kind()? {
            ValueKind::None => Ok(OwnedValue::None),
            ValueKind::Tensor => Ok(OwnedValue::Tensor(self.dyn_tensor()?.to_tensor())),
            ValueKind::Sequence => {
                let elements = self.elements()?.map(|element| element?.to_owned_value());
                elements.collect::<Result<_>>().map(OwnedValue::Sequence)
            }
            ValueKind::Map => self.entries().map(|(keys, values)| OwnedValue::Map { keys, values }),
            ValueKind::Other => {
                Err(Error::argument("a sparse or opaque value can be passed to a run, but cannot be read"))
            }
        }
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        // SAFETY: views borrow `self`, so none is left.
        self.shared.release(|api, error| unsafe { (api.release_value)(self.id, error) });
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value").finish_non_exhaustive()
    }
}
