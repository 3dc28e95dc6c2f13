//! The entry points about results and values.

use crate::arguments::{list, non_null, one, report, text};
use crate::entry::{enter, enter_for_handle};
use crate::handles::{self, Call, EngineObject, Served, with};
use ebb_ffi::*;
use engine::{Error, NewValue, Outputs, Result, Tensor};
use std::ffi::c_char;

/// # Safety
/// `out` is null or writable.
unsafe fn write_view<E: Served>(call: &Call, value: &E::Value, out: *mut ebb_tensor) -> Result<()> {
    non_null(out, "tensor")?;
    let view = E::value_tensor(call.caller(), value)?.as_raw();
    // SAFETY: it is not null, so it is writable.
    unsafe { out.write_unaligned(view) };
    Ok(())
}

/// # Safety
/// `raw` is null or a tensor whose pointers are null or valid, for as long as the result is used.
unsafe fn read_tensor<'a>(raw: *const ebb_tensor, name: &str) -> Result<Tensor<'a>> {
    // SAFETY: it is null or a tensor, whose own pointers are null or valid.
    unsafe { Tensor::new(one(raw, name)?) }.map_err(|error| Error::from(error).about(name))
}

fn create<E: Served>(call: &Call, new: NewValue<E::Value>) -> Result<u64> {
    call.insert(call.engine::<E>().create_value(call.caller(), new)?)
}

pub unsafe extern "C" fn result_tensor<E: Served>(
    result: ebb_result,
    name: *const c_char,
    out: *mut ebb_tensor,
    error: *mut ebb_error,
) -> ebb_status {
    let view = |call: &Call, outputs: &Outputs<E::Value>| {
        // SAFETY: the caller passes null or a C string.
        let name = unsafe { text(name, "name") }?;
        let value = outputs.get(name)?;
        // SAFETY: the caller gives null or room for the view.
        unsafe { write_view::<E>(call, value, out) }
            .map_err(|error| error.about(format_args!("output {name:?}")))
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, result.id, view)) }
}

pub unsafe extern "C" fn result_value<E: Served>(
    result: ebb_result,
    name: *const c_char,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let share = |call: &Call, outputs: &Outputs<E::Value>| {
        // SAFETY: the caller passes null or a C string.
        let name = unsafe { text(name, "name") }?;
        call.insert(outputs.get(name)?.clone())
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, result.id, share)) }
}

pub unsafe extern "C" fn release_result<E: Served>(result: ebb_result, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<Outputs<E::Value>>(context, result.id)) }
}

pub unsafe extern "C" fn create_tensor<E: Served>(
    engine: ebb_engine,
    from: *const ebb_tensor,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let make = |call: &Call, _: &EngineObject| {
        // SAFETY: the caller passes null or a tensor.
        let tensor = unsafe { read_tensor(from, "tensor") }?;
        create::<E>(call, NewValue::Tensor(tensor))
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, engine.id, make)) }
}

pub unsafe extern "C" fn create_sequence<E: Served>(
    engine: ebb_engine,
    dtype: i32,
    elements: *const ebb_value,
    count: usize,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let make = |call: &Call, _: &EngineObject| {
        // SAFETY: the caller passes null or `count` handles.
        let handles = unsafe { list(elements, count, "elements") }?;
        let elements = handles.iter().map(|element| call.get(element.id)).collect::<Result<Vec<_>>>()?;
        create::<E>(call, NewValue::Sequence { dtype, elements })
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, engine.id, make)) }
}

pub unsafe extern "C" fn create_map<E: Served>(
    engine: ebb_engine,
    keys: *const ebb_tensor,
    values: *const ebb_tensor,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let make = |call: &Call, _: &EngineObject| {
        // SAFETY: the caller passes null or a tensor for each.
        let [keys, values] = unsafe { [read_tensor(keys, "keys")?, read_tensor(values, "values")?] };
        create::<E>(call, NewValue::Map { keys, values })
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, engine.id, make)) }
}

pub unsafe extern "C" fn value_info<E: Served>(
    value: ebb_value,
    out: *mut ebb_value_info,
    error: *mut ebb_error,
) -> ebb_status {
    let fill = |call: &Call, value: &E::Value| {
        let describe = || E::value_info(call.caller(), value);
        // SAFETY: the caller gives null or room for the report.
        unsafe { report(out, "info", describe) }
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, value.id, fill)) }
}

pub unsafe extern "C" fn value_tensor<E: Served>(
    value: ebb_value,
    out: *mut ebb_tensor,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller gives null or room for the view and for the error.
    unsafe {
        enter(error, |context| with(context, value.id, |call, value| write_view::<E>(call, value, out)))
    }
}

pub unsafe extern "C" fn value_element<E: Served>(
    value: ebb_value,
    index: u64,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let copy = |call: &Call, whole: &E::Value| create::<E>(call, NewValue::Element { whole, index });
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "element", error, |context| with(context, value.id, copy)) }
}

pub unsafe extern "C" fn release_value<E: Served>(value: ebb_value, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<E::Value>(context, value.id)) }
}
