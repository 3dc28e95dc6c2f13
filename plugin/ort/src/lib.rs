//! ONNX Runtime in a capsule: its profile, and owning wrappers over its C API.
//!
//! Each wrapper keeps its runtime alive and enters the capsule itself, so the layers above may drop them in any
//! order. The libraries that a caller names are trusted, as a program that it starts is; see
//! [`SessionOptions::operator_library`] for what one of those needs.

#[macro_use]
mod api;

mod allocator;
mod error;
mod options;
mod profile;
mod run;
mod runtime;
mod session;
mod signature;
mod tensor;
mod types;
mod value;

pub use error::{Error, ErrorKind};
pub use options::SessionOptions;
pub use run::{Feed, Fetch, Input, Runner};
pub use runtime::Runtime;
pub use session::Session;
pub use signature::{Metadata, Port, Type};
pub use tensor::{OutputBuffer, Tensor};
pub use types::{Few, Layout};
pub use value::Value;
