//! Engines, loads, runs, values, caches and shutdown: all of Ebb's policy, in safe Rust.
//!
//! Every function here is called inside `ebb_guest::call`, and those that need its context take it.
#![forbid(unsafe_code)]

mod adapter;
mod binding;
pub mod cache;
mod cancel;
mod crew;
mod engine;
mod error;
mod gate;
mod hosted;
mod load;
mod loaded;
mod locate;
mod machine;
mod model;
mod model_key;
mod operation;
mod outputs;
mod ports;
mod registry;
mod run_options;
mod shutdown;
mod stacks;
mod start_options;
mod sync;
mod tenant;
mod timer;
mod token;
mod usage;
mod value;

pub use adapter::load_adapter;
pub use binding::{Arguments, BindRequest, Binding, Feedback, Mailbox};
pub use engine::Engine;
pub use error::{Error, Result, Status};
pub use gate::{ClosedGate, Gate, Pass};
pub use hosted::HostedModel;
pub use load::{Dimension, HostedLoad, LoadOptions, Progress, Stage, load, load_hosted};
pub use loaded::{Loaded, Opset};
pub use locate::{DROP_IN_MARK, Location, locate};
pub use model::{Model, RunRequest};
pub use operation::Caller;
pub use outputs::Outputs;
pub use run_options::{RunOptions, Setting};
pub use start_options::{Pool, StartOptions};
pub use tenant::Tenant;
pub use token::Token;
pub use value::HeldValue;

// What those take and give of the layers below.
pub use ebb_capsule::{Listener, Log, LogLine, Module, Scheduling};
pub use ebb_ort::{
    Adapter, BoundFeed, BoundInput, BoundOutput, Driver, Feed, Fetch, Few, Input, LentBuffer, LentTensor,
    OutputBuffer, Port, Tensor, Type,
};
pub use ebb_weights::Source;
