//! What `bind` is given, and what an engine makes of it. `V` is the engine's type of value, and `A` its type of adapter.

use crate::error::Result;
use crate::operation::Caller;
use crate::outputs::Outputs;
use crate::run_options::RunOptions;
use crate::token::Token;
use ebb_ort::{BoundInput, BoundOutput};
use std::ffi::CStr;
use std::sync::Arc;

/// Inputs and outputs that last.
#[expect(missing_docs)]
pub struct Arguments<V> {
    pub inputs: Vec<BoundInput<V>>,
    pub outputs: Vec<BoundOutput>,
}

/// An output of one run that is an input of the next.
#[expect(missing_docs)]
pub struct Feedback<'a> {
    pub output: &'a CStr,
    pub input: &'a CStr,
}

/// What `bind` is given.
pub struct BindRequest<'a, V, A> {
    /// No outputs means all.
    pub arguments: Arguments<V>,
    /// Those of each run. The token is not kept, but passed to each.
    pub options: RunOptions<'a, A>,
    /// The outputs that become inputs.
    pub feedback: Vec<Feedback<'a>>,
}

/// A model with the arguments of its runs. Callers wait for each other, except to [`close`](Self::close) it.
pub trait BoundModel: Send + Sync + 'static {
    /// The engine's type of value.
    type Value;

    /// Runs the model, and feeds its outputs back. After an error the inputs are what they were.
    fn run(&self, caller: Caller, token: Option<&Arc<Token>>) -> Result<()>;
    /// Replaces the arguments of the same names. After an error nothing has changed.
    fn rebind(&self, caller: Caller, arguments: Arguments<Self::Value>) -> Result<()>;
    /// What the last run that succeeded gave.
    fn outputs(&self, caller: Caller) -> Result<Outputs<Self::Value>>;
    /// Stops its runs, now and later.
    fn close(&self);
    /// Whether it has been closed.
    fn is_closed(&self) -> bool;
}
