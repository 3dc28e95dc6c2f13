//! The entry points about engines and cancel tokens.

use crate::arguments::{list, optional_text, options, path, report, write_text};
use crate::entry::{enter, enter_for_handle, enter_from_anywhere};
use crate::handles::{self, Call, EngineObject, with};
use crate::info;
use crate::logger::Logger;
use crate::tokens::{self, TokenObject};
use ebb_ffi::*;
use ebb_guest::Context;
use engine::{Driver, Engine, Location, Scheduling, StartOptions, locate};
use std::ffi::c_char;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

pub unsafe extern "C" fn start(
    given: *const ebb_engine_options,
    out: *mut ebb_engine,
    error: *mut ebb_error,
) -> ebb_status {
    let start = |context: &Context| {
        // SAFETY: the caller passes null or options.
        let given = unsafe { options(given) }?;
        // SAFETY: the caller keeps its callback usable until shutdown returns, and it is called only by
        // `start`, by `shutdown`, and inside the gate that shutdown waits at.
        let logger = unsafe { Logger::new(&given) };
        // SAFETY: the options have null or a C string there.
        let runtime_path = unsafe { optional_text(given.runtime_path) }.map(path);
        // SAFETY: the options have a list of the length that they give.
        let cpus = unsafe { list(given.cpus, given.cpu_count, "cpus") }?.into();
        let options = StartOptions {
            driver: Driver::Ebb,
            threads: given.threads,
            runtime_path,
            memory_limit: given.memory_limit,
            scheduling: Scheduling { nice: given.thread_nice, cpus },
            log: logger.log.clone(),
        };
        let started = Engine::start(context, options);
        logger.deliver(context);
        handles::open(context, started?, logger)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "engine", error, start) }
}

pub unsafe extern "C" fn shutdown(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::shut_down(context, engine.id)) }
}

pub unsafe extern "C" fn engine_memory(
    engine: ebb_engine,
    out: *mut ebb_memory,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller gives null or room for the report.
    let fill =
        |_: &Call, object: &EngineObject| unsafe { report(out, "memory", || Ok(object.engine.memory())) };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, engine.id, fill)) }
}

pub unsafe extern "C" fn engine_info(
    engine: ebb_engine,
    out: *mut ebb_engine_info,
    error: *mut ebb_error,
) -> ebb_status {
    let fill = |_: &Call, object: &EngineObject| {
        let describe = || Ok(info::of_engine(&object.engine, &object.infos));
        // SAFETY: the caller gives null or room for the report.
        unsafe { report(out, "info", describe) }
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, engine.id, fill)) }
}

pub unsafe extern "C" fn trim(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    let trim = |_: &Call, object: &EngineObject| {
        object.engine.trim();
        Ok(())
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, engine.id, trim)) }
}

pub unsafe extern "C" fn reset_engine_peak(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    let reset = |_: &Call, object: &EngineObject| {
        object.engine.reset_peak();
        Ok(())
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, engine.id, reset)) }
}

pub unsafe extern "C" fn find_runtime(
    runtime_path: *const c_char,
    out: *mut ebb_runtime_location,
    error: *mut ebb_error,
) -> ebb_status {
    let find = |_: &Context| {
        // SAFETY: the caller passes null or a C string.
        let runtime_path = unsafe { optional_text(runtime_path) }.map(path);
        let Location { path, found } = locate(runtime_path)?;
        let mut location = ebb_runtime_location { found, ..ebb_runtime_location::default() };
        // SAFETY: the capacity is the array's own length.
        unsafe { write_text(location.path.as_mut_ptr(), location.path.len(), path.as_os_str().as_bytes()) };
        Ok(location)
    };
    // SAFETY: the caller gives null or room for the report and for the error.
    unsafe { enter(error, |context| report(out, "location", || find(context))) }
}

pub unsafe extern "C" fn create_token(
    engine: ebb_engine,
    out: *mut ebb_token,
    error: *mut ebb_error,
) -> ebb_status {
    let create = |call: &Call, _: &EngineObject| {
        let object = Arc::<TokenObject>::default();
        let id = call.insert(object.clone())?;
        object.list_as(id);
        Ok(id)
    };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "token", error, |context| with(context, engine.id, create)) }
}

pub unsafe extern "C" fn cancel(token: ebb_token, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter_from_anywhere(error, || tokens::cancel(token.id)) }
}

pub unsafe extern "C" fn release_token(token: ebb_token, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::release::<TokenObject>(context, token.id)) }
}
