//! What must hold of the skeleton of any input. The unit tests and `plugin/fuzz` both check it.

use crate::error::Result;
use crate::inventory::Inventory;
use crate::names::unused_weights;
use crate::nesting::{Quirks, from_protobuf};
use crate::skeleton::{ALIAS_ALIGN, MODEL_FILE, Part, Skeleton, Threshold};
use crate::source::Source;
use crate::walker::skeleton_of;
use crate::wire::Reader;
use std::io;

/// Panics on any read outside the model.
pub(crate) fn reading(model: &[u8]) -> impl Fn(u64, &mut [u8]) -> io::Result<()> {
    |position, to| {
        to.copy_from_slice(&model[position as usize..][..to.len()]);
        Ok(())
    }
}

fn checked_skeleton(model: &[u8], threshold: Threshold) -> Result<Skeleton> {
    let read_at = reading(model);
    let skeleton = skeleton_of(&read_at, model.len() as u64, threshold, &[])?;
    let size_of =
        |file: usize| if file == MODEL_FILE { model.len() as u64 } else { skeleton.files[file].least_size };
    for (index, file) in skeleton.files.iter().enumerate() {
        assert!(
            file.aliases
                .iter()
                .all(|alias| alias.real.end <= size_of(index) && alias.offset % ALIAS_ALIGN == 0)
        );
        assert!(file.aliases.windows(2).all(|pair| pair[0].end() <= pair[1].offset), "aliases overlap");
    }
    for part in skeleton.parts.iter() {
        if let Part::Kept { file, range } = part {
            assert!(range.end <= size_of(*file));
        }
    }
    Ok(skeleton)
}

