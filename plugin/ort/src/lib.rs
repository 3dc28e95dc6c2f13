//! ONNX Runtime in a capsule: its profile, and owning wrappers over its C API.
//!
//! Each wrapper keeps its runtime alive and enters the capsule itself, so the layers above may drop them in any
//! order. The libraries and snapshots that a caller names are trusted, as a program that it starts is. Keep a runtime for as long
//! as [`OperatorLibraries::holder`] names anything.

#[macro_use]
mod api;

mod adapter;
mod allocator;
mod binding;
mod device;
mod error;
mod internals;
mod operator_libraries;
mod options;
mod probe;
mod profile;
mod providers;
mod refusal;
mod run;
mod runtime;
mod seed;
mod session;
mod signature;
pub mod snapshot;
mod tensor;
mod types;
mod value;
mod workers;

pub use adapter::Adapter;
pub use binding::{Binding, BoundFeed, BoundInput, BoundOutput};
pub use error::{Error, ErrorKind, repeats_a_schema};
pub use operator_libraries::{ENTRY as OPERATOR_ENTRY, Holder, OperatorLibraries, OperatorLibrary};
pub use options::SessionOptions;
pub use profile::PROFILE;
pub use providers::{CPU_PROVIDER, Provider, providers_of, register_provider_library};
pub use refusal::{Code, Refusals};
pub use run::{Feed, Fetch, Input, Runner};
pub use runtime::{Driver, Linker, Runtime};
pub use session::Session;
pub use signature::{Metadata, Port, Type};
pub use tensor::{LentBuffer, LentTensor, OutputBuffer, Tensor};
pub use types::{Few, Layout};
pub use value::Value;
