//! The entry points about results and values.

use crate::arguments::{list, non_null, one, report, text};
use crate::entry::{enter, enter_for_handle};
use crate::handles::{self, Call, EngineObject, with};
use ebb_ffi::*;
use engine::{Error, HeldValue, Outputs, Result, Tensor};
use std::ffi::c_char;

/// # Safety
/// `out` is null or writable.
unsafe fn write_view(value: &HeldValue, out: *mut ebb_tensor) -> Result<()> {
    non_null(out, "tensor")?;
    let view = value.tensor()?.as_raw();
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

pub unsafe extern "C" fn result_tensor(
    result: ebb_result,
    name: *const c_char,
    out: *mut ebb_tensor,
    error: *mut ebb_error,
) -> ebb_status {
    let view = |_: &Call, outputs: &Outputs| {
        // SAFETY: the caller passes null or a C string.
        let name = unsafe { text(name, "name") }?;
        let value = outputs.get(name)?;
        // SAFETY: the caller gives null or room for the view.
        unsafe { write_view(value, out) }.map_err(|error| error.about(format_args!("output {name:?}")))
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, result.id, view)) }
}

pub unsafe extern "C" fn result_value(
    result: ebb_result,
    name: *const c_char,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let share = |call: &Call, outputs: &Outputs| {
        // SAFETY: the caller passes null or a C string.
        let name = unsafe { text(name, "name") }?;
        call.insert(outputs.get(name)?.clone())
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, result.id, share)) }
}

pub unsafe extern "C" fn release_result(result: ebb_result, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<Outputs>(context, result.id)) }
}

pub unsafe extern "C" fn create_tensor(
    engine: ebb_engine,
    from: *const ebb_tensor,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let create = |call: &Call, object: &EngineObject| {
        // SAFETY: the caller passes null or a tensor.
        let tensor = unsafe { read_tensor(from, "tensor") }?;
        call.insert(HeldValue::copy_of(call.caller(), &object.engine, &tensor)?)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, engine.id, create)) }
}

pub unsafe extern "C" fn create_sequence(
    engine: ebb_engine,
    dtype: i32,
    elements: *const ebb_value,
    count: usize,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let create = |call: &Call, object: &EngineObject| {
        // SAFETY: the caller passes null or `count` handles.
        let handles = unsafe { list(elements, count, "elements") }?;
        let elements = handles.iter().map(|element| call.get(element.id)).collect::<Result<Vec<_>>>()?;
        call.insert(HeldValue::sequence(call.caller(), &object.engine, dtype, &elements)?)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, engine.id, create)) }
}

pub unsafe extern "C" fn create_map(
    engine: ebb_engine,
    keys: *const ebb_tensor,
    values: *const ebb_tensor,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let create = |call: &Call, object: &EngineObject| {
        // SAFETY: the caller passes null or a tensor for each.
        let [keys, values] = unsafe { [read_tensor(keys, "keys")?, read_tensor(values, "values")?] };
        call.insert(HeldValue::map(call.caller(), &object.engine, &keys, &values)?)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "value", error, |context| with(context, engine.id, create)) }
}

pub unsafe extern "C" fn value_info(
    value: ebb_value,
    out: *mut ebb_value_info,
    error: *mut ebb_error,
) -> ebb_status {
    let fill = |_: &Call, value: &HeldValue| {
        let describe =
            || Ok(ebb_value_info { kind: value.kind(), count: value.count()? as u64, ..Default::default() });
        // SAFETY: the caller gives null or room for the report.
        unsafe { report(out, "info", describe) }
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, value.id, fill)) }
}

pub unsafe extern "C" fn value_tensor(
    value: ebb_value,
    out: *mut ebb_tensor,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller gives null or room for the view and for the error.
    unsafe { enter(error, |context| with(context, value.id, |_, value| write_view(value, out))) }
}

pub unsafe extern "C" fn value_element(
    value: ebb_value,
    index: u64,
    out: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let copy = |call: &Call, whole: &HeldValue| {
        call.insert(HeldValue::element_of(call.caller(), &call.tenant().engine(), whole, index)?)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "element", error, |context| with(context, value.id, copy)) }
}

pub unsafe extern "C" fn release_value(value: ebb_value, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<HeldValue>(context, value.id)) }
}
