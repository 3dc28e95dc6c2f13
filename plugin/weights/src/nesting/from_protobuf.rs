//! Reads the outline of an ONNX model.

use super::forest::{Kind, raw_list};
use super::measure::measure;
use super::outline::{Attribute, Attributes, Function, Graph, Node, Outline};
use super::{Depths, Quirks};
use crate::error::Result;
use crate::onnx::{attribute, data_type, function, graph, model, node, tensor};
use crate::wire::{Content, Field, Reader, check_depth};
use std::collections::BTreeMap;
use std::ops::Range;

/// Whether a node of this operator may hold decision trees.
pub fn may_be_forest(operator: &[u8]) -> bool {
    operator.starts_with(b"TreeEnsemble")
}

/// Measures the model, or says which limit it passes.
pub fn depths(reader: &mut Reader, quirks: Quirks) -> Result<Depths> {
    let outline = Parser { reader, quirks, callees: BTreeMap::new() }.outline()?;
    measure(&outline, &mut |place| read_list(reader, place), quirks)
}

/// How a node names a function.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Operator {
    domain: Vec<u8>,
    name: Vec<u8>,
    overload: Vec<u8>,
}

/// The numbers of an operator's domain, name and overload.
type OperatorFields = [u64; 3];
const OF_NODE: OperatorFields = [node::DOMAIN, node::OP_TYPE, node::OVERLOAD];
const OF_FUNCTION: OperatorFields = [function::DOMAIN, function::NAME, function::OVERLOAD];

struct Parser<'a, 'r> {
    reader: &'a mut Reader<'r>,
    quirks: Quirks,
    /// The index of each in `Outline::functions`.
    callees: BTreeMap<Operator, usize>,
}

impl Parser<'_, '_> {
    fn outline(mut self) -> Result<Outline> {
        // A function may be called before it is defined, so all are named first. Of two with one name, the
        // runtime takes the last.
        let mut definitions = Vec::new();
        let mut rest = self.reader.whole();
        while let Some(message) = self.reader.next(&mut rest, model::FUNCTIONS)? {
            let operator = self.operator(message.clone(), OF_FUNCTION)?;
            self.callees.insert(operator, definitions.len());
            definitions.push(message);
        }
        let functions =
            definitions.into_iter().map(|message| self.function(message)).collect::<Result<_>>()?;
        let mut outline = Outline { graph: Graph::default(), functions };
        let mut rest = self.reader.whole();
        while let Some(message) = self.reader.next(&mut rest, model::GRAPH)? {
            self.add_nodes(&mut outline.graph, message, graph::NODE, 1)?;
        }
        Ok(outline)
    }

    fn operator(&mut self, message: Range<u64>, fields: OperatorFields) -> Result<Operator> {
        let [domain, name, overload] = fields.map(|field| self.reader.name_field(message.clone(), field));
        let mut operator = Operator { domain: domain?, name: name?, overload: overload? };
        if operator.domain == b"ai.onnx" {
            operator.domain.clear();
        }
        if self.quirks.ignores_overloads {
            operator.overload.clear();
        }
        Ok(operator)
    }

    fn function(&mut self, message: Range<u64>) -> Result<Function> {
        let mut read = Function {
            name: self.reader.name_field(message.clone(), function::NAME)?,
            body: Graph::default(),
            defaults: self.attributes(message.clone(), function::ATTRIBUTE_PROTO, 0)?,
            size: message.end - message.start,
        };
        self.add_nodes(&mut read.body, message, function::NODE, 1)?;
        Ok(read)
    }

    /// `depth` is that of `message`, a graph or a function.
    fn add_nodes(&mut self, to: &mut Graph, mut message: Range<u64>, field: u64, depth: usize) -> Result<()> {
        check_depth(depth)?;
        while let Some(node) = self.reader.next(&mut message, field)? {
            let operator = self.operator(node.clone(), OF_NODE)?;
            to.add(Node {
                callee: self.callees.get(&operator).copied(),
                forest: Kind::of(&operator.domain, &operator.name),
                attributes: self.attributes(node, node::ATTRIBUTE, depth)?,
            });
        }
        Ok(())
    }

    fn attributes(&mut self, mut message: Range<u64>, field: u64, depth: usize) -> Result<Attributes> {
        let mut attributes = Attributes::new();
        while let Some(mut rest) = self.reader.next(&mut message, field)? {
            let mut name = Vec::new();
            let mut read = Attribute { place: rest.clone(), ..Attribute::default() };
            while let Some(Field { number, content, .. }) = self.reader.field(&mut rest)? {
                let Content::Bytes(bytes) = content else { continue };
                match number {
                    attribute::NAME => name = self.reader.name(bytes)?,
                    attribute::REFERENCE if !bytes.is_empty() => {
                        read.reference = Some(self.reader.name(bytes)?)
                    }
                    attribute::GRAPH | attribute::GRAPHS => {
                        let mut subgraph = Graph::default();
                        self.add_nodes(&mut subgraph, bytes, graph::NODE, depth + graph::NESTING)?;
                        read.graphs.push(subgraph);
                    }
                    _ => {}
                }
            }
            // Of two with one name the last counts, but the runtime may look into the graphs of both.
            if let Some(earlier) = attributes.get_mut(&name) {
                earlier.graphs.append(&mut read.graphs);
                read.graphs = std::mem::take(&mut earlier.graphs);
            }
            attributes.insert(name, read);
        }
        Ok(attributes)
    }
}

fn read_list(reader: &mut Reader, mut rest: Range<u64>) -> Result<Vec<i32>> {
    let mut list = Vec::new();
    while let Some(Field { number, content, .. }) = reader.field(&mut rest)? {
        match (number, content) {
            (attribute::INTS, numbers) => reader.numbers(numbers, |number| list.push(number as i32))?,
            (attribute::STRINGS, Content::Bytes(text)) => list.push(reader.equals(text, b"LEAF")?.into()),
            (attribute::TENSOR, Content::Bytes(message)) => list.extend(read_tensor(reader, message)?),
            _ => {}
        }
    }
    Ok(list)
}

fn read_tensor(reader: &mut Reader, mut rest: Range<u64>) -> Result<Vec<i32>> {
    let mut list = Vec::new();
    let mut element_type = 0;
    let mut raw_data = None;
    while let Some(Field { number, content, .. }) = reader.field(&mut rest)? {
        match (number, content) {
            (tensor::DATA_TYPE, Content::Number(number)) => element_type = number,
            (tensor::RAW_DATA, Content::Bytes(bytes)) => raw_data = Some(bytes),
            (tensor::INT32_DATA, numbers) => reader.numbers(numbers, |number| list.push(number as i32))?,
            (tensor::FLOAT_DATA, Content::Bytes(bytes) | Content::Fixed(bytes)) => {
                list.extend(raw_list(data_type::FLOAT, &reader.copy(bytes)?));
            }
            (tensor::DOUBLE_DATA, Content::Bytes(bytes) | Content::Fixed(bytes)) => {
                list.extend(raw_list(data_type::DOUBLE, &reader.copy(bytes)?));
            }
            _ => {}
        }
    }
    match raw_data {
        Some(bytes) => Ok(raw_list(element_type, &reader.copy(bytes)?)),
        None => Ok(list),
    }
}
