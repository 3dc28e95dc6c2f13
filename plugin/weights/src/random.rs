//! The operators that draw random numbers.

use crate::error::Result;
use crate::onnx::{SEED, attribute, node};
use crate::wire::Reader;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// How a model's nodes get their random numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Randomness {
    /// Whether a node has a `seed`. What such a node gives depends on how often its session has run.
    pub has_seed: bool,
    /// Whether one may draw without a seed. The runtime then picks that as the model is loaded.
    pub is_unseeded: bool,
}

/// Whether a node of this type, with this many inputs, may draw. The third input of `Dropout` turns that on.
pub fn may_draw(operator: &[u8], inputs: usize) -> bool {
    operator.starts_with(b"Random")
        || matches!(operator, b"Multinomial" | b"Bernoulli")
        || (operator.ends_with(b"Dropout") && inputs >= 3)
}

/// Whether a `NodeProto` of this type may draw without a seed. One that a function leaves to its caller may be absent.
#[inline(never)]
pub fn is_unseeded(reader: &mut Reader, message: Range<u64>, operator: &[u8]) -> Result<bool> {
    let (mut inputs, mut has_own_seed) = (0, false);
    let mut rest = message.clone();
    while reader.next(&mut rest, node::INPUT)?.is_some() {
        inputs += 1;
    }
    let mut rest = message;
    while let Some(attribute) = reader.next(&mut rest, node::ATTRIBUTE)? {
        if reader.name_field(attribute.clone(), attribute::NAME)? == SEED {
            has_own_seed = reader.last(attribute, attribute::REFERENCE)?.is_none();
        }
    }
    Ok(may_draw(operator, inputs) && !has_own_seed)
}
