//! Where an ONNX model's weights lie, and how to get them to the runtime without copies.
//!
//! A [`Plan`] turns a model into a *skeleton*: the same model, with its large tensors referring to where their
//! bytes already are. The runtime is shown a folder of served files: the skeleton, and one file for each that
//! holds tensors. It maps each tensor as it would any external data, and gets a mapping or a single copy.
//!
//! A [`Survey`] has what else a load needs to know, and refuses a model that nests or grows past the limits.
#![forbid(unsafe_code)]

pub mod adapter;
mod declared;
mod error;
mod external;
pub mod flatbuffer;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod inventory;
mod names;
mod nesting;
mod onnx;
mod plan;
mod random;
mod skeleton;
mod source;
mod stamp;
mod survey;
mod table;
mod tensor;
mod tiny_models;
mod walker;
mod wire;

pub use declared::Declared;
pub use error::{Error, ErrorKind};
pub use external::find_data;
pub use inventory::Inventory;
pub use nesting::{Depths, Quirks};
pub use plan::{Mapped, Origin, Plan, Sizes};
pub use random::Randomness;
pub use skeleton::{Opset, Threshold};
pub use source::Source;
pub use stamp::Stamp;
pub use survey::Survey;
pub use tensor::Stored;
pub use tiny_models::{empty_sequence_model, identity_model, idle_model};
