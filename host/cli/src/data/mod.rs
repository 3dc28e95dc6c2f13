//! The values that the command feeds to a model and gets back.

mod array;
mod builder;
mod expected;
mod made_up;
mod render;
mod scalar;
mod value;

pub use array::{Array, count};
pub use builder::Builder;
pub use expected::Expected;
pub use made_up::{Sizes, make_up, named_sizes};
pub use scalar::{Class, Element, Scalar};
pub use value::Data;
