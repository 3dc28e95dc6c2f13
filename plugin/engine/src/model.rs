//! One handle's model, and running it.

use crate::bail;
use crate::engine::Engine;
use crate::error::{During, Error, Result, Status};
use crate::loaded::Loaded;
use crate::operation::{Caller, Operation};
use crate::outputs::{Output, Outputs};
use crate::ports::{check_inputs, check_outputs, check_overlaps, is_empty_optional};
use crate::run_options::RunRequest;
use crate::usage::TrimOnDrop;
use crate::value::{HeldValue, Maker};
use ebb_capsule::Purpose;
use ebb_ffi::ebb_memory;
use ebb_guest::Context;
use ebb_ort::{Adapter, Fetch, Few, Value};
use ebb_sys::arch::FloatMode;
use ebb_weights::Stamp;
use std::ffi::CString;
use std::sync::Arc;

/// A loaded model, and the account that its runs are charged to. Any number of threads may run it at once.
#[derive(Clone)]
pub struct Model {
    /// What other handles may share.
    pub loaded: Arc<Loaded>,
    /// The state of each file that it was loaded from.
    pub files: Arc<[Stamp]>,
    pub(crate) usage: Arc<TrimOnDrop>,
    pub(crate) engine: Arc<Engine>,
}

impl Model {
    /// What it uses.
    pub fn memory(&self) -> ebb_memory {
        let first = &self.loaded.usage;
        if Arc::ptr_eq(&self.usage, first) { self.usage.memory() } else { self.usage.memory_beside(first) }
    }

    /// Stops the profiler, and gives the path of the file that it wrote.
    pub fn end_profiling(&self) -> Result<CString> {
        if !self.loaded.is_profiled {
            bail!(InvalidArgument, "the model is not being profiled; load it with profile_prefix");
        }
        let path = self.loaded.session.end_profiling().map_err(Error::of_runtime(During::WritingProfile))?;
        if path.is_empty() {
            bail!(InvalidArgument, "profiling has already ended");
        }
        Ok(path)
    }

    /// Runs it once.
    pub(crate) fn run<'a>(
        &'a self,
        caller: Caller,
        request: &mut RunRequest<'a, HeldValue, Adapter>,
    ) -> Result<Outputs<HeldValue>> {
        let RunRequest { inputs, outputs: fetches, options } = request;
        let loaded = &*self.loaded;
        let ports = &loaded.description;
        check_inputs(&ports.inputs, ports.required_inputs, inputs)?;
        // That is how the runtime is told of them.
        inputs.retain(|input| !is_empty_optional(&input.feed));
        let chosen_ports = check_outputs(&ports.outputs, fetches)?;
        check_overlaps(inputs, fetches, options.in_place)?;
        if chosen_ports.is_empty() {
            fetches.extend(ports.outputs.iter().map(|port| Fetch { name: &port.name, buffer: None }));
        }

        let operations = &self.engine.operations;
        let own_slot;
        let slot = if options.needs_own_runner() {
            own_slot = operations.add_slot(options.runner(&self.engine.runtime)?);
            &*own_slot
        } else {
            operations.slot_of(caller.context)?
        };
        let operation =
            operations.begin_in(slot, caller, loaded.code, options.token.as_ref(), options.timeout)?;
        let mut values = Few::new();
        self.perform(caller.context, &operation, &chosen_ports, &mut values, |keep| {
            loaded.session.run(operation.runner(), inputs, fetches, keep)
        })?;
        Ok(Outputs { ports: ports.outputs.clone(), values })
    }

    /// Has `run` call the runtime, at this handle's charge, and adds the outputs that it keeps to `values`.
    /// `chosen_ports` has the port of each fetch, or nothing if all are fetched in order.
    #[inline]
    pub(crate) fn perform(
        &self,
        context: &Context,
        operation: &Operation,
        chosen_ports: &[usize],
        values: &mut Few<Output<HeldValue>>,
        run: impl FnOnce(&mut dyn FnMut(usize, Value)) -> std::result::Result<(), ebb_ort::Error>,
    ) -> Result<()> {
        // The runtime applies this setting to its own threads, and only once to a caller's. The end of the call
        // puts the host's mode back.
        if self.loaded.flushes_denormals {
            FloatMode::FLUSH_DENORMALS.install();
        }
        let mut keep = |fetch: usize, value: Value| {
            let port = chosen_ports.get(fetch).copied().unwrap_or(fetch);
            let providers = value.is_on_device().then(|| self.loaded.other_providers.clone());
            values.push(Output {
                port,
                value: HeldValue::new(value, Maker::Model(self.usage.0.clone()), providers),
            });
        };
        let run = || self.loaded.stacks.with_room(context, || run(&mut keep));
        let account = &self.usage.account;
        let outcome = self.engine.capsule().charge(context, Some(account), Purpose::Scratch, operation, run);

        if let Err(stopped) = operation.check() {
            values.clear();
            if stopped.status() == Status::OutOfMemory {
                self.engine.trim();
            }
            return Err(stopped);
        }
        outcome?.map_err(|error| {
            let refusal =
                [account, &self.loaded.usage.account].into_iter().find_map(|of| of.take_refusal_of_worker());
            refusal.map_or(error.into(), Error::from)
        })
    }
}
