//! What is told of an engine and of a model, as plain data.

use ebb_ort::{Metadata, Port};
use serde::{Deserialize, Serialize};
use std::ffi::CString;
use std::sync::Arc;

/// What `ebb_engine_info` tells. The fields have its meanings.
#[derive(PartialEq)]
#[expect(missing_docs)]
pub struct EngineDescription {
    pub threads: u32,
    pub runtime_version: CString,
    pub runtime_path: CString,
    pub modules: Vec<ModuleDescription>,
    pub providers: Vec<CString>,
    pub helper_pid: u32,
}

/// What `ebb_module` tells.
#[derive(PartialEq)]
#[expect(missing_docs)]
pub struct ModuleDescription {
    pub path: CString,
    pub build_id: CString,
    pub base: u64,
    pub size: u64,
}

/// An operator set that a model imports.
#[derive(Serialize, Deserialize)]
pub struct Opset {
    /// "ai.onnx" for ONNX's own operators.
    pub domain: CString,
    /// The version of the set.
    pub version: i64,
}

/// What `ebb_model_info` tells.
#[derive(Serialize, Deserialize)]
pub struct ModelDescription {
    /// Those that a run must give, then those that have a default.
    pub inputs: Vec<Port>,
    /// How many of them a run must give.
    pub required_inputs: usize,
    /// All of its outputs.
    pub outputs: Arc<[Port]>,
    /// What it says about itself.
    pub metadata: Metadata,
    /// The operator sets that it imports.
    pub opsets: Vec<Opset>,
    /// Whether it came from a cache of prepared models.
    pub is_prepared: bool,
    /// Whether it came with its engine, from a snapshot.
    pub is_from_snapshot: bool,
    /// The providers that run its nodes.
    pub providers: Vec<CString>,
}

impl ModelDescription {
    /// The inputs that have no default.
    pub fn required(&self) -> &[Port] {
        &self.inputs[..self.required_inputs]
    }

    /// Those that have one.
    pub fn overridable(&self) -> &[Port] {
        &self.inputs[self.required_inputs..]
    }
}
