//! What is read from a model in the runtime's own `.ort` format, which is a FlatBuffer.

use crate::declared::Declared;
use crate::error::Result;
use crate::nesting::{Quirks, from_flatbuffer};
use crate::skeleton::Opset;
use crate::survey::Survey;
use crate::table::{Buffer, Table, WORD};
use std::collections::BTreeSet;

// The indices of fields in the runtime's schema.
const SESSION_MODEL: usize = 1;
const MODEL_OPSET_IMPORT: usize = 1;
const MODEL_GRAPH: usize = 7;
const OPSET_DOMAIN: usize = 0;
const OPSET_VERSION: usize = 1;
const GRAPH_VALUES: usize = 1;
const GRAPH_INPUTS: usize = 5;
const GRAPH_OUTPUTS: usize = 6;
const VALUE_NAME: usize = 0;
const VALUE_TYPE: usize = 2;
const TYPE_KIND: usize = 1;
const TYPE_CONTENT: usize = 2;
const TENSOR_SHAPE: usize = 1;
const SEQUENCE_ELEMENT: usize = 0;
const MAP_VALUE: usize = 1;
const SHAPE_DIMENSIONS: usize = 0;
const DIMENSION_VALUE: usize = 0;
const DIMENSION_VALUE_NAME: usize = 2;

// The values of `TYPE_KIND`.
const KIND_IS_TENSOR: u8 = 1;
const KIND_IS_SEQUENCE: u8 = 2;
const KIND_IS_MAP: u8 = 3;

const MOST_OPSETS: usize = 1024;
/// Far more than any runtime has a type for.
const DEEPEST_TYPE: usize = 16;

/// Whether a file that starts with these bytes is in the format.
pub fn is_ort(head: &[u8]) -> bool {
    head.get(WORD..2 * WORD) == Some(b"ORTM")
}

/// Reads what a load needs to know, or says why the model is refused. A missing part is left for the runtime to
/// refuse.
pub fn survey(file: &[u8], quirks: Quirks) -> Result<Survey> {
    let buffer = Buffer::new(file);
    let mut survey = Survey::default();
    let Some(model) = buffer.root()?.table(SESSION_MODEL)? else { return Ok(survey) };
    for opset in model.tables(MODEL_OPSET_IMPORT)?.into_iter().take(MOST_OPSETS) {
        let version = i64::from_le_bytes(opset.scalar(OPSET_VERSION)?);
        survey.opsets.push(Opset { domain: opset.name(OPSET_DOMAIN)?, version });
    }
    if let Some(graph) = model.table(MODEL_GRAPH)? {
        survey.declared = declared(graph)?;
        survey.depths = from_flatbuffer::depths(&buffer, graph, quirks)?;
        // A buffer allows for one walk of the nodes.
        from_flatbuffer::note_randomness(
            Buffer::new(file).table_at(graph.position()),
            &mut survey.randomness,
        )?;
    }
    Ok(survey)
}

fn declared(graph: Table) -> Result<Declared> {
    let inputs = BTreeSet::from_iter(graph.strings(GRAPH_INPUTS)?);
    let outputs = BTreeSet::from_iter(graph.strings(GRAPH_OUTPUTS)?);
    let mut declared = Declared::default();
    for value in graph.tables(GRAPH_VALUES)? {
        let name = value.bytes(VALUE_NAME)?;
        if (inputs.contains(name) || outputs.contains(name))
            && let Some(value_type) = value.table(VALUE_TYPE)?
            && let Some(shape) = innermost_shape(value_type)?
        {
            declared.ranked_ports.insert(value.name(VALUE_NAME)?);
            if inputs.contains(name) && value_type.scalar(TYPE_KIND)? == [KIND_IS_TENSOR] {
                for dimension in shape.tables(SHAPE_DIMENSIONS)? {
                    let Some(size) = dimension.table(DIMENSION_VALUE)? else { continue };
                    declared.add_dimension(size.name(DIMENSION_VALUE_NAME)?);
                }
            }
        }
    }
    Ok(declared)
}

fn innermost_shape(mut value_type: Table<'_>) -> Result<Option<Table<'_>>> {
    for _ in 0..DEEPEST_TYPE {
        let Some(content) = value_type.table(TYPE_CONTENT)? else { break };
        let element = match value_type.scalar(TYPE_KIND)? {
            [KIND_IS_TENSOR] => return content.table(TENSOR_SHAPE),
            [KIND_IS_SEQUENCE] => content.table(SEQUENCE_ELEMENT)?,
            [KIND_IS_MAP] => content.table(MAP_VALUE)?,
            _ => None,
        };
        let Some(element) = element else { break };
        value_type = element;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_opsets_of_a_whole_file_and_of_no_part_of_it() {
        // Three tables share this vtable, and have two fields each: the session, the model and one opset.
        let vtable = [8u16, 16, 4, 8].map(u16::to_le_bytes).concat();
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
        let tables = words(&[8, 0, 4, 20, 0, 4, 1, 4, 40, 12, 17, 0, 2]);
        let file = [&words(&[16]), &b"ORTM"[..], &vtable, &tables, b"ml"].concat();
        assert!(is_ort(&file));
        let opsets = |file| survey(file, Quirks::default()).map(|survey| survey.opsets).ok();
        assert_eq!(opsets(&file), Some(vec![Opset { domain: b"ml".into(), version: 17 }]));
        assert_eq!(opsets(&file[..file.len() - 1]), None);
        assert_eq!(opsets(&file[..30]), None);
    }
}
