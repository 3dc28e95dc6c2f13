//! A loaded model, and running it.

use crate::bail;
use crate::engine::Engine;
use crate::error::{During, Error, Result, Status};
use crate::outputs::{Output, Outputs};
use crate::ports::{check_inputs, check_outputs};
use crate::stacks::RunStacks;
use crate::token::Token;
use crate::usage::ModelUsage;
use crate::value::{HeldValue, Maker};
use ebb_capsule::Purpose;
use ebb_ffi::ebb_memory;
use ebb_guest::Context;
use ebb_ort::{Code, Fetch, Few, Input, Metadata, Port, Session};
use ebb_sys::arch::FloatMode;
use std::ffi::CString;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

/// An operator set that a model imports.
pub struct Opset {
    /// "ai.onnx" for ONNX's own operators.
    pub domain: CString,
    /// The version of the set.
    pub version: i64,
}

/// A loaded model. Any number of threads may run it at once.
pub struct Model {
    pub(crate) session: Session,
    /// Those that a run must give, then those that have a default.
    pub(crate) inputs: Vec<Port>,
    pub(crate) required_inputs: usize,
    pub(crate) outputs: Arc<[Port]>,
    pub(crate) stacks: RunStacks,
    /// What it says about itself.
    pub metadata: Metadata,
    /// The operator sets that it imports.
    pub opsets: Vec<Opset>,
    /// Whether it came from the cache of prepared models.
    pub is_prepared: bool,
    pub(crate) code: Code,
    pub(crate) is_profiled: bool,
    pub(crate) flushes_denormals: bool,
    /// After the session, so that it gives back what that has freed.
    pub(crate) usage: TrimOnDrop,
    pub(crate) engine: Arc<Engine>,
}

pub(crate) struct TrimOnDrop(pub Arc<ModelUsage>);

impl Deref for TrimOnDrop {
    type Target = Arc<ModelUsage>;

    fn deref(&self) -> &Arc<ModelUsage> {
        &self.0
    }
}

impl Drop for TrimOnDrop {
    fn drop(&mut self) {
        self.account.trim(&[Purpose::Lasting, Purpose::Scratch]);
    }
}

/// What one run is given.
#[derive(Default)]
pub struct RunRequest<'a> {
    /// In any order.
    pub inputs: Few<Input<'a>>,
    /// Empty for all.
    pub outputs: Few<Fetch<'a>>,
    /// Stops the run when it is cancelled.
    pub token: Option<Arc<Token>>,
    /// Stops the run after this long.
    pub timeout: Option<Duration>,
}

impl Model {
    /// The inputs that have no default.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs[..self.required_inputs]
    }

    /// All of its outputs.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// What it uses.
    pub fn memory(&self) -> ebb_memory {
        self.usage.memory()
    }

    /// Sets the peak to what is live now.
    pub fn reset_peak(&self) {
        self.usage.account.reset_peak();
    }

    /// Stops the profiler, and gives the path of the file that it wrote.
    pub fn end_profiling(&self) -> Result<CString> {
        if !self.is_profiled {
            bail!(InvalidArgument, "the model is not being profiled; load it with profile_prefix");
        }
        let path = self.session.end_profiling().map_err(Error::of_runtime(During::WritingProfile))?;
        if path.is_empty() {
            bail!(InvalidArgument, "profiling has already ended");
        }
        Ok(path)
    }

    /// Runs it once. The request is used up; it is borrowed only because it is too large to move cheaply.
    pub fn run<'a>(&'a self, context: &Context, request: &mut RunRequest<'a>) -> Result<Outputs> {
        check_inputs(&self.inputs, self.required_inputs, &mut request.inputs)?;
        let chosen_ports = check_outputs(&self.outputs, &request.inputs, &request.outputs)?;
        if chosen_ports.is_empty() {
            request.outputs.extend(self.outputs.iter().map(|port| Fetch { name: &port.name, buffer: None }));
        }
        let engine = &self.engine;
        let operation =
            engine.operations.begin(context, self.code, request.token.as_ref(), request.timeout)?;
        // The runtime applies this setting to its own threads, and only once to a caller's. The end of the call
        // puts the host's mode back.
        if self.flushes_denormals {
            FloatMode::FLUSH_DENORMALS.install();
        }

        let mut values = Few::new();
        let keep = |fetch: usize, value| {
            let port = chosen_ports.get(fetch).copied().unwrap_or(fetch);
            values.push(Output { port, value: HeldValue::new(value, Maker::Model(self.usage.clone())) });
        };
        let run = || self.session.run(operation.runner(), &request.inputs, &request.outputs, keep);
        let run = || self.stacks.with_room(context, run);
        let outcome =
            engine.capsule().charge(context, Some(&self.usage.account), Purpose::Scratch, &operation, run);

        if let Err(stopped) = operation.check() {
            drop(values);
            if stopped.status() == Status::OutOfMemory {
                engine.trim();
            }
            return Err(stopped);
        }
        outcome?
            .map_err(|error| self.usage.account.take_refusal_of_worker().map_or(error.into(), Error::from))?;
        Ok(Outputs { ports: self.outputs.clone(), values })
    }
}
