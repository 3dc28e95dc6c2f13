//! All that a value holds, as the host keeps it. So a result can be read whatever has become of the helper.
#![forbid(unsafe_code)]

use super::array::{Array, ArrayOf};
use crate::wire::{Broken, Put, Reader, Take, Writer};
use ebb_engine::HeldValue;
use ebb_ffi::{
    EBB_KIND_MAP, EBB_KIND_NONE, EBB_KIND_OPTIONAL, EBB_KIND_OTHER, EBB_KIND_SEQUENCE, EBB_KIND_TENSOR,
};
use ebb_ort::{Type, Value};
use std::sync::Arc;

pub enum Content {
    /// An empty optional.
    None,
    One(Part),
    Sequence(Vec<Part>),
    /// A sparse or opaque value, which cannot be read.
    Other,
}

/// What a sequence can hold.
#[derive(Clone)]
pub enum Part {
    Tensor(Arc<Array>),
    /// Its keys and its values.
    Map([Arc<Array>; 2]),
}

impl Part {
    fn size(&self) -> usize {
        match self {
            Self::Tensor(array) => array.size(),
            Self::Map([keys, values]) => keys.size() + values.size(),
        }
    }

    fn fits(&self, declared: &Type) -> bool {
        match (self, declared.kind, declared.element.as_deref()) {
            (Self::Tensor(array), EBB_KIND_TENSOR, _) => array.layout().dtype == declared.dtype,
            (Self::Map([keys, values]), EBB_KIND_MAP, Some(value_type)) => {
                (keys.layout().dtype, values.layout().dtype) == (declared.dtype, value_type.dtype)
            }
            _ => false,
        }
    }

    /// Reads what follows its kind.
    fn take_as(kind: u32, from: &mut Reader) -> Result<Self, Broken> {
        match kind {
            EBB_KIND_TENSOR => Ok(Self::Tensor(Arc::new(from.take()?))),
            EBB_KIND_MAP => {
                let (keys, values): (Array, Array) = from.take()?;
                if keys.layout().shape.len() != 1 || keys.layout().shape != values.layout().shape {
                    return Err(Broken::Malformed);
                }
                Ok(Self::Map([keys, values].map(Arc::new)))
            }
            _ => Err(Broken::Malformed),
        }
    }
}

impl Take for Part {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        Self::take_as(from.take()?, from)
    }
}

impl Content {
    /// `EBB_KIND_TENSOR` and so on.
    pub fn kind(&self) -> u32 {
        match self {
            Self::None => EBB_KIND_NONE,
            Self::One(Part::Tensor(_)) => EBB_KIND_TENSOR,
            Self::One(Part::Map(_)) => EBB_KIND_MAP,
            Self::Sequence(_) => EBB_KIND_SEQUENCE,
            Self::Other => EBB_KIND_OTHER,
        }
    }

    /// How many parts [`element`](Self::element) offers.
    pub fn count(&self) -> usize {
        match self {
            Self::One(Part::Map(halves)) => halves.len(),
            Self::Sequence(parts) => parts.len(),
            _ => 0,
        }
    }

    /// A sequence's element, or a map's keys (0) or values (1).
    pub fn element(&self, index: usize) -> Option<Part> {
        match self {
            Self::One(Part::Map(halves)) => halves.get(index).cloned().map(Part::Tensor),
            Self::Sequence(parts) => parts.get(index).cloned(),
            _ => None,
        }
    }

    /// Whether it has the kinds and element types that a caller has been promised. The runtime promises no shape.
    pub fn fits(&self, declared: &Type) -> bool {
        match (self, declared.kind, declared.element.as_deref()) {
            (Self::None | Self::Other, ..) | (_, EBB_KIND_OTHER, _) => true,
            (_, EBB_KIND_OPTIONAL, Some(held)) => self.fits(held),
            (Self::Sequence(parts), EBB_KIND_SEQUENCE, Some(each)) => {
                parts.iter().all(|part| part.fits(each))
            }
            (Self::One(part), ..) => part.fits(declared),
            (Self::Sequence(_), ..) => false,
        }
    }

    /// The bytes of all its elements.
    pub fn size(&self) -> usize {
        match self {
            Self::One(part) => part.size(),
            Self::Sequence(parts) => parts.iter().map(Part::size).sum(),
            Self::None | Self::Other => 0,
        }
    }
}

impl Take for Content {
    fn take(from: &mut Reader) -> Result<Self, Broken> {
        match from.take()? {
            EBB_KIND_NONE => Ok(Self::None),
            EBB_KIND_OTHER => Ok(Self::Other),
            EBB_KIND_SEQUENCE => from.take().map(Self::Sequence),
            kind => Part::take_as(kind, from).map(Self::One),
        }
    }
}

/// One of the helper's values, in the CPU's memory, which reads as a [`Content`].
pub struct ContentOf(pub Arc<HeldValue>);

impl Put for ContentOf {
    fn put(&self, to: &mut Writer) {
        if put_value(&self.0, to).is_err() {
            to.abandon();
        }
    }
}

fn put_value(value: &Value, to: &mut Writer) -> Result<(), ebb_ort::Error> {
    to.put(&value.kind());
    match value.kind() {
        EBB_KIND_TENSOR => to.put(&ArrayOf(value)),
        EBB_KIND_MAP => {
            to.put(&ArrayOf(&value.element(0)?));
            to.put(&ArrayOf(&value.element(1)?));
        }
        EBB_KIND_SEQUENCE => {
            let count = value.count()?;
            to.put(&count);
            (0..count as u64).try_for_each(|index| put_value(&value.element(index)?, to))?;
        }
        _ => {}
    }
    Ok(())
}
