//! The names of the weights in a model's own graph, and which of them nothing uses.

use crate::error::Result;
use crate::onnx::{attribute, graph, model, node, sparse_tensor, tensor, value_info};
use crate::wire::{Content, Field, Reader, check_depth};
use std::collections::BTreeSet;
use std::ops::Range;

/// Before this IR version every initializer is listed as an input, though no caller gives it.
pub const FIRST_IR_WITH_DEFAULT_INPUTS: u64 = 4;

/// The name of the weight that this field of a graph is: an initializer, or a `Constant` node.
pub fn weight_name(reader: &mut Reader, field: &Field) -> Result<Option<Vec<u8>>> {
    let Content::Bytes(message) = field.content.clone() else { return Ok(None) };
    Ok(Some(match field.number {
        graph::INITIALIZER => reader.name_field(message, tensor::NAME)?,
        graph::SPARSE_INITIALIZER => {
            let values = reader.last(message, sparse_tensor::VALUES)?.unwrap_or_default();
            reader.name_field(values, tensor::NAME)?
        }
        graph::NODE if reader.name_field(message.clone(), node::OP_TYPE)? == b"Constant" => {
            reader.name_field(message, node::OUTPUT)?
        }
        _ => return Ok(None),
    }))
}

/// Where the weights are that no node reads and that are neither input nor output, in rising order. The
/// runtime drops those without a look at their data.
pub fn unused_weights(reader: &mut Reader) -> Result<Vec<Range<u64>>> {
    let mut weights = Vec::new();
    let mut used = BTreeSet::new();
    let mut inputs = Vec::new();
    let mut ir_version = 0;
    let mut rest = reader.whole();
    while let Some(field) = reader.field(&mut rest)? {
        match (field.number, field.content) {
            (model::IR_VERSION, Content::Number(version)) => ir_version = version,
            (model::GRAPH, Content::Bytes(mut fields)) => {
                add_uses(reader, fields.clone(), 1, &mut used)?;
                while let Some(field) = reader.field(&mut fields)? {
                    if let Some(name) = weight_name(reader, &field)? {
                        weights.push((name, field.span));
                    } else if let (graph::INPUT, Content::Bytes(input)) = (field.number, field.content) {
                        inputs.push(reader.name_field(input, value_info::NAME)?);
                    }
                }
            }
            _ => {}
        }
    }
    if ir_version >= FIRST_IR_WITH_DEFAULT_INPUTS {
        used.extend(inputs);
    }
    Ok(weights.into_iter().filter(|(name, _)| !used.contains(name)).map(|(_, span)| span).collect())
}

/// Adds what the nodes and the outputs of a graph name, and those of its subgraphs.
fn add_uses(
    reader: &mut Reader,
    fields: Range<u64>,
    depth: usize,
    used: &mut BTreeSet<Vec<u8>>,
) -> Result<()> {
    check_depth(depth)?;
    let mut outputs = fields.clone();
    while let Some(output) = reader.next(&mut outputs, graph::OUTPUT)? {
        used.insert(reader.name_field(output, value_info::NAME)?);
    }
    let mut nodes = fields;
    while let Some(mut attributes) = reader.next(&mut nodes, graph::NODE)? {
        let mut inputs = attributes.clone();
        while let Some(input) = reader.next(&mut inputs, node::INPUT)? {
            used.insert(reader.name(input)?);
        }
        while let Some(mut values) = reader.next(&mut attributes, node::ATTRIBUTE)? {
            while let Some(Field { number, content, .. }) = reader.field(&mut values)? {
                if let (attribute::GRAPH | attribute::GRAPHS, Content::Bytes(subgraph)) = (number, content) {
                    add_uses(reader, subgraph, depth + graph::NESTING, used)?;
                }
            }
        }
    }
    Ok(())
}
