//! Where an ONNX model's weights lie, and how to get them to the runtime without copies.
//!
//! A [`Plan`] turns a model into a *skeleton*: the same model, with its large tensors referring to where their
//! bytes already are. The runtime is shown a folder of served files: the skeleton, and one file for each that
//! holds tensors. It maps each tensor as it would any external data, and gets a mapping or a single copy.
#![forbid(unsafe_code)]

mod error;
mod external;
pub mod flatbuffer;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod inventory;
mod onnx;
mod plan;
mod skeleton;
mod source;
mod stamp;
mod tensor;
mod tiny_models;
mod walker;
mod wire;

pub use error::{Error, ErrorKind};
pub use inventory::Inventory;
pub use plan::{Origin, Plan, Sizes};
pub use skeleton::{Opset, Threshold};
pub use source::Source;
pub use stamp::Stamp;
pub use tensor::Stored;
pub use tiny_models::empty_sequence_model;
