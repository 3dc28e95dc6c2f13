//! Runs whose outputs stay in a device's memory. `Run` would copy each to the CPU's.

use crate::api::Api;
use crate::error::{Result, bail};
use crate::run::{Feed, Fetch, Input, Runner};
use crate::session::Session;
use crate::value::{Value, copy_tensor, is_of_device, wrap_tensor};
use ebb_ffi::EBB_STRING;
use ort_sys::{OrtIoBinding, OrtMemoryInfo, OrtValue};
use std::ffi::CStr;
use std::ops::Deref;
use std::{ptr, slice};

/// The device on which a session makes one of its outputs. It is valid for as long as that session.
#[derive(Clone, Copy)]
pub struct Device(*const OrtMemoryInfo);

// SAFETY: it points to a description that never changes.
unsafe impl Send for Device {}

impl Device {
    /// `None` if the output is made on the CPU, or the runtime is too old to say.
    pub fn of_output(session: &Session, name: &CStr) -> Result<Option<Self>> {
        let runtime = session.runtime();
        if !runtime.is_at_least(23) {
            return Ok(None);
        }
        let outputs = session.outputs()?;
        let Some(index) = outputs.iter().position(|port| *port.name == *name) else { return Ok(None) };
        let mut places = vec![ptr::null(); outputs.len()];
        // SAFETY: the table has the entry, and the list has a place for each output. Each is then the session's.
        runtime.enter(|api| unsafe {
            call!(api, SessionGetMemoryInfoForOutputs(session.as_raw(), places.as_mut_ptr(), places.len()))?;
            Ok(Some(places[index]).filter(|&place| !place.is_null() && is_of_device(api, place)).map(Self))
        })
    }
}

/// Like [`Session::run`], but a fetch that has a device in `devices` stays on that. The runner has no adapter.
///
/// # Safety
/// The devices are of this session.
pub unsafe fn run(
    session: &Session,
    runner: &Runner,
    inputs: &[Input<impl Deref<Target = Value>>],
    fetches: &[Fetch],
    devices: &[Option<Device>],
    keep: impl FnMut(usize, Value),
) -> Result<()> {
    let runtime = session.runtime();
    assert!(runner.is_of(runtime) && devices.len() == fetches.len());
    // The runtime copies an input to the device as it is bound, so each run needs a binding of its own.
    // SAFETY: the binding is this session's, and is released before any memory that it points to is. The runtime copies
    // the names, and shares the values.
    runtime.enter(|api| unsafe {
        let binding = own!(api, CreateIoBinding(session.as_raw()), ReleaseIoBinding)?;
        let binding = binding.get();
        for Input { name, feed } in inputs {
            let bind = |value: *mut OrtValue| call!(api, BindInput(binding, name.as_ptr(), value));
            match feed {
                Feed::Tensor(strings) if strings.layout().dtype == EBB_STRING => {
                    bind(copy_tensor(runtime, api, strings)?.get())
                }
                Feed::Tensor(tensor) => bind(wrap_tensor(runtime, api, tensor)?.get()),
                Feed::Value(value) if value.is_of(runtime) => bind(value.as_raw()),
                Feed::Value(_) => bail!(ForeignValue, "a value belongs to another engine"),
            }?;
        }
        for (Fetch { name, buffer }, device) in fetches.iter().zip(devices) {
            match buffer {
                Some(buffer) => call!(
                    api,
                    BindOutput(binding, name.as_ptr(), wrap_tensor(runtime, api, buffer.view())?.get())
                ),
                None => call!(
                    api,
                    BindOutputToDevice(
                        binding,
                        name.as_ptr(),
                        device.map_or(runtime.cpu(), |device| device.0)
                    )
                ),
            }?;
        }
        call!(api, SynchronizeBoundInputs(binding))?;
        call!(api, RunWithBinding(session.as_raw(), runner.options(), binding))?;
        call!(api, SynchronizeBoundOutputs(binding))?;
        runner.take_outputs(api, &new_outputs(session, api, binding, fetches)?, inputs, fetches, keep)
    })
}

/// A new value for each fetch that has no buffer, and null for the others.
///
/// # Safety
/// `binding` is the session's, has these fetches in this order, and has been run.
unsafe fn new_outputs(
    session: &Session,
    api: Api,
    binding: *mut OrtIoBinding,
    fetches: &[Fetch],
) -> Result<Vec<*mut OrtValue>> {
    let runtime = session.runtime();
    let mut list = ptr::null_mut();
    // SAFETY: the list is from the default allocator, and has a new value for each fetch, of which there is at least one.
    unsafe {
        let count = get!(api, GetBoundOutputValues(binding, runtime.default_allocator(), &raw mut list))?;
        let mut outputs = slice::from_raw_parts(list, count).to_vec();
        runtime.free(api, list);
        for (output, _) in outputs.iter_mut().zip(fetches).filter(|(_, fetch)| fetch.buffer.is_some()) {
            function!(api.table(), ReleaseValue)(std::mem::take(output));
        }
        Ok(outputs)
    }
}
