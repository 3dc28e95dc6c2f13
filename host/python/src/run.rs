//! One run: from Python's arguments to a request, and from its outputs to a list.

use crate::arrays::Array;
use crate::errors::{OrRaise, exception};
use crate::feed::Feed;
use crate::interrupt;
use crate::outputs::copy_output;
use crate::switch::Switch;
use ebb_host::{CancelToken, Engine, Error, ErrorKind, Model, Outputs, Port, Request};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use smallvec::SmallVec;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// LoRA weights in one model's engine.
#[pyclass(frozen, module = "ebb._native")]
pub struct Adapter(pub ebb_host::Adapter);

/// `ebb._forms.Extras`.
#[derive(Default, FromPyObject)]
pub struct Extras<'py> {
    timeout: Option<f64>,
    ignores_interrupts: bool,
    settings: Vec<(String, String)>,
    adapters: Vec<Bound<'py, Adapter>>,
    /// Outputs, with the forms that they are to be written to.
    buffers: Vec<(String, Bound<'py, PyAny>)>,
}

/// What runs are made on.
pub struct Target {
    pub engine: Engine,
    pub model: Model,
    /// A token that has not been cancelled, which spares the next run a new one. A run takes it while it lasts.
    spare_token: Mutex<Option<CancelToken>>,
}

type Inputs<'py> = SmallVec<[(Bound<'py, PyString>, Feed<'py>); 4]>;

/// An output's memory, which is writable, and overlaps no other and no input but `input`.
struct Destination<'a, 'py> {
    output: &'a str,
    array: Array<'py>,
    /// The input that is this very tensor, and so is updated in place.
    input: Option<Bound<'py, PyString>>,
}

impl Target {
    pub fn new(engine: Engine, model: Model) -> Self {
        Self { engine, model, spare_token: Mutex::default() }
    }

    /// Gives the outputs that are named, or else all, with `None` for one that has a buffer.
    pub fn run<'py>(
        &self,
        output_names: &[Bound<'py, PyString>],
        feed: &Bound<'py, PyDict>,
        convert: &Bound<'py, PyAny>,
        switch: Option<&Switch>,
        extras: &Extras<'py>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = feed.py();
        let mut inputs = self.read_inputs(feed, convert)?;
        let destinations = self.read_buffers(&extras.buffers, &mut inputs)?;
        let has_buffer = |port: &Port| destinations.iter().any(|destination| destination.output == port.name);
        let ports = self.choose_outputs(output_names)?;

        let mut request = self.model.request();
        for (name, input) in &inputs {
            request.input(name.to_str()?, input.as_input().or_raise(py)?);
        }
        for (position, port) in ports.iter().enumerate() {
            let is_repeated = ports[..position].iter().any(|earlier| std::ptr::eq(*earlier, *port));
            if !is_repeated && !has_buffer(port) {
                request.output(&port.name);
            }
        }
        for Destination { output, array, input } in &destinations {
            // SAFETY: `read_buffers` has found it writable, and has left nothing else in this run that overlaps it. Other
            // runs are the program's to keep from it; see `Array`.
            let buffer = unsafe { array.buffer() }.or_raise(py)?;
            match input {
                Some(input) => request.in_place(input.to_str()?, output, buffer),
                None => request.output_into(output, buffer),
            };
        }
        let outputs = self.perform(py, request, switch, extras)?;

        let list = PyList::empty(py);
        for port in ports {
            list.append(if has_buffer(port) { None } else { Some(copy_output(py, &outputs, port)?) })?;
        }
        Ok(list)
    }

