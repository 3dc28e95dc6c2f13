//! How deep the runtime will recurse for a model, and how large the model grows on the way.
//!
//! The runtime recurses into subgraphs, function calls and decision trees, and copies a function's body for each
//! call. A few kilobytes can so overflow any stack, or load without end. A model is read into an [`outline`],
//! whichever its format, and `measure` walks that within the limits.

mod forest;
pub mod from_flatbuffer;
pub mod from_protobuf;
mod measure;
mod outline;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

/// The deepest nesting of each kind, with every function expanded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Depths {
    /// Graphs in the attributes of nodes.
    pub subgraphs: usize,
    /// Calls of the model's own functions.
    pub calls: usize,
    /// Branches on a path through a decision tree.
    pub branches: usize,
}

/// Where runtimes differ in what they make of nesting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// It turns a tree's test for membership into a branch for each member, however many there are.
    pub unrolls_large_sets: bool,
    /// It takes all overloads of a function for one.
    pub ignores_overloads: bool,
    /// Each level of subgraphs doubles the time of its load.
    pub revisits_subgraphs: bool,
}
