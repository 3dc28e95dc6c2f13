//! Walks a model's messages down to its tensors, and makes its skeleton.

use crate::declared::{Declared, Direction};
use crate::error::{Error, Result};
use crate::names::{FIRST_IR_WITH_DEFAULT_INPUTS, weight_name};
use crate::nesting::from_protobuf::may_be_forest;
use crate::onnx::{SEED, attribute, function, graph, model, node, opset, sparse_tensor};
use crate::random::{self, Randomness};
use crate::skeleton::{MODEL_FILE, Opset, Parts, Skeleton, Threshold};
use crate::tensor::Mover;
use crate::wire::{self, Content, Field, Reader, check_depth};
use std::collections::BTreeSet;
use std::ops::Range;

/// How deep the model's own graph is.
const MAIN_GRAPH_DEPTH: usize = 1;

/// The messages on the way to a tensor. The runtime takes external data only for initializers and `Constant`
/// nodes, and not even for those in a function.
#[derive(Clone, Copy)]
enum Message {
    Model,
    Function,
    Graph { in_function: bool },
    Node { in_function: bool },
    Attribute { in_function: bool, of_constant: bool },
    SparseTensor,
    Tensor { may_be_external: bool },
}

impl Message {
    /// What the field `number` holds, if a tensor may be in it. `is_constant` is for nodes.
    fn child(self, number: u64, is_constant: bool) -> Option<Self> {
        use Message::*;
        Some(match (self, number) {
            (Model, model::GRAPH) => Graph { in_function: false },
            (Model, model::FUNCTIONS) => Function,
            (Function, function::NODE) => Node { in_function: true },
            (Function, function::ATTRIBUTE_PROTO) => Attribute { in_function: true, of_constant: false },
            (Graph { in_function }, graph::NODE) => Node { in_function },
            (Graph { in_function }, graph::INITIALIZER) => Tensor { may_be_external: !in_function },
            (Graph { .. }, graph::SPARSE_INITIALIZER) => SparseTensor,
            (Node { in_function }, node::ATTRIBUTE) => Attribute { in_function, of_constant: is_constant },
            (Attribute { of_constant, .. }, attribute::TENSOR) => Tensor { may_be_external: of_constant },
            (Attribute { in_function, .. }, attribute::GRAPH | attribute::GRAPHS) => Graph { in_function },
            (Attribute { .. }, attribute::SPARSE_TENSOR | attribute::SPARSE_TENSORS) => SparseTensor,
            (Attribute { .. }, attribute::TENSORS)
            | (SparseTensor, sparse_tensor::VALUES | sparse_tensor::INDICES) => {
                Tensor { may_be_external: false }
            }
            _ => return None,
        })
    }
}

struct Walker<'a> {
    reader: Reader<'a>,
    mover: Mover<'a>,
    opsets: Vec<Opset>,
    false_inputs: BTreeSet<Vec<u8>>,
    declared: Declared,
    weight_names: BTreeSet<Vec<u8>>,
    has_duplicate_weights: bool,
    may_nest: bool,
    randomness: Randomness,
    has_graph: bool,
    is_before_ir_4: bool,
}

/// The skeleton of the model of `len` bytes that `read_at` reads. The weights at the places `unused` get no
/// external data.
pub fn skeleton_of(
    read_at: wire::ReadAt<'_>,
    len: u64,
    threshold: Threshold,
    unused: &[Range<u64>],
) -> Result<Skeleton> {
    let mut walker = Walker {
        reader: Reader::new(read_at, len),
        mover: Mover::new(threshold, unused),
        opsets: Vec::new(),
        false_inputs: BTreeSet::new(),
        declared: Declared::default(),
        weight_names: BTreeSet::new(),
        has_duplicate_weights: false,
        may_nest: false,
        randomness: Randomness::default(),
        has_graph: false,
        is_before_ir_4: false,
    };
    let parts = walker.rewrite(Message::Model, 0..len, 0)?.unwrap_or_else(|| {
        let mut unchanged = Parts::default();
        unchanged.keep(MODEL_FILE, 0..len);
        unchanged
    });
    if !walker.has_graph {
        return Err(Error::invalid_model("it is not an ONNX model: it has no graph"));
    }
    if parts.size() > i32::MAX as u64 {
        return Err(Error::invalid_model(
            "its graph, without the weights, is larger than protobuf's limit of 2 GiB",
        ));
    }
    Ok(Skeleton {
        parts,
        files: walker.mover.into_files(),
        opsets: walker.opsets,
        false_inputs: walker.false_inputs,
        declared: walker.declared,
        has_duplicate_weights: walker.has_duplicate_weights,
        may_nest: walker.may_nest,
        randomness: walker.randomness,
    })
}

