//! Running a session.

use crate::adapter::Adapter;
use crate::api::{Api, Owned};
use crate::error::{Result, bail};
use crate::runtime::Runtime;
use crate::tensor::{OutputBuffer, Tensor};
use crate::types::{Layout, OwnedLayout};
use crate::value::{Value, copy_tensor, wrap_tensor};
use ebb_ffi::EBB_STRING;
use ebb_guest::lock;
use ort_sys::{OrtRunOptions, OrtSession, OrtValue};
use std::ffi::{CStr, c_char, c_void};
use std::ops::Deref;
use std::ptr;
use std::sync::{Arc, Mutex};

/// What is given for an input. `V` is whatever holds a value.
pub enum Feed<'a, V> {
    /// The caller's memory, which is not copied.
    Tensor(Tensor<'a>),
    /// A value that the runtime holds.
    Value(&'a V),
}

/// One input of a run.
pub struct Input<'a, V> {
    /// Its name in the model.
    pub name: &'a CStr,
    /// What is given for it.
    pub feed: Feed<'a, V>,
}

/// One output that a run is asked for.
pub struct Fetch<'a> {
    /// Its name in the model.
    pub name: &'a CStr,
    /// Where to write it. With none, the run gives a new value.
    pub buffer: Option<OutputBuffer<'a>>,
}

/// A value of the runtime that points to memory that a caller once lent. Callers tend to lend the same again.
struct Wrapper {
    layout: OwnedLayout,
    data: *const c_void,
    value: *mut OrtValue,
}

/// The arguments of one `Run`, with the inputs first.
#[derive(Default)]
struct Arguments {
    names: Vec<*const c_char>,
    values: Vec<*mut OrtValue>,
    /// By position in the lists above. Those of earlier runs stay.
    wrappers: Vec<Option<Wrapper>>,
}

/// The runtime's run options, which hold the flag that stops a run, and the argument lists of earlier runs.
/// One caller reuses it, so that a small run allocates nothing of its own.
pub struct Runner {
    options: *mut OrtRunOptions,
    arguments: Mutex<Arguments>,
    /// Those that the options point to.
    adapters: Vec<Arc<Adapter>>,
    runtime: Arc<Runtime>,
}

// SAFETY: the options and the wrappers' values are tied to no thread.
unsafe impl Send for Runner {}
// SAFETY: the arguments have a lock, and the runtime lets any thread stop the run of another.
unsafe impl Sync for Runner {}

impl Runner {
    /// A runner for the sessions of `runtime`.
    pub fn new(runtime: &Arc<Runtime>) -> Result<Self> {
        // SAFETY: takes no argument but the place for the answer.
        let options = runtime.enter(|api| unsafe { get!(api, CreateRunOptions()) })?;
        Ok(Self { options, arguments: Mutex::default(), adapters: Vec::new(), runtime: runtime.clone() })
    }

    /// Adds one of the runtime's configuration entries for runs.
    pub fn setting(&mut self, key: &CStr, value: &CStr) -> Result<()> {
        // SAFETY: both are C strings, which the runtime copies.
        self.runtime
            .enter(|api| unsafe { call!(api, AddRunConfigEntry(self.options, key.as_ptr(), value.as_ptr())) })
    }

    /// Makes an adapter active in its runs. Panics on another runtime's.
    pub fn adapter(&mut self, adapter: &Arc<Adapter>) -> Result<()> {
        let raw = adapter.as_raw(&self.runtime);
        self.adapters.push(adapter.clone());
        // SAFETY: the adapter is kept for as long as the options.
        self.runtime.enter(|api| unsafe { call!(api, RunOptionsAddActiveLoraAdapter(self.options, raw)) })
    }

    #[inline]
    pub(crate) fn has_adapters(&self) -> bool {
        !self.adapters.is_empty()
    }

    #[inline]
    pub(crate) fn options(&self) -> *const OrtRunOptions {
        self.options
    }

