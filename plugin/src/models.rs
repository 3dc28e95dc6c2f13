//! The entry points about a loaded model.

use crate::arguments::{list, non_null, options, report, write_text};
use crate::entry::{enter, enter_for_handle};
use crate::handles::{self, Call, ModelObject, Served, with};
use crate::info;
use crate::run_arguments::{read_input, read_options, read_output};
use ebb_ffi::*;
use ebb_sys::file::PATH_MAX;
use engine::{Few, RunRequest, bail};
use std::ffi::c_char;
use std::sync::Arc;

pub unsafe extern "C" fn run<E: Served>(
    model: ebb_model,
    inputs: *const ebb_input,
    count: usize,
    given: *const ebb_run_options,
    result: *mut ebb_result,
    error: *mut ebb_error,
) -> ebb_status {
    let wants_result = !result.is_null();
    let run = |call: &Call, object: &ModelObject<E>| {
        // SAFETY: the caller passes null or options.
        let given = unsafe { options(given) }?;
        // SAFETY: the caller passes null or `count` inputs.
        let inputs = unsafe { list(inputs, count, "inputs") }?;
        let is_value = |input: &ebb_input| input.value.id != 0;
        let mut values = Vec::<Arc<E::Value>>::new();
        for input in inputs.iter().filter(|input| is_value(input)) {
            values.push(call.get(input.value.id)?);
        }
        let mut values = values.iter();

        // SAFETY: what the options point to is valid until the entry point returns.
        let options = unsafe { read_options(call, &given) }?;
        let mut request = RunRequest { inputs: Few::new(), outputs: Few::new(), options };
        for input in inputs {
            let value = if is_value(input) { values.next() } else { None };
            // SAFETY: what an input points to is valid until the entry point returns.
            request.inputs.push(unsafe { read_input(input, value) }?);
        }
        // SAFETY: the options have a list of the length that they give.
        for output in unsafe { list(given.outputs, given.output_count, "outputs") }? {
            // SAFETY: what an output points to is valid until the entry point returns.
            request.outputs.push(unsafe { read_output(output) }?);
        }
        let all_have_buffers =
            || !request.outputs.is_empty() && request.outputs.iter().all(|fetch| fetch.buffer.is_some());
        if !wants_result && !all_have_buffers() {
            bail!(InvalidArgument, "result is NULL, but not every output has a buffer");
        }
        let outputs = E::run(call.caller(), &object.model, &mut request)?;
        if wants_result { call.insert(Arc::new(outputs)) } else { Ok(0) }
    };
    let mut unwanted = ebb_result::default();
    let out = if wants_result { result } else { &raw mut unwanted };
    // SAFETY: there is room for the handle, and the caller gives null or room for the error.
    unsafe { enter_for_handle(out, "result", error, |context| with(context, model.id, run)) }
}

pub unsafe extern "C" fn release_model<E: Served>(model: ebb_model, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<ModelObject<E>>(context, model.id)) }
}

pub unsafe extern "C" fn model_memory<E: Served>(
    model: ebb_model,
    out: *mut ebb_memory,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller gives null or room for the report.
    let fill = |call: &Call, object: &ModelObject<E>| unsafe {
        report(out, "memory", || E::model_memory(call.caller(), &object.model))
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, model.id, fill)) }
}

pub unsafe extern "C" fn model_info<E: Served>(
    model: ebb_model,
    out: *mut ebb_model_info,
    error: *mut ebb_error,
) -> ebb_status {
    let fill = |_: &Call, object: &ModelObject<E>| {
        let describe = || Ok(object.info.get_or_init(|| info::of_model(E::model_info(&object.model))).report);
        // SAFETY: the caller gives null or room for the report.
        unsafe { report(out, "info", describe) }
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, model.id, fill)) }
}

pub unsafe extern "C" fn reset_model_peak<E: Served>(model: ebb_model, error: *mut ebb_error) -> ebb_status {
    let reset = |call: &Call, object: &ModelObject<E>| E::reset_model_peak(call.caller(), &object.model);
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, model.id, reset)) }
}

pub unsafe extern "C" fn end_profiling<E: Served>(
    model: ebb_model,
    out: *mut c_char,
    capacity: usize,
    error: *mut ebb_error,
) -> ebb_status {
    let end = |call: &Call, object: &ModelObject<E>| {
        non_null(out, "path")?;
        if capacity < PATH_MAX {
            bail!(InvalidArgument, "capacity is {capacity}, and must be at least {PATH_MAX}");
        }
        let file = E::end_profiling(call.caller(), &object.model)?;
        // SAFETY: the caller gives `capacity` bytes at `out`, which is not null.
        unsafe { write_text(out, capacity, file.as_bytes()) };
        Ok(())
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, model.id, end)) }
}