impl Walker<'_> {
    /// The new content of a message, or `None` if it stays as it is.
    fn rewrite(&mut self, message: Message, range: Range<u64>, depth: usize) -> Result<Option<Parts>> {
        check_depth(depth)?;
        if let Message::Tensor { may_be_external } = message {
            return self.mover.rewrite(&mut self.reader, range, may_be_external);
        }
        let is_constant = matches!(message, Message::Node { in_function: false })
            && self.reader.name_field(range.clone(), node::OP_TYPE)? == b"Constant";
        let mut parts = Parts::default();
        let mut unchanged_from = range.start;
        let mut rest = range.clone();
        while let Some(field) = self.reader.field(&mut rest)? {
            self.note(message, &range, &field, depth)?;
            if let Message::Attribute { .. } = message {
                self.reader.skip_some_numbers(&mut rest);
            }
            if let Some(child) = message.child(field.number, is_constant)
                && let Content::Bytes(inner) = field.content
                && let Some(content) = self.rewrite(child, inner, depth + 1)?
            {
                parts.keep(MODEL_FILE, unchanged_from..field.span.start);
                parts.write(wire::header(field.number, content.size()));
                parts.append(content);
                unchanged_from = field.span.end;
            }
        }
        if parts.is_empty() {
            return Ok(None);
        }
        parts.keep(MODEL_FILE, unchanged_from..range.end);
        Ok(Some(parts))
    }

    /// Notes what a field of the message at `range` says about the model as a whole.
    fn note(&mut self, message: Message, range: &Range<u64>, field: &Field, depth: usize) -> Result<()> {
        match (message, field.number, field.content.clone()) {
            (Message::Model, model::IR_VERSION, Content::Number(version)) => {
                self.is_before_ir_4 = version < FIRST_IR_WITH_DEFAULT_INPUTS
            }
            (Message::Model, model::GRAPH, Content::Bytes(_)) => self.has_graph = true,
            (Message::Model, model::OPSET_IMPORT, Content::Bytes(opset)) => {
                let opset = self.read_opset(opset)?;
                self.opsets.push(opset);
            }
            (Message::Graph { .. }, ..) if depth == MAIN_GRAPH_DEPTH => self.note_in_main_graph(field)?,
            (Message::Model, model::FUNCTIONS, _) | (Message::Graph { .. }, ..) => self.may_nest = true,
            (Message::Node { .. }, node::OP_TYPE, Content::Bytes(operator)) => {
                let operator = self.reader.text(operator)?;
                self.may_nest |= may_be_forest(operator);
                if random::may_draw(operator, usize::MAX) {
                    let operator = operator.to_vec();
                    self.randomness.is_unseeded |=
                        random::is_unseeded(&mut self.reader, range.clone(), &operator)?;
                }
            }
            (Message::Attribute { .. }, attribute::NAME, Content::Bytes(name)) => {
                self.randomness.has_seed |= self.reader.equals(name, SEED)?;
            }
            _ => {}
        }
        Ok(())
    }

    // Not inlined, so that the frames of the recursion stay small.
    #[inline(never)]
    fn note_in_main_graph(&mut self, field: &Field) -> Result<()> {
        if let Some(name) = weight_name(&mut self.reader, field)? {
            if self.is_before_ir_4 && field.number == graph::INITIALIZER {
                self.false_inputs.insert(name.clone());
            }
            self.has_duplicate_weights |= !self.weight_names.insert(name);
        }
        match (field.number, field.content.clone()) {
            (graph::INPUT, Content::Bytes(port)) => {
                self.declared.add(&mut self.reader, port, Direction::Input)
            }
            (graph::OUTPUT, Content::Bytes(port)) => {
                self.declared.add(&mut self.reader, port, Direction::Output)
            }
            _ => Ok(()),
        }
    }

    fn read_opset(&mut self, mut message: Range<u64>) -> Result<Opset> {
        let mut read = Opset::default();
        while let Some(field) = self.reader.field(&mut message)? {
            match (field.number, field.content) {
                (opset::DOMAIN, Content::Bytes(text)) => read.domain = self.reader.text(text)?.into(),
                (opset::VERSION, Content::Number(version)) => read.version = version as i64,
                _ => {}
            }
        }
        Ok(read)
    }
}
