//! Reads the inputs, outputs and options of a run.

use crate::arguments::{read_each, settings, text};
use crate::handles::{Call, Kind};
use ebb_ffi::*;
use engine::{Error, Feed, Fetch, Input, OutputBuffer, Result, RunOptions, Tensor, bail};
use std::sync::Arc;
use std::time::Duration;

/// `value` is what the input's handle stands for, if it has one.
///
/// # Safety
/// Each pointer in `input` is null or what it is declared as, and outlives the result.
#[inline]
pub unsafe fn read_input<'a, V>(input: &ebb_input, value: Option<&'a Arc<V>>) -> Result<Input<'a, V>> {
    // SAFETY: it is null or a C string.
    let name = unsafe { text(input.name, "an input's name") }?;
    let feed = match value {
        Some(value) => Feed::Value(&**value),
        // SAFETY: the tensor's pointers are null or valid.
        None => match unsafe { Tensor::new(&input.tensor) } {
            Ok(tensor) => Feed::Tensor(tensor),
            Err(error) => return Err(Error::from(error).about(format_args!("input {name:?}"))),
        },
    };
    Ok(Input { name, feed })
}

/// # Safety
/// Each pointer in `output` is null or what it is declared as, and outlives the result.
#[inline]
pub unsafe fn read_output<'a>(output: &ebb_output) -> Result<Fetch<'a>> {
    // SAFETY: it is null or a C string.
    let name = unsafe { text(output.name, "an output's name") }?;
    if output.buffer.dtype == 0 && output.buffer.data.is_null() {
        return Ok(Fetch { name, buffer: None });
    }
    // SAFETY: the buffer's pointers are null or valid, and the caller lends its data for writing.
    match unsafe { OutputBuffer::new(&output.buffer) } {
        Ok(buffer) => Ok(Fetch { name, buffer: Some(buffer) }),
        Err(error) => Err(Error::from(error).about(format_args!("the buffer of output {name:?}"))),
    }
}

/// All but the outputs.
///
/// # Safety
/// Each pointer in `given` is null or what it is declared as, and outlives the result.
#[inline]
pub unsafe fn read_options<'a, A: Kind>(call: &Call, given: &ebb_run_options) -> Result<RunOptions<'a, A>> {
    if given.flags & !EBB_RUN_IN_PLACE != 0 {
        bail!(
            Unsupported,
            "the run's flags are {:#x}, and this plugin knows only EBB_RUN_IN_PLACE",
            given.flags
        );
    }
    let mut options = RunOptions {
        token: call.token(given.token.id)?,
        timeout: (given.timeout_ms != 0).then(|| Duration::from_millis(given.timeout_ms.into())),
        in_place: given.flags == EBB_RUN_IN_PLACE,
        settings: Vec::new(),
        adapters: Vec::new(),
    };
    if given.setting_count != 0 || given.adapter_count != 0 {
        // SAFETY: both lists have the lengths given, and each key and value is null or a C string.
        unsafe {
            options.settings = settings(given.settings, given.setting_count)?;
            options.adapters =
                read_each(given.adapters, given.adapter_count, "adapters", |adapter| call.get(adapter.id))?;
        }
    }
    Ok(options)
}
