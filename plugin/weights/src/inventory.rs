//! What a model is made of: its operators, its strings and its weights. No tensor's elements are read.

use crate::error::Result;
use crate::onnx::{
    attribute, data_type, function, graph, model, node, sparse_tensor, tensor, value_info, value_type,
};
use crate::source::Source;
use crate::tensor::{Stored, locate};
use crate::wire::{Content, Reader};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// What a model is made of. Subgraphs and functions count, except for the weights.
#[derive(Default)]
pub struct Inventory {
    /// The types of its nodes, whatever their domains.
    pub operators: BTreeSet<Vec<u8>>,
    /// Whether it could have a tensor of strings without being given one.
    pub makes_strings: bool,
    /// Whether an input may hold strings.
    pub takes_strings: bool,
    /// Whether a node has a graph of its own.
    pub has_subgraphs: bool,
    /// Whether it has a sparse tensor.
    pub has_sparse_tensors: bool,
    /// Whether a graph has two weights of one name.
    pub repeats_a_weight: bool,
    /// The main graph's initializers and constants whose elements are raw bytes, by name.
    pub weights: BTreeMap<Vec<u8>, Stored>,
}

type Message = Range<u64>;

struct Taker<'a> {
    reader: Reader<'a>,
    inventory: Inventory,
    /// The graphs still to visit. With a list in place of recursion, any depth will do.
    subgraphs: Vec<Message>,
}

/// A tensor that has a name in its graph.
struct Weight {
    name: Vec<u8>,
    stored: Option<Stored>,
}

impl Inventory {
    /// Reads the structure of `source`.
    pub fn of(source: &Source) -> Result<Self> {
        let read_at = |position, to: &mut [u8]| source.read_at(position, to);
        let reader = Reader::new(&read_at, source.size());
        let mut taker = Taker { reader, inventory: Self::default(), subgraphs: Vec::new() };
        taker.model(0..source.size())?;
        Ok(taker.inventory)
    }
}

impl Taker<'_> {
    /// The content of each field of `message` that has this number.
    fn fields(&mut self, message: &Message, number: u64) -> Result<Vec<Content>> {
        let mut rest = message.clone();
        let mut found = Vec::new();
        while let Some(field) = self.reader.field(&mut rest)? {
            if field.number == number {
                found.push(field.content);
            }
        }
        Ok(found)
    }

    /// The messages that `path`, a field's number for each level, leads to.
    fn below(&mut self, message: &Message, path: &[u64]) -> Result<Vec<Message>> {
        let Some((&number, further)) = path.split_first() else { return Ok(vec![message.clone()]) };
        let mut found = Vec::new();
        for content in self.fields(message, number)? {
            if let Content::Bytes(inner) = content {
                found.extend(self.below(&inner, further)?);
            }
        }
        Ok(found)
    }

    fn text(&mut self, message: &Message, number: u64) -> Result<Vec<u8>> {
        self.reader.name_field(message.clone(), number)
    }

    fn model(&mut self, message: Message) -> Result<()> {
        // Several graph fields merge into one graph.
        let main_graph = self.below(&message, &[model::GRAPH])?;
        let weights = self.graph(&main_graph)?.into_iter();
        self.inventory.weights = weights.filter_map(|weight| Some((weight.name, weight.stored?))).collect();
        for node in self.below(&message, &[model::FUNCTIONS, function::NODE])? {
            self.node(&node)?;
        }
        for default in self.below(&message, &[model::FUNCTIONS, function::ATTRIBUTE_PROTO])? {
            self.attribute(&default)?;
        }
        while let Some(subgraph) = self.subgraphs.pop() {
            self.inventory.has_subgraphs = true;
            self.graph(&[subgraph])?;
        }
        Ok(())
    }

    fn graph(&mut self, pieces: &[Message]) -> Result<Vec<Weight>> {
        let mut weights = Vec::new();
        for piece in pieces {
            for initializer in self.below(piece, &[graph::INITIALIZER])? {
                let name = self.text(&initializer, tensor::NAME)?;
                weights.push(Weight { name, stored: self.tensor(initializer)? });
            }
            self.sparse_tensors(piece, graph::SPARSE_INITIALIZER)?;
            for node in self.below(piece, &[graph::NODE])? {
                weights.extend(self.node(&node)?);
            }
            for input_type in self.below(piece, &[graph::INPUT, value_info::TYPE])? {
                self.inventory.takes_strings |= self.may_hold_strings(&input_type)?;
            }
        }
        let names: BTreeSet<_> = weights.iter().map(|weight| &weight.name).collect();
        self.inventory.repeats_a_weight |= names.len() < weights.len();
        Ok(weights)
    }

    /// What is not a plain tensor is not looked into.
    fn may_hold_strings(&mut self, message: &Message) -> Result<bool> {
        let Some(tensor_type) = self.below(message, &[value_type::TENSOR])?.pop() else { return Ok(true) };
        Ok(self.fields(&tensor_type, value_type::ELEMENT_TYPE)?.contains(&Content::Number(data_type::STRING)))
    }

    /// Gives its value, if it is a `Constant`.
    fn node(&mut self, message: &Message) -> Result<Option<Weight>> {
        let operator = self.text(message, node::OP_TYPE)?;
        let mut stored = None;
        for attribute in self.below(message, &[node::ATTRIBUTE])? {
            stored = self.attribute(&attribute)?;
        }
        let is_constant = operator == b"Constant";
        self.inventory.operators.insert(operator);
        if !is_constant {
            return Ok(None);
        }
        Ok(Some(Weight { name: self.text(message, node::OUTPUT)?, stored }))
    }

    /// Gives its tensor, if it has one.
    fn attribute(&mut self, message: &Message) -> Result<Option<Stored>> {
        let name = self.text(message, attribute::NAME)?;
        // Such as a constant's `value_strings`, or an encoder's `default_string`.
        self.inventory.makes_strings |= name.ends_with(b"_string") || name.ends_with(b"_strings");
        if name == b"to" {
            // A cast in a function may leave its type to the caller, and then has no number.
            let types = self.fields(message, attribute::INT)?;
            self.inventory.makes_strings |=
                types.is_empty() || types.contains(&Content::Number(data_type::STRING));
        }
        for number in [attribute::GRAPH, attribute::GRAPHS] {
            let graphs = self.below(message, &[number])?;
            self.subgraphs.extend(graphs);
        }
        self.sparse_tensors(message, attribute::SPARSE_TENSOR)?;
        self.below(message, &[attribute::TENSOR])?.pop().map_or(Ok(None), |tensor| self.tensor(tensor))
    }

    fn sparse_tensors(&mut self, message: &Message, number: u64) -> Result<()> {
        for values in self.below(message, &[number, sparse_tensor::VALUES])? {
            self.inventory.has_sparse_tensors = true;
            self.tensor(values)?;
        }
        Ok(())
    }

    fn tensor(&mut self, message: Message) -> Result<Option<Stored>> {
        let (element_type, stored) = locate(&mut self.reader, message)?;
        self.inventory.makes_strings |= element_type == data_type::STRING;
        Ok(stored)
    }
}
