//! The arguments of a run, kept for many.
//!
//! They are passed to `Run` like any others, except in the simplest case: every output has a buffer. There the
//! runtime's `IoBinding` takes about 4% off a tiny run. It cannot serve the rest, since it ignores adapters, and writes
//! each output over the last one. Nor can it serve another provider than the CPU's, for which it copies inputs only once.

use crate::api::Api;
use crate::device::{self, Device};
use crate::error::{Result, bail};
use crate::run::{Feed, Fetch, Input, Runner};
use crate::session::Session;
use crate::tensor::{LentBuffer, LentTensor};
use crate::types::Few;
use crate::value::{Value, wrap_tensor};
use ebb_ffi::{EBB_KIND_NONE, EBB_KIND_TENSOR, EBB_STRING};
use ort_sys::OrtIoBinding;
use std::ffi::CString;
use std::ops::Deref;
use std::sync::Arc;

/// A [`Feed`] that lasts. `V` is whatever holds a value.
pub enum BoundFeed<V> {
    /// The caller's memory.
    Tensor(LentTensor),
    /// A value that the runtime holds.
    Value(Arc<V>),
}

/// An [`Input`] that lasts.
#[expect(missing_docs)]
pub struct BoundInput<V> {
    pub name: CString,
    pub feed: BoundFeed<V>,
}

impl<V> BoundInput<V> {
    /// Borrows it.
    #[inline]
    pub fn view(&self) -> Input<'_, V> {
        let feed = match &self.feed {
            BoundFeed::Tensor(tensor) => Feed::Tensor(tensor.view()),
            BoundFeed::Value(value) => Feed::Value(&**value),
        };
        Input { name: &self.name, feed }
    }
}

/// A [`Fetch`] that lasts.
#[expect(missing_docs)]
pub struct BoundOutput {
    pub name: CString,
    pub buffer: Option<LentBuffer>,
}

impl BoundOutput {
    /// Borrows it.
    #[inline]
    pub fn view(&self) -> Fetch<'_> {
        Fetch { name: &self.name, buffer: self.buffer.as_ref().map(LentBuffer::view) }
    }
}

/// A session with the arguments of its next run.
pub struct Binding<V> {
    /// First, as it points to all the rest. It is made by a run, and from then on has the same arguments.
    io: Option<IoBinding>,
    inputs: Vec<BoundInput<V>>,
    outputs: Vec<BoundOutput>,
    /// For each output, the device that it stays on. `None` if the session has only the CPU.
    devices: Option<Vec<Option<Device>>>,
    session: Arc<Session>,
}

impl<V: Deref<Target = Value>> Binding<V> {
    /// No name may be in a list twice.
    pub fn new(session: &Arc<Session>, inputs: Vec<BoundInput<V>>, outputs: Vec<BoundOutput>) -> Self {
        Self { io: None, inputs, outputs, devices: None, session: session.clone() }
    }

    /// Says that the session has other providers than the CPU's. The outputs that `stays` picks by their indices are left
    /// on the device that makes them.
    pub fn use_devices(&mut self, stays: impl Fn(usize) -> bool) -> Result<()> {
        let device = |(index, output): (usize, &BoundOutput)| {
            if stays(index) { Device::of_output(&self.session, &output.name) } else { Ok(None) }
        };
        self.devices = Some(self.outputs.iter().enumerate().map(device).collect::<Result<_>>()?);
        self.io = None;
        Ok(())
    }

    /// Its inputs.
    pub fn inputs(&self) -> &[BoundInput<V>] {
        &self.inputs
    }

    /// Its outputs.
    pub fn outputs(&self) -> &[BoundOutput] {
        &self.outputs
    }

    /// Changes what the input at `index` is given.
    pub fn set_feed(&mut self, index: usize, feed: BoundFeed<V>) {
        self.inputs[index].feed = feed;
        let input = self.inputs[index].view();
        self.io.take_if(|io| !is_plain_tensor(&input.feed) || io.bind_input(&input).is_err());
    }

    /// Changes where the output at `index` goes.
    pub fn set_buffer(&mut self, index: usize, buffer: Option<LentBuffer>) {
        self.outputs[index].buffer = buffer;
        let fetch = self.outputs[index].view();
        self.io.take_if(|io| io.bind_output(&fetch).is_err());
    }

