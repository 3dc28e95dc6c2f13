//! An ONNX value of any kind, in the command's own memory.

use ebb_host::{DType, Engine, OwnedValue, Value, ValueKind, ValueType};

use super::{Array, Element, Expected};
use crate::error::{Result, refuse};

/// Any ONNX value.
#[derive(Clone, Debug, PartialEq)]
pub enum Data {
    /// An optional that holds nothing.
    None,
    Tensor(Array),
    Sequence(Vec<Data>),
    /// Keys and values, of one dimension and equal length.
    Map(Array, Array),
}

impl Data {
    /// Converts to the type that a model declares, where that loses no meaning.
    pub fn conform(self, declared: &ValueType) -> Result<Self> {
        Ok(match (self, declared) {
            (Self::None, ValueType::Optional(_)) => Self::None,
            (data, ValueType::Optional(content)) => data.conform(content)?,
            (Self::Tensor(array), _) if Expected::of(declared).is_some() => {
                Self::Tensor(Expected::tensor(declared)?.fit(array)?)
            }
            (Self::Sequence(items), ValueType::Sequence(item)) => {
                Self::Sequence(items.into_iter().map(|data| data.conform(item)).collect::<Result<_>>()?)
            }
            (Self::Map(keys, values), ValueType::Map { key, value }) => {
                Self::Map(keys.convert(Element(*key))?, values.convert(Expected::tensor(value)?.element)?)
            }
            (data, _) => refuse!("the model expects {declared}, and the file has {}", data.describe()),
        })
    }

    /// The shape of a tensor, or of each in a sequence.
    pub fn shapes(&self) -> Vec<&[usize]> {
        match self {
            Self::Tensor(array) => vec![array.shape()],
            Self::Sequence(items) => items.iter().flat_map(Self::shapes).collect(),
            Self::None | Self::Map(..) => Vec::new(),
        }
    }

    /// Copies a value out of an engine. Large ones are copied once, and not by way of an `OwnedValue`.
    pub fn of_value(value: &Value) -> Result<Self> {
        Ok(match value.kind()? {
            ValueKind::Tensor => Self::Tensor(value.dyn_tensor()?.view().into()),
            ValueKind::Sequence => {
                Self::Sequence(value.elements()?.map(|item| Self::of_value(&item?)).collect::<Result<_>>()?)
            }
            _ => value.to_owned_value()?.into(),
        })
    }

    /// Copies it into an engine.
    pub fn to_value(&self, engine: &Engine, declared: &ValueType) -> Result<Value> {
        Ok(match (self, declared) {
            (_, ValueType::Optional(content)) => self.to_value(engine, content)?,
            (Self::Tensor(array), _) => engine.create_tensor(&array.to_tensor()?)?,
            (Self::Map(keys, values), _) => engine.create_map(&keys.to_tensor()?, &values.to_tensor()?)?,
            (Self::Sequence(items), ValueType::Sequence(item)) => {
                let values =
                    items.iter().map(|data| data.to_value(engine, item)).collect::<Result<Vec<_>>>()?;
                let dtype = Expected::of(item).map_or(DType::Float32, |expected| expected.element.0);
                engine.create_sequence(dtype, &values)?
            }
            _ => refuse!("the model expects {declared}, and got {}", self.describe()),
        })
    }
}

impl From<OwnedValue> for Data {
    fn from(value: OwnedValue) -> Self {
        match value {
            OwnedValue::Tensor(tensor) => Self::Tensor(tensor.view().into()),
            OwnedValue::Sequence(items) => Self::Sequence(items.into_iter().map(Self::from).collect()),
            OwnedValue::Map { keys, values } => Self::Map(keys.view().into(), values.view().into()),
            _ => Self::None,
        }
    }
}
