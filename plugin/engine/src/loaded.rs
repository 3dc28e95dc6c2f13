//! A model as the runtime has it. Every handle that asks for the same model with the same options shares one.

use crate::stacks::RunStacks;
use crate::usage::TrimOnDrop;
use ebb_ort::{Code, Metadata, Port, Session};
use ebb_weights::Declared;
use std::ffi::CString;
use std::path::PathBuf;
use std::sync::Arc;

/// An operator set that a model imports.
pub struct Opset {
    /// "ai.onnx" for ONNX's own operators.
    pub domain: CString,
    /// The version of the set.
    pub version: i64,
}

/// A session, and what is known of it. Nothing in it changes.
pub struct Loaded {
    pub(crate) session: Arc<Session>,
    /// Those that a run must give, then those that have a default.
    pub(crate) inputs: Vec<Port>,
    pub(crate) required_inputs: usize,
    pub(crate) outputs: Arc<[Port]>,
    pub(crate) stacks: RunStacks,
    /// What it says about itself.
    pub metadata: Metadata,
    /// The operator sets that it imports.
    pub opsets: Vec<Opset>,
    pub(crate) declared: Declared,
    /// Its folder in a cache of prepared models, if it came from one.
    pub(crate) entry: Option<PathBuf>,
    pub(crate) code: Code,
    pub(crate) has_seed: bool,
    pub(crate) is_profiled: bool,
    pub(crate) flushes_denormals: bool,
    /// That of the handle which loaded it. After the session, so that it gives back what that has freed.
    pub(crate) usage: Arc<TrimOnDrop>,
}

impl Loaded {
    /// Whether it came from a cache of prepared models.
    pub fn is_prepared(&self) -> bool {
        self.entry.is_some()
    }

    /// The inputs that have no default.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs[..self.required_inputs]
    }

    /// All of its outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }
}