    /// Whether its runs stop at their next node. Any thread may set this.
    pub fn set_stopped(&self, is_stopped: bool) {
        let table = self.runtime.table();
        // SAFETY: both only set a flag in the options, so they need no scope and cannot fail.
        let _ = unsafe {
            match is_stopped {
                true => function!(table, RunOptionsSetTerminate)(self.options),
                false => function!(table, RunOptionsUnsetTerminate)(self.options),
            }
        };
    }

    #[inline]
    pub(crate) fn is_of(&self, runtime: &Arc<Runtime>) -> bool {
        Arc::ptr_eq(&self.runtime, runtime)
    }

    /// # Safety
    /// `session` is a live session of this runner's runtime. If the runner has adapters, no fetch names an input.
    #[inline]
    pub(crate) unsafe fn run(
        &self,
        api: Api,
        session: *mut OrtSession,
        inputs: &[Input<impl Deref<Target = Value>>],
        fetches: &[Fetch],
        keep: impl FnMut(usize, Value),
    ) -> Result<()> {
        let arguments = &mut *lock(&self.arguments);
        let _string_copies = arguments.fill(&self.runtime, api, inputs, fetches)?;
        let (input_names, output_names) = arguments.names.split_at(inputs.len());
        let (input_values, outputs) = arguments.values.split_at_mut(inputs.len());
        // SAFETY: each list has the length given. The memory that the wrappers point to is lent for this call,
        // and only an `OutputBuffer`'s is among the outputs, which the runtime writes to.
        unsafe {
            call!(
                api,
                Run(
                    session,
                    self.options,
                    input_names.as_ptr(),
                    input_values.as_ptr().cast(),
                    input_values.len(),
                    output_names.as_ptr(),
                    outputs.len(),
                    outputs.as_mut_ptr()
                )
            )?;
        }

        // SAFETY: the runtime has just put a new value in each output that was null.
        unsafe { self.take_outputs(api, outputs, inputs, fetches, keep) }
    }

    /// Finishes each buffer, and gives `keep` the value of each other fetch.
    ///
    /// # Safety
    /// For each fetch without a buffer, `outputs` has a new value of this runtime, from a run with these arguments.
    /// Those are the caller's to give away.
    #[inline]
    pub(crate) unsafe fn take_outputs(
        &self,
        api: Api,
        outputs: &[*mut OrtValue],
        inputs: &[Input<impl Deref<Target = Value>>],
        fetches: &[Fetch],
        mut keep: impl FnMut(usize, Value),
    ) -> Result<()> {
        // Every output is dealt with even after an error, so that none is lost.
        let mut outcome = Ok(());
        for (index, (fetch, &output)) in fetches.iter().zip(outputs).enumerate() {
            let done = match &fetch.buffer {
                Some(buffer) => fill_if_input(fetch.name, buffer, inputs),
                None => {
                    // SAFETY: the fetch has no buffer, so the value is new.
                    let value = unsafe { self.take_output(api, output, inputs, fetches) };
                    value.map(|value| keep(index, value))
                }
            };
            outcome = outcome.and(done);
        }
        outcome
    }

    /// # Safety
    /// `output` is a new value of this runtime, from a run with these arguments, and is the caller's to give away.
    #[inline]
    unsafe fn take_output(
        &self,
        api: Api,
        output: *mut OrtValue,
        inputs: &[Input<impl Deref<Target = Value>>],
        fetches: &[Fetch],
    ) -> Result<Value> {
        // SAFETY: the value can borrow only from an input or a buffer, and is then replaced by a copy below.
        let value = unsafe {
            Value::adopt(&self.runtime, api, api.own(output, function!(api.table(), ReleaseValue)))
        }?;
        let is_input =
            |input: &Input<_>| matches!(&input.feed, Feed::Tensor(tensor) if value.points_into(tensor));
        let is_buffer =
            |fetch: &Fetch| fetch.buffer.as_ref().is_some_and(|buffer| value.points_into(buffer.view()));
        if inputs.iter().any(is_input) || fetches.iter().any(is_buffer) {
            return Value::copy_of(&self.runtime, &value.tensor()?);
        }
        Ok(value)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.runtime.enter(|api| {
            for wrapper in lock(&self.arguments).wrappers.drain(..).flatten() {
                wrapper.release(api);
            }
            // SAFETY: the options are this runner's own, and are released once.
            unsafe { function!(api.table(), ReleaseRunOptions)(self.options) };
        });
    }
}

