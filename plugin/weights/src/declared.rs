//! What a model declares of its inputs and outputs, where the runtime does not always tell.

use crate::error::Result;
use crate::onnx::{shape, value_info, value_type};
use crate::wire::Reader;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::Range;

/// What a model declares of its inputs and outputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    /// The inputs and outputs whose tensor has a rank. It may be inside a sequence, a map or an optional.
    pub ranked_ports: BTreeSet<Vec<u8>>,
    /// The names of the free dimensions of the inputs that are tensors.
    pub dimensions: BTreeSet<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Input,
    Output,
}

impl Declared {
    /// Takes note of a `ValueInfoProto`.
    pub(crate) fn add(&mut self, reader: &mut Reader, port: Range<u64>, direction: Direction) -> Result<()> {
        let outermost = reader.last(port.clone(), value_info::TYPE)?.unwrap_or_default();
        let mut innermost = outermost.clone();
        while let Some(element) = element_type(reader, innermost.clone())? {
            innermost = element;
        }
        let tensor = reader.last(innermost.clone(), value_type::TENSOR)?.unwrap_or_default();
        let Some(mut dimensions) = reader.last(tensor, value_type::SHAPE)? else { return Ok(()) };
        self.ranked_ports.insert(reader.name_field(port, value_info::NAME)?);
        if direction == Direction::Input && innermost == outermost {
            while let Some(dimension) = reader.next(&mut dimensions, shape::DIMENSION)? {
                self.add_dimension(reader.name_field(dimension, shape::DIMENSION_NAME)?);
            }
        }
        Ok(())
    }

    pub(crate) fn add_dimension(&mut self, name: Vec<u8>) {
        if !name.is_empty() {
            self.dimensions.insert(name);
        }
    }
}

/// The type that a sequence, a map or an optional holds.
fn element_type(reader: &mut Reader, of: Range<u64>) -> Result<Option<Range<u64>>> {
    use value_type::*;
    for (container, element) in [(SEQUENCE, ELEMENT_TYPE), (MAP, VALUE_TYPE), (OPTIONAL, ELEMENT_TYPE)] {
        if let Some(container) = reader.last(of.clone(), container)? {
            return reader.last(container, element);
        }
    }
    Ok(None)
}
