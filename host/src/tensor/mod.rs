//! Dense, row-major tensors.
//!
//! | | Element type known | Any element type |
//! |---|---|---|
//! | Owned | `Tensor<T>` | `DynTensor` |
//! | Borrowed | `TensorView<T>` | `DynView` |
//! | In an engine | `TensorRef<T>` | `DynRef` |
//! | For a run to write | `Buffer` | `Buffer` |
//!
//! Every one of them has a shape that `shape::element_count` accepts, and exactly the data that it calls for.

#[cfg(feature = "ndarray")]
mod array;
mod buffer;
mod dtype;
mod dynamic;
mod in_engine;
mod shape;
mod storage;
mod typed;

pub use buffer::Buffer;
pub use dtype::{DType, Element};
pub use dynamic::{DynTensor, DynView};
pub use in_engine::{DynRef, TensorRef};
pub(crate) use shape::element_count;
pub use typed::{Tensor, TensorView};