    /// Like [`Session::run`].
    #[inline]
    pub fn run(&mut self, runner: &Runner, keep: impl FnMut(usize, Value)) -> Result<()> {
        if !runner.has_adapters() {
            if self.io.is_none() && self.suits_io_binding() {
                self.io = Some(self.make_io_binding()?);
            }
            if let Some(io) = &mut self.io {
                // SAFETY: it points to the memory of `inputs` and `outputs` alone, which is lent while they last.
                return unsafe { io.run(runner) };
            }
        }
        // The runtime is told of an empty optional by its absence.
        let is_given =
            |input: &Input<V>| !matches!(input.feed, Feed::Value(value) if value.kind() == EBB_KIND_NONE);
        let inputs: Few<_> = self.inputs.iter().map(BoundInput::view).filter(is_given).collect();
        let fetches: Few<_> = self.outputs.iter().map(BoundOutput::view).collect();
        match self
            .devices
            .as_ref()
            .filter(|devices| devices.iter().any(Option::is_some) && !runner.has_adapters())
        {
            // SAFETY: the devices came from this session.
            Some(devices) => unsafe { device::run(&self.session, runner, &inputs, &fetches, devices, keep) },
            None => self.session.run(runner, &inputs, &fetches, keep),
        }
    }

    fn suits_io_binding(&self) -> bool {
        // The runtime would leave the buffer of such an output unwritten.
        let is_an_input = |output: &BoundOutput| self.inputs.iter().any(|input| input.name == output.name);
        self.devices.is_none()
            && self.outputs.iter().all(|output| output.buffer.is_some())
            && self.inputs.iter().all(|input| is_plain_tensor(&input.view().feed))
            && !self.outputs.iter().any(is_an_input)
    }

    #[cold]
    fn make_io_binding(&self) -> Result<IoBinding> {
        let mut io = IoBinding::new(&self.session)?;
        self.inputs.iter().try_for_each(|input| io.bind_input(&input.view()))?;
        self.outputs.iter().try_for_each(|output| io.bind_output(&output.view()))?;
        Ok(io)
    }
}

fn is_plain_tensor(feed: &Feed<impl Deref<Target = Value>>) -> bool {
    match feed {
        Feed::Tensor(tensor) => tensor.layout().dtype != EBB_STRING,
        Feed::Value(value) => value.kind() == EBB_KIND_TENSOR,
    }
}

/// The runtime's own binding. It shares the values that it is given, and only points to a caller's memory.
struct IoBinding {
    raw: *mut OrtIoBinding,
    session: Arc<Session>,
}

// SAFETY: it is tied to no thread.
unsafe impl Send for IoBinding {}

impl IoBinding {
    fn new(session: &Arc<Session>) -> Result<Self> {
        // SAFETY: the session is live, and is kept for as long as the binding.
        let raw = session.runtime().enter(|api| unsafe { get!(api, CreateIoBinding(session.as_raw())) })?;
        Ok(Self { raw, session: session.clone() })
    }

    /// The feed is a plain tensor.
    fn bind_input(&mut self, input: &Input<impl Deref<Target = Value>>) -> Result<()> {
        let runtime = self.session.runtime();
        // SAFETY: the name is a C string and the value is live. The runtime copies both.
        let bind = |api: Api, value| unsafe { call!(api, BindInput(self.raw, input.name.as_ptr(), value)) };
        runtime.enter(|api| match &input.feed {
            Feed::Tensor(tensor) => bind(api, wrap_tensor(runtime, api, tensor)?.get()),
            Feed::Value(value) if value.is_of(runtime) => bind(api, value.as_raw()),
            Feed::Value(_) => bail!(ForeignValue, "a value belongs to another engine"),
        })
    }

    fn bind_output(&mut self, fetch: &Fetch) -> Result<()> {
        let Some(buffer) = fetch.buffer.as_ref().filter(|buffer| buffer.layout().dtype != EBB_STRING) else {
            bail!(InvalidArgument, "output {:?} needs a buffer, which cannot hold strings", fetch.name);
        };
        let runtime = self.session.runtime();
        runtime.enter(|api| {
            let value = wrap_tensor(runtime, api, buffer.view())?;
            // SAFETY: the name is a C string and the value is live. The runtime copies both.
            unsafe { call!(api, BindOutput(self.raw, fetch.name.as_ptr(), value.get())) }
        })
    }

    /// # Safety
    /// The memory of each tensor and buffer that it has is still lent.
    #[inline]
    unsafe fn run(&mut self, runner: &Runner) -> Result<()> {
        let runtime = self.session.runtime();
        assert!(runner.is_of(runtime), "another runtime's runner");
        // SAFETY: the binding is this session's, and the options are of the same runtime.
        runtime.enter(|api| unsafe {
            call!(api, RunWithBinding(self.session.as_raw(), runner.options(), self.raw))
        })
    }
}

impl Drop for IoBinding {
    fn drop(&mut self) {
        // SAFETY: the binding is this value's own, and is released once. That touches no lent memory.
        self.session.runtime().enter(|api| unsafe { function!(api.table(), ReleaseIoBinding)(self.raw) });
    }
}