/// Makes the skeleton of `model` and measures it, or says why it is refused.
///
/// # Panics
/// If the skeleton refers to bytes that its files need not have, or its aliases are not apart and aligned,
/// or it is wrong to say that nothing nests.
pub fn read_model(model: &[u8]) -> Result<()> {
    if let Ok(inventory) = Inventory::of(&Source::bytes(model)) {
        let mut inline = inventory.weights.values().filter(|stored| stored.location.is_none());
        assert!(inline.all(|stored| stored.bytes.end <= model.len() as u64));
    }
    if let Ok(unused) = unused_weights(&mut Reader::new(&reading(model), model.len() as u64)) {
        assert!(
            unused.windows(2).all(|pair| pair[0].end <= pair[1].start),
            "unused weights are out of order"
        );
    }
    let skeleton = checked_skeleton(model, Threshold::AtLeast(32))?;
    let depths =
        from_protobuf::depths(&mut Reader::new(&reading(model), model.len() as u64), Quirks::default())?;
    assert!(skeleton.may_nest || depths == Default::default(), "it nests, and would not be measured");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;
    use crate::onnx::{attribute, data_type, entry, graph, node, sparse_tensor, tensor};
    use crate::tiny_models::model_of;
    use crate::wire::{bytes, number};
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    /// The skeleton as the runtime reads it. External data reads as zeros.
    fn flatten(skeleton: &Skeleton, model: &[u8]) -> Vec<u8> {
        let bytes_of = |part: &Part| match part {
            Part::Written(bytes) => bytes.clone(),
            Part::Kept { file: MODEL_FILE, range } => model[range.start as usize..range.end as usize].into(),
            Part::Kept { .. } => vec![0; part.len() as usize],
        };
        skeleton.parts.iter().flat_map(bytes_of).collect()
    }

    fn node_with(op_type: &str, attribute: &[u8]) -> Vec<u8> {
        bytes(
            graph::NODE,
            &[bytes(node::OP_TYPE, op_type.as_bytes()), bytes(node::ATTRIBUTE, attribute)].concat(),
        )
    }

    /// The fields of a graph, and the elements of its tensors in order.
    #[derive(Clone, Debug)]
    struct Graph {
        fields: Vec<u8>,
        tensors: Vec<Vec<u8>>,
    }

    /// A graph of tensors that can all move, in initializers, constants and subgraphs.
    fn graphs() -> impl Strategy<Value = Graph> {
        let elements = prop::collection::vec(any::<[u8; 4]>(), 2..40).prop_map(|floats| floats.concat());
        let field = prop_oneof![Just(tensor::RAW_DATA), Just(tensor::FLOAT_DATA)];
        let one = (elements, field, any::<bool>()).prop_map(|(elements, field, is_constant)| {
            let proto = [number(tensor::DATA_TYPE, data_type::FLOAT), bytes(field, &elements)].concat();
            let fields = match is_constant {
                true => node_with("Constant", &bytes(attribute::TENSOR, &proto)),
                false => bytes(graph::INITIALIZER, &proto),
            };
            Graph { fields, tensors: vec![elements] }
        });
        one.prop_recursive(3, 16, 4, |inner| {
            (prop::collection::vec(inner, 1..5), any::<bool>()).prop_map(|(parts, is_subgraph)| {
                let fields: Vec<u8> = parts.iter().flat_map(|part| part.fields.clone()).collect();
                Graph {
                    fields: if is_subgraph {
                        node_with("If", &bytes(attribute::GRAPH, &fields))
                    } else {
                        fields
                    },
                    tensors: parts.into_iter().flat_map(|part| part.tensors).collect(),
                }
            })
        })
    }

    fn external_tensor(len: &str) -> Vec<u8> {
        let entry = |key: &str, value: &str| {
            let pair = [bytes(entry::KEY, key.as_bytes()), bytes(entry::VALUE, value.as_bytes())];
            bytes(tensor::EXTERNAL_DATA, &pair.concat())
        };
        let location = number(tensor::DATA_LOCATION, tensor::LOCATION_IS_EXTERNAL);
        [entry("location", "w.bin"), entry("offset", "64"), entry("length", len), location].concat()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..ProptestConfig::default() })]

        #[test]
        fn exactly_the_large_tensors_move_and_keep_their_bytes(graph in graphs(), least in 0..200u64) {
            let model = model_of(&graph.fields);
            let large: Vec<_> = graph.tensors.into_iter().filter(|tensor| tensor.len() as u64 >= least).collect();
            let skeleton = checked_skeleton(&model, Threshold::AtLeast(least)).unwrap();
            let aliases = &skeleton.files[MODEL_FILE].aliases;
            let moved = aliases.iter().map(|alias| &model[alias.real.start as usize..alias.real.end as usize]);
            prop_assert_eq!(&moved.collect::<Vec<_>>(), &large);

            let flat = flatten(&skeleton, &model);
            prop_assert_eq!(large.is_empty(), flat == model);
            prop_assert!(!large.iter().any(|tensor| flat.windows(tensor.len()).any(|window| window == tensor)));
            // The skeleton is well-formed down to its tensors: read again, it is refused for an alias's offset.
            if let Err(error) = checked_skeleton(&flat, Threshold::AsWritten) {
                prop_assert_eq!(error.message, "a tensor's external data has a bad offset");
            }
            prop_assert_eq!(flatten(&checked_skeleton(&model, Threshold::AsWritten).unwrap(), &model), model);
        }

        #[test]
        fn a_damaged_model_is_refused_or_keeps_the_invariants(
            graph in graphs(),
            changes in prop::collection::vec(any::<(Index, u8)>(), 1..4),
        ) {
            let sparse = bytes(graph::SPARSE_INITIALIZER, &bytes(sparse_tensor::VALUES, &external_tensor("16")));
            let mut model = model_of(&[graph.fields, bytes(graph::INITIALIZER, &external_tensor("4096")), sparse].concat());
            prop_assert!(read_model(&model).is_ok());
            for (place, value) in changes {
                *place.get_mut(&mut model) = value;
            }
            prop_assert!(read_model(&model).err().is_none_or(|error| error.kind == ErrorKind::InvalidModel));
        }
    }

    #[test]
    fn external_data_goes_inline_only_where_it_is_small_or_must() {
        let inline_bytes = |field: Vec<u8>| {
            let skeleton = checked_skeleton(&model_of(&field), Threshold::Large).unwrap();
            let from_data = skeleton.parts.iter().filter(|part| matches!(part, Part::Kept { file: 1, .. }));
            from_data.map(Part::len).sum::<u64>()
        };
        assert_eq!(inline_bytes(bytes(graph::INITIALIZER, &external_tensor("4096"))), 0);
        assert_eq!(inline_bytes(bytes(graph::INITIALIZER, &external_tensor("16"))), 16);
        assert_eq!(
            inline_bytes(node_with("Other", &bytes(attribute::TENSOR, &external_tensor("4096")))),
            4096
        );
    }

    #[test]
    fn nesting_has_a_limit() {
        let wrap = |inner: Vec<u8>, _| node_with("If", &bytes(attribute::GRAPH, &inner));
        let nested = |depth| model_of(&(0..depth).fold(Vec::new(), wrap));
        assert!(read_model(&nested(33)).is_ok());
        assert!(read_model(&nested(34)).unwrap_err().message.contains("nested"));
    }
}
