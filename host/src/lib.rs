//! Load the Ebb inference plugin, run ONNX models, and unload it without a trace.
//!
//! ```
//! use ebb_host::{Plugin, TensorView, Unloaded};
//!
//! # let iris = concat!(env!("CARGO_MANIFEST_DIR"), "/cli/assets/iris.onnx");
//! let plugin = Plugin::load()?;
//! let model = plugin.start()?.load(iris)?;
//! let flower = TensorView::new(&[1, 4], &[6.1f32, 2.8, 4.7, 1.2])?;
//! let outputs = model.run([("input", flower)])?;
//! assert_eq!(outputs.tensor::<i64>("output_label")?.data(), [1]);
//! assert_eq!(plugin.unload()?, Unloaded::Gone);
//! # Ok::<(), ebb_host::Error>(())
//! ```
//!
//! # Ownership
//!
//! A [`Plugin`] starts [`Engine`]s, an engine loads [`Model`]s, and a run gives [`Outputs`]. None of them
//! borrows another, all are `Send` and `Sync`, and they may be dropped in any order: each keeps alive what it
//! needs, and the library is closed with the last.
//!
//! [`Engine::shutdown`] and [`Plugin::unload`] do not wait for that. They cancel running calls and free
//! everything; the handles that remain give [`ErrorKind::InvalidHandle`]. The one thing that holds them off is
//! a [`TensorRef`], [`DynRef`] or [`Region`], which points into the engine's memory. Then they say so, and take effect
//! when the last one is dropped.
//!
//! A [`Binding`] owns the tensors of a run that is made many times, and can run it without blocking the caller.
//!
//! [`OnDemand`] does all of this for a long-running program: it loads on first use, unloads when idle, and
//! swaps models with no failed request.
//!
//! With [`Isolation::OwnProcess`] the runtime is in a helper process, so no model can crash this one.
//!
//! # Trust
//!
//! The plugin, the runtime, custom-operator libraries and the prepared cache are part of your program, like
//! any library that it links. Naming them is safe Rust; name only files that you trust.
//!
//! # Features
//!
//! - `bundled`: carries a copy of the plugin, used when no other is found.
//! - `half`: `half::f16` and `half::bf16` as tensor elements.
//! - `ndarray`: conversions between tensors and arrays, with no copy.

mod adapter;
mod binding;
#[cfg(feature = "bundled")]
mod bundled;
mod cache;
mod cancel;
mod engine;
mod error;
mod info;
mod layout;
mod library;
mod lifecycle;
mod load;
mod log;
pub mod measure;
mod memory;
mod model;
mod names;
mod on_demand;
mod options;
mod outputs;
mod paths;
mod plugin;
mod raw;
mod region;
mod request;
mod run_options;
mod search;
mod shared;
mod sync;
mod tensor;
mod value;

pub use adapter::Adapter;
pub use binding::{Binder, Binding, Finished};
pub use cache::{CacheEntry, CacheState};
pub use cancel::CancelToken;
pub use engine::Engine;
pub use error::{Error, ErrorKind, Result};
pub use info::{Dimension, EngineInfo, ModelInfo, Module, Port, ValueType};
pub use load::{Loader, Progress, Stage};
pub use memory::Memory;
pub use model::Model;
pub use on_demand::{Lease, OnDemand, OnDemandBuilder};
pub use options::{EngineOptions, Isolation, ModelOptions, Optimization, Pool, Provider};
pub use outputs::Outputs;
pub use plugin::{Plugin, RuntimeLocation, RuntimeOrigin, Unloaded};
pub use region::Region;
pub use request::{Input, Request};
pub use search::PluginOrigin;
pub use tensor::{Buffer, DType, DynRef, DynTensor, DynView, Element, Tensor, TensorRef, TensorView};
pub use value::{OwnedValue, Value, ValueKind};

const _: () = assert!(size_of::<usize>() == 8, "Ebb runs only in 64-bit processes");
