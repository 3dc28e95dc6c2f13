//! The protobuf walker, and the reader of `.ort` files.

use crate::skeleton::{Part, Policy, Skeleton};
use crate::wire::{Content, Problem, Reader, bytes, number};
use crate::{flatbuffer, fuzz, random};

fn skeleton(model: &[u8], policy: Policy) -> Result<Skeleton, Problem> {
    // Indexing panics on any read outside the model.
    let read = |at: u64, to: &mut [u8]| {
        to.copy_from_slice(&model[at as usize..][..to.len()]);
        Ok(())
    };
    Skeleton::of(&read, model.len() as u64, policy)
}

/// The skeleton as the runtime reads it. External data reads as zeros.
fn flatten(skeleton: &Skeleton, model: &[u8]) -> Vec<u8> {
    let part = |part: &Part| match part {
        Part::Written(bytes) => bytes.clone(),
        Part::Kept(0, range) => model[range.start as usize..range.end as usize].into(),
        Part::Kept(..) => vec![0; part.len() as usize],
    };
    skeleton.parts.iter().flat_map(part).collect()
}

fn tensor(field: u64, data: &[u8]) -> Vec<u8> {
    [number(1, data.len() as u64 / 4), number(2, 1), bytes(8, b"name"), bytes(field, data)].concat()
}

fn node(op_type: &str, attribute: &[u8]) -> Vec<u8> {
    bytes(1, &[bytes(4, op_type.as_bytes()), bytes(5, attribute)].concat())
}

fn model(graph: &[u8]) -> Vec<u8> {
    [number(1, 8), bytes(7, graph), bytes(8, &number(2, 17))].concat()
}

/// A graph of random tensors, each of which can move, in initializers, constants and subgraphs.
fn graph(random: &mut fastrand::Rng, depth: usize, tensors: &mut Vec<Vec<u8>>) -> Vec<u8> {
    let mut fields = Vec::new();
    for _ in 0..random.usize(1..5) {
        if depth < 3 && random.u8(..4) == 0 {
            fields.extend(node("If", &bytes(6, &graph(random, depth + 1, tensors))));
            continue;
        }
        let data: Vec<u8> = (0..4 * random.usize(1..40)).map(|_| random.u8(..)).collect();
        let tensor = tensor(if random.bool() { 9 } else { 4 }, &data);
        fields.extend(if random.bool() { bytes(5, &tensor) } else { node("Constant", &bytes(5, &tensor)) });
        tensors.push(data);
    }
    fields
}

#[test]
fn exactly_the_large_tensors_move_and_keep_their_bytes() {
    let mut random = random();
    for _ in 0..2000 {
        let (mut tensors, least) = (Vec::new(), random.u64(..200));
        let model = model(&graph(&mut random, 0, &mut tensors));
        let made = skeleton(&model, Policy::AtLeast(least)).unwrap();
        let moved =
            made.files[0].aliases.iter().map(|(_, range)| &model[range.start as usize..range.end as usize]);
        tensors.retain(|data| data.len() as u64 >= least);
        assert_eq!(moved.collect::<Vec<_>>(), tensors);

        // Read again, the skeleton is a model whose external tensors are those that moved.
        let flat = flatten(&made, &model);
        assert_eq!(tensors.is_empty(), flat == model);
        assert!(!tensors.iter().any(|data| flat.windows(data.len()).any(|window| window == data)));
        let read = |at: u64, to: &mut [u8]| {
            to.copy_from_slice(&flat[at as usize..][..to.len()]);
            Ok(())
        };
        let (mut reader, mut rest, mut top) =
            (Reader::new(&read, flat.len() as u64), 0..flat.len() as u64, Vec::new());
        while let Some(field) = reader.field(&mut rest).unwrap() {
            top.push((field.number, matches!(field.content, Content::Bytes(_))));
        }
        assert_eq!(top, [(1, false), (7, true), (8, true)]);
        assert_eq!(flatten(&skeleton(&model, Policy::AsWritten).unwrap(), &model), model);
    }
}

#[test]
fn mutated_models() {
    let entry =
        |key: &str, value: &str| bytes(13, &[bytes(1, key.as_bytes()), bytes(2, value.as_bytes())].concat());
    let external = |len| {
        [entry("location", "w.bin"), entry("offset", "64"), entry("length", len), number(14, 1)].concat()
    };
    let sparse = bytes(15, &bytes(1, &external("16")));
    let model =
        model(&[graph(&mut random(), 0, &mut Vec::new()), bytes(5, &external("4096")), sparse].concat());
    let whole = 0..model.len();
    fuzz(&model, &[whole.clone(), whole.end - 150..whole.end], |mutant| {
        let Ok(made) = skeleton(mutant, Policy::AtLeast(32)) else { return false };
        for (index, file) in made.files.iter().enumerate() {
            let size = if index == 0 { mutant.len() as u64 } else { file.needs };
            assert!(file.aliases.iter().all(|(alias, range)| range.end <= size && alias % 65536 == 0));
            assert!(
                file.aliases
                    .windows(2)
                    .all(|pair| pair[0].0 + (pair[0].1.end - pair[0].1.start) <= pair[1].0)
            );
            assert!(
                made.parts
                    .iter()
                    .all(|part| !matches!(part, Part::Kept(of, range) if *of == index && range.end > size))
            );
        }
        true
    });
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth| model(&(0..depth).fold(Vec::new(), |inner, _| node("If", &bytes(6, &inner))));
    assert!(skeleton(&nested(33), Policy::Large).is_ok());
    assert!(
        matches!(skeleton(&nested(34), Policy::Large), Err(Problem::Corrupt(why)) if why.contains("nested"))
    );
}

#[test]
fn mutated_ort_files() {
    // Three tables, each with two fields and this layout: the session, the model and one operator set.
    let layout = [8u16, 16, 4, 8].map(u16::to_le_bytes).concat();
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>();
    let tables = words(&[8, 0, 4, 20, 0, 4, 1, 4, 40, 12, 17, 0, 2]);
    let file = [&words(&[16]), &b"ORTM"[..], &layout, &tables, b"ml"].concat();
    assert!(flatbuffer::is_ort(&file));
    assert_eq!(flatbuffer::opsets(&file), Some(vec![(b"ml".into(), 17)]));
    fuzz(&file, &[0..file.len(), 16..file.len()], |mutant| flatbuffer::opsets(mutant).is_some());
}
