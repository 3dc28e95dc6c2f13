//! Reads the outline of a model in the runtime's own format. Its functions have been expanded already.

use super::forest::{Kind, raw_list};
use super::measure::{check_subgraph_depth, measure};
use super::outline::{Attribute, Attributes, Graph, Node, Outline};
use super::{Depths, Quirks};
use crate::error::Result;
use crate::onnx::SEED;
use crate::random::{Randomness, may_draw};
use crate::table::{Buffer, Table, WORD};

// The indices of fields in the runtime's schema.
const GRAPH_NODES: usize = 2;
const NODE_DOMAIN: usize = 2;
const NODE_OP_TYPE: usize = 5;
const NODE_INPUTS: usize = 8;
const NODE_ATTRIBUTES: usize = 10;
const ATTRIBUTE_NAME: usize = 0;
const ATTRIBUTE_TENSOR: usize = 6;
const ATTRIBUTE_GRAPH: usize = 7;
const ATTRIBUTE_INTS: usize = 9;
const ATTRIBUTE_STRINGS: usize = 10;
const TENSOR_DATA_TYPE: usize = 3;
const TENSOR_RAW_DATA: usize = 4;

/// Measures the model whose graph this is, or says which limit it passes.
pub fn depths(buffer: &Buffer, graph: Table, quirks: Quirks) -> Result<Depths> {
    let outline = Outline { graph: read_graph(graph, 0, quirks)?, functions: Vec::new() };
    measure(&outline, &mut |place| read_list(buffer.table_at(place.start as usize)), quirks)
}

/// Adds what the nodes of a graph do, whose [`depths`] are within the limits.
pub fn note_randomness(graph: Table, randomness: &mut Randomness) -> Result<()> {
    for node in graph.tables(GRAPH_NODES)? {
        let mut has_seed = false;
        for attribute in node.tables(NODE_ATTRIBUTES)? {
            has_seed |= attribute.bytes(ATTRIBUTE_NAME)? == SEED;
            if let Some(subgraph) = attribute.table(ATTRIBUTE_GRAPH)? {
                note_randomness(subgraph, randomness)?;
            }
        }
        let inputs = node.vector::<WORD>(NODE_INPUTS)?.len();
        randomness.has_seed |= has_seed;
        randomness.is_unseeded |= !has_seed && may_draw(node.bytes(NODE_OP_TYPE)?, inputs);
    }
    Ok(())
}

fn read_graph(graph: Table, depth: usize, quirks: Quirks) -> Result<Graph> {
    check_subgraph_depth(depth, quirks)?;
    let mut read = Graph::default();
    for node in graph.tables(GRAPH_NODES)? {
        let mut attributes = Attributes::new();
        for attribute in node.tables(NODE_ATTRIBUTES)? {
            let entry: &mut Attribute = attributes.entry(attribute.name(ATTRIBUTE_NAME)?).or_default();
            entry.place = attribute.position() as u64..attribute.position() as u64;
            if let Some(subgraph) = attribute.table(ATTRIBUTE_GRAPH)? {
                entry.graphs.push(read_graph(subgraph, depth + 1, quirks)?);
            }
        }
        let forest = Kind::of(node.bytes(NODE_DOMAIN)?, node.bytes(NODE_OP_TYPE)?);
        read.add(Node { callee: None, forest, attributes });
    }
    Ok(read)
}

fn read_list(attribute: Table) -> Result<Vec<i32>> {
    if let Some(tensor) = attribute.table(ATTRIBUTE_TENSOR)? {
        let element_type = u32::from_le_bytes(tensor.scalar(TENSOR_DATA_TYPE)?);
        return Ok(raw_list(element_type.into(), tensor.bytes(TENSOR_RAW_DATA)?));
    }
    let numbers = attribute.vector(ATTRIBUTE_INTS)?.iter().map(|&bytes| i64::from_le_bytes(bytes) as i32);
    let texts = attribute.strings(ATTRIBUTE_STRINGS)?.into_iter().map(|text| i32::from(text == b"LEAF"));
    Ok(numbers.chain(texts).collect())
}
