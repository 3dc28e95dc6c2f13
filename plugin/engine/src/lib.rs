//! Engines, loads, runs, values, caches and shutdown: all of Ebb's policy, in safe Rust.
//!
//! Every function here is called inside `ebb_guest::call`, and those that need its context take it.
#![forbid(unsafe_code)]

mod adapter;
mod backend;
mod binding;
pub mod cache;
mod cancel;
mod crew;
mod description;
mod engine;
mod error;
mod gate;
mod hosted;
mod in_process;
mod leased;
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
mod snapshot;
mod stacks;
mod start_options;
mod sync;
mod tenant;
mod timer;
mod token;
mod usage;
mod value;

pub use backend::{Backend, NewValue, Woken};
pub use binding::{Arguments, BindRequest, Binding, BoundModel, Feedback, Mailbox, Runs};
pub use cancel::Stop;
pub use description::{EngineDescription, ModelDescription, ModuleDescription, Opset};
pub use engine::Engine;
pub use error::{Error, Result, Status};
pub use gate::{ClosedGate, Gate, Pass};
pub use hosted::HostedModel;
pub use leased::{Leased, Work};
pub use load::{Dimension, HostedLoad, LoadOptions, Progress, Stage, load_hosted};
pub use loaded::Loaded;
pub use locate::{DROP_IN_MARK, Location, locate};
pub use machine::memory as machine_memory;
pub use model::Model;
pub use operation::Caller;
pub use outputs::{Output, Outputs};
pub use ports::check_overlaps;
pub use run_options::{RunOptions, RunRequest, Setting};
pub use start_options::{Configuration, Pool, StartOptions};
pub use tenant::{Starter, Tenant};
pub use token::Token;
pub use value::HeldValue;

// What those take and give of the layers below.
pub use ebb_capsule::{Listener, Log, LogLine, Module, Scheduling};
pub use ebb_ort::{
    Adapter, BoundFeed, BoundInput, BoundOutput, Driver, Feed, Fetch, Few, Input, LentBuffer, LentTensor,
    OutputBuffer, Port, Provider, Tensor, Type, repeats_a_schema,
};
pub use ebb_weights::Source;
