//! A model reduced to what nests: subgraphs, calls of its own functions, and decision trees.

use super::forest;
use crate::error::Result;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Outline {
    pub graph: Graph,
    pub functions: Vec<Function>,
}

#[derive(Default)]
pub struct Function {
    pub name: Vec<u8>,
    pub body: Graph,
    pub defaults: Attributes,
    /// In bytes.
    pub size: u64,
}

#[derive(Default)]
pub struct Graph {
    pub node_count: u64,
    /// Only those through which something may nest.
    pub nodes: Vec<Node>,
}

impl Graph {
    pub fn add(&mut self, mut node: Node) {
        self.node_count += 1;
        if node.callee.is_none() && node.forest.is_none() {
            node.attributes
                .retain(|_, attribute| attribute.reference.is_some() || !attribute.graphs.is_empty());
            if node.attributes.is_empty() {
                return;
            }
        }
        self.nodes.push(node);
    }
}

pub struct Node {
    /// In `Outline::functions`.
    pub callee: Option<usize>,
    pub forest: Option<forest::Kind>,
    pub attributes: Attributes,
}

/// By name.
pub type Attributes = BTreeMap<Vec<u8>, Attribute>;

#[derive(Default)]
pub struct Attribute {
    /// In a function: the attribute of the call that this one stands for.
    pub reference: Option<Vec<u8>>,
    pub graphs: Vec<Graph>,
    /// Where it is in the model.
    pub place: Range<u64>,
}

/// Reads the list or the tensor of the attribute at a place, with each element reduced to what shapes a tree.
/// An integer is cut to 32 bits, as the runtime cuts ids. A string is 1 if it is "LEAF", and a floating-point
/// number is 1 if it is NaN, which ends a set of members. Otherwise those are 0.
pub type ReadList<'a> = &'a mut dyn FnMut(Range<u64>) -> Result<Vec<i32>>;