    /// `convert` gives the form of whatever is no plain array. As in onnxruntime, `None` leaves an input out.
    fn read_inputs<'py>(
        &self,
        feed: &Bound<'py, PyDict>,
        convert: &Bound<'py, PyAny>,
    ) -> PyResult<Inputs<'py>> {
        // Another thread may change the dictionary while `convert` runs.
        let given: SmallVec<[_; 4]> = feed.iter().filter(|(_, value)| !value.is_none()).collect();
        let mut inputs = Inputs::new();
        for (name, value) in given {
            let name = name.cast_into::<PyString>()?;
            if let Some(plain) = Feed::plain(&value) {
                inputs.push((name, plain));
            } else if let Some(form) = convert.call1((&name, value))?.extract()? {
                inputs.push((name, Feed::of_form(&self.engine, &form)?));
            }
        }
        Ok(inputs)
    }

    /// An input that is updated in place moves from `inputs` to its destination.
    fn read_buffers<'a, 'py>(
        &self,
        buffers: &'a [(String, Bound<'py, PyAny>)],
        inputs: &mut Inputs<'py>,
    ) -> PyResult<Vec<Destination<'a, 'py>>> {
        let mut destinations = Vec::<Destination>::new();
        for (output, form) in buffers {
            let refuse =
                |why| exception(form.py(), ErrorKind::InvalidArgument, &format!("output {output:?} {why}"));
            let Feed::Array(array) = Feed::of_form(&self.engine, form)? else {
                return Err(refuse("can be written only to a tensor of numbers"));
            };
            array.check_writable()?;
            let is_same =
                |(_, input): &(_, Feed)| input.as_array().is_some_and(|input| input.is_same_tensor(&array));
            let input = inputs.iter().position(is_same).map(|index| inputs.remove(index).0);

            let own = array.addresses();
            let read = inputs.iter().filter_map(|(_, input)| input.as_array());
            let mut others =
                read.chain(destinations.iter().map(|earlier| &earlier.array)).map(Array::addresses);
            if others.any(|other| own.start.max(other.start) < own.end.min(other.end)) {
                return Err(refuse(
                    "overlaps another tensor. It may be the very same tensor as one input, and no more",
                ));
            }
            destinations.push(Destination { output, array, input });
        }
        Ok(destinations)
    }

    fn choose_outputs(&self, names: &[Bound<'_, PyString>]) -> PyResult<SmallVec<[&Port; 4]>> {
        let info = self.model.info();
        if names.is_empty() {
            return Ok(info.outputs.iter().collect());
        }
        let find = |name: &Bound<'_, PyString>| {
            info.output(name.to_str()?).ok_or_else(|| {
                let known: Vec<_> = info.outputs.iter().map(|port| &port.name).collect();
                let message = format!("the model has no output \"{name}\"; its outputs are {known:?}");
                exception(name.py(), ErrorKind::InvalidArgument, &message)
            })
        };
        names.iter().map(find).collect()
    }

    /// Runs the request without the GIL.
    fn perform<'a>(
        &self,
        py: Python<'_>,
        request: Request<'a>,
        switch: Option<&Switch>,
        extras: &'a Extras<'_>,
    ) -> PyResult<Outputs> {
        let may_be_stopped = switch.is_some() || interrupt::is_main_thread();
        let token = may_be_stopped.then(|| self.take_token()).transpose().or_raise(py)?;

        // Moving the request shortens its lifetime, so that it can borrow the token.
        let mut request = request;
        if let Some(token) = &token {
            request.token(token);
        }
        if let Some(seconds) = extras.timeout {
            request.timeout(
                Duration::try_from_secs_f64(seconds)
                    .map_err(|error| PyValueError::new_err(error.to_string()))?,
            );
        }
        for (key, value) in &extras.settings {
            request.setting(key, value);
        }
        for adapter in &extras.adapters {
            request.adapter(&adapter.get().0);
        }

        let mut run =
            || interrupt::detach(py, token.as_ref().filter(|_| !extras.ignores_interrupts), || request.run());
        let (watched, is_terminated) = match switch.zip(token.as_ref()) {
            Some((switch, token)) => switch.guard(token, run),
            None => (run(), false),
        };
        let mut watched = watched?;
        if is_terminated {
            let why = "the run was stopped, since its RunOptions have terminate set";
            watched.outcome = Err(Error::new(ErrorKind::Cancelled, why));
        } else if token.is_some() && !watched.heard_signal {
            drop(request);
            *self.spare_token() = token;
        }
        // A run that is stopped halfway may have written over an input.
        let may_repeat = extras.buffers.is_empty();
        watched.or_raise(py, may_repeat)
    }

    fn take_token(&self) -> ebb_host::Result<CancelToken> {
        let spare = self.spare_token().take();
        spare.map_or_else(|| self.model.cancel_token(), Ok)
    }

    fn spare_token(&self) -> MutexGuard<'_, Option<CancelToken>> {
        self.spare_token.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