impl Arguments {
    /// The runtime cannot borrow strings, so those are copied. The copies must be kept for the run.
    #[inline]
    fn fill<'a>(
        &mut self,
        runtime: &Arc<Runtime>,
        api: Api<'a>,
        inputs: &[Input<impl Deref<Target = Value>>],
        fetches: &[Fetch],
    ) -> Result<Vec<Owned<'a, OrtValue>>> {
        self.names.clear();
        self.values.clear();
        self.wrappers.resize_with(self.wrappers.len().max(inputs.len() + fetches.len()), || None);
        let mut string_copies = Vec::new();
        for input in inputs {
            let value = match &input.feed {
                Feed::Value(value) if value.is_of(runtime) => value.as_raw(),
                Feed::Value(_) => bail!(ForeignValue, "a value belongs to another engine"),
                Feed::Tensor(tensor) if tensor.layout().dtype == EBB_STRING => {
                    let copy = copy_tensor(runtime, api, tensor)?;
                    let value = copy.get();
                    string_copies.push(copy);
                    value
                }
                Feed::Tensor(tensor) => self.wrap_next(runtime, api, tensor)?,
            };
            self.push(input.name, value);
        }
        for Fetch { name, buffer } in fetches {
            let value = match buffer.as_ref().map(OutputBuffer::view) {
                None => ptr::null_mut(),
                Some(view) if view.layout().dtype == EBB_STRING => {
                    bail!(InvalidArgument, "output {name:?}: a buffer cannot hold strings")
                }
                Some(view) => self.wrap_next(runtime, api, view)?,
            };
            self.push(name, value);
        }
        Ok(string_copies)
    }

    #[inline]
    fn push(&mut self, name: &CStr, value: *mut OrtValue) {
        self.names.push(name.as_ptr());
        self.values.push(value);
    }

    /// A value that points to the memory of `tensor`, for the next position.
    #[inline]
    fn wrap_next(&mut self, runtime: &Runtime, api: Api, tensor: &Tensor) -> Result<*mut OrtValue> {
        let slot = &mut self.wrappers[self.values.len()];
        if let Some(kept) = slot
            && kept.data == tensor.data()
            && kept.layout.borrow() == tensor.layout()
        {
            return Ok(kept.value);
        }
        let new = Wrapper::new(runtime, api, tensor)?;
        let value = new.value;
        if let Some(old) = slot.replace(new) {
            old.release(api);
        }
        Ok(value)
    }
}

impl Wrapper {
    fn new(runtime: &Runtime, api: Api, tensor: &Tensor) -> Result<Self> {
        let Layout { dtype, shape } = tensor.layout();
        let value = wrap_tensor(runtime, api, tensor)?.into_raw();
        Ok(Self { layout: OwnedLayout { dtype, shape: shape.into() }, data: tensor.data(), value })
    }

    fn release(self, api: Api) {
        // SAFETY: the value is this wrapper's own. Releasing it does not touch the memory, which may be gone.
        unsafe { function!(api.table(), ReleaseValue)(self.value) };
    }
}

/// The runtime leaves the buffer of an output that is just an input unwritten.
fn fill_if_input(
    name: &CStr,
    buffer: &OutputBuffer,
    inputs: &[Input<impl Deref<Target = Value>>],
) -> Result<()> {
    let input = match inputs.iter().find(|input| input.name == name).map(|input| &input.feed) {
        None => return Ok(()),
        Some(Feed::Tensor(tensor)) => *tensor,
        Some(Feed::Value(value)) => value.tensor()?,
    };
    if !buffer.copy_from(&input) {
        bail!(InvalidArgument, "output {name:?} is {input}, but its buffer is {}", buffer.view());
    }
    Ok(())
}
