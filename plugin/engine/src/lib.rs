//! Engines, loads, runs, values, caches and shutdown: all of Ebb's policy, in safe Rust.
//!
//! Every function here is called inside `ebb_guest::call`, and those that need its context take it.
#![forbid(unsafe_code)]

pub mod cache;
mod cancel;
mod engine;
mod error;
mod gate;
mod hosted;
mod load;
mod locate;
mod machine;
mod model;
mod operation;
mod outputs;
mod ports;
mod shutdown;
mod stacks;
mod sync;
mod timer;
mod token;
mod usage;
mod value;

pub use engine::{Engine, StartOptions};
pub use error::{Error, Result, Status};
pub use gate::{ClosedGate, Gate, Pass};
pub use hosted::HostedModel;
pub use load::{Dimension, HostedLoad, LoadOptions, Progress, Setting, Stage, load, load_hosted};
pub use locate::{DROP_IN_MARK, Location, locate};
pub use model::{Model, Opset, RunRequest};
pub use outputs::Outputs;
pub use shutdown::shut_down;
pub use token::Token;
pub use value::HeldValue;

// What those take and give of the layers below.
pub use ebb_capsule::{Listener, Log, LogLine, Module, Scheduling};
pub use ebb_ort::{Driver, Feed, Fetch, Few, Input, OutputBuffer, Port, Tensor, Type};
pub use ebb_weights::Source;
