//! The entries about results and values.

use super::arguments::{list, non_null, one, report, text};
use super::handles::{self, EngineEntry, Pass, with};
use super::{guard, guard_handle};
use crate::engine::{Engine, Held, Outputs};
use crate::error::Result;
use crate::ort::Tensor;
use ebb_ffi::*;
use std::ffi::c_char;
use std::sync::Arc;

unsafe fn view(held: &Held, out: *mut ebb_tensor) -> Result<()> {
    non_null(out, "tensor")?;
    // SAFETY: the terms of the ABI.
    held.value.tensor().map(|tensor| unsafe { out.write_unaligned(tensor.raw()) })
}

unsafe fn tensor<'a>(raw: *const ebb_tensor, name: &str) -> Result<Tensor<'a>> {
    // SAFETY: the terms of the ABI.
    unsafe { Tensor::new(one(raw, name)?).map_err(|error| error.about(name)) }
}

/// What the three create entries share.
unsafe fn create(
    engine: ebb_engine,
    value: *mut ebb_value,
    error: *mut ebb_error,
    make: impl FnOnce(&Pass, &Engine) -> Result<Arc<Held>>,
) -> ebb_status {
    let create = |pass: &Pass, entry: &EngineEntry| pass.insert(make(pass, &entry.engine)?);
    // SAFETY: the terms of the ABI.
    unsafe { guard_handle(value, "value", error, || with(engine.id, create)) }
}

pub unsafe extern "C" fn result_tensor(
    result: ebb_result,
    name: *const c_char,
    out: *mut ebb_tensor,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        let find = |_: &Pass, outputs: &Outputs| {
            let name = text(name, "name")?;
            view(outputs.get(name)?, out).map_err(|error| error.about(format_args!("output {name:?}")))
        };
        guard(error, || with(result.id, find))
    }
}

pub unsafe extern "C" fn result_value(
    result: ebb_result,
    name: *const c_char,
    value: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        let find = |pass: &Pass, outputs: &Outputs| pass.insert(outputs.get(text(name, "name")?)?.clone());
        guard_handle(value, "value", error, || with(result.id, find))
    }
}

pub unsafe extern "C" fn release_result(result: ebb_result, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || handles::release::<Outputs>(result.id)) }
}

pub unsafe extern "C" fn create_tensor(
    engine: ebb_engine,
    from: *const ebb_tensor,
    value: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { create(engine, value, error, |_, engine| engine.tensor(&tensor(from, "tensor")?)) }
}

pub unsafe extern "C" fn create_sequence(
    engine: ebb_engine,
    dtype: i32,
    elements: *const ebb_value,
    count: usize,
    value: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        create(engine, value, error, |pass, engine| {
            let held = list(elements, count, "elements")?.iter().map(|element| pass.get::<Held>(element.id));
            let held = held.collect::<Result<Vec<_>>>()?;
            engine.sequence(dtype, &held.iter().map(|held| &held.value).collect::<Vec<_>>())
        })
    }
}

pub unsafe extern "C" fn create_map(
    engine: ebb_engine,
    keys: *const ebb_tensor,
    values: *const ebb_tensor,
    value: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        create(engine, value, error, |_, engine| {
            engine.map(&tensor(keys, "keys")?, &tensor(values, "values")?)
        })
    }
}

pub unsafe extern "C" fn value_info(
    value: ebb_value,
    out: *mut ebb_value_info,
    error: *mut ebb_error,
) -> ebb_status {
    let describe = |held: &Held| {
        Ok(ebb_value_info { kind: held.value.kind, count: held.value.count()? as u64, ..Default::default() })
    };
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || with(value.id, |_, held| report(out, "info", || describe(held)))) }
}

pub unsafe extern "C" fn value_tensor(
    value: ebb_value,
    out: *mut ebb_tensor,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || with(value.id, |_, held| view(held, out))) }
}

pub unsafe extern "C" fn value_element(
    value: ebb_value,
    index: u64,
    element: *mut ebb_value,
    error: *mut ebb_error,
) -> ebb_status {
    let take = |pass: &Pass, held: &Held| pass.insert(pass.engine().element(held, index)?);
    // SAFETY: the terms of the ABI.
    unsafe { guard_handle(element, "element", error, || with(value.id, take)) }
}

pub unsafe extern "C" fn release_value(value: ebb_value, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || handles::release::<Held>(value.id)) }
}
