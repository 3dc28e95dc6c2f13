//! The entry points about engines.

use crate::arguments::{list, optional_text, options, path, read_each, report, text, write_text};
use crate::entry::{enter, enter_for_handle};
use crate::handles::{self, Call, EngineObject, Served, with};
use crate::info;
use crate::logger::Logger;
use ebb_ffi::*;
use ebb_guest::Context;
use ebb_isolate::Isolated;
use engine::{
    Driver, Engine, Leased, Location, Pool, Result, Scheduling, StartOptions, Starter, Tenant, bail, locate,
};
use std::ffi::c_char;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

fn read_pool(pool: u32) -> Result<Option<Pool>> {
    match pool {
        0 => Ok(None),
        EBB_POOL_PER_MODEL => Ok(Some(Pool::PerModel)),
        EBB_POOL_PER_ENGINE => Ok(Some(Pool::PerEngine)),
        _ => bail!(InvalidArgument, "pool is {pool}, neither EBB_POOL_PER_MODEL nor EBB_POOL_PER_ENGINE"),
    }
}

fn read_isolation(isolation: u32) -> Result<bool> {
    match isolation {
        EBB_IN_PROCESS => Ok(false),
        EBB_OWN_PROCESS => Ok(true),
        _ => bail!(InvalidArgument, "isolation is {isolation}, neither EBB_IN_PROCESS nor EBB_OWN_PROCESS"),
    }
}

pub fn start_engine(context: &Context, options: &StartOptions) -> Result<Arc<dyn Leased>> {
    if options.is_isolated {
        Ok(Isolated::start(context, options)?)
    } else {
        Ok(Engine::start(context, options)?)
    }
}

/// Gives a new tenant its handle. `start` is called unless there is an engine to join.
///
/// # Safety
/// `given` is null or the caller's options.
pub unsafe fn open(context: &Context, given: *const ebb_engine_options, start: Starter) -> Result<u64> {
    // SAFETY: it is null or options.
    let given = unsafe { options(given) }?;
    // SAFETY: the caller keeps its callback usable until shutdown returns, and it is called only by
    // `start`, by `shutdown`, and inside the gate that shutdown waits at.
    let logger = unsafe { Logger::new(&given) };
    // SAFETY: the options have null or a C string there.
    let runtime_path = unsafe { optional_text(given.runtime_path) }.map(path);
    // SAFETY: the options have a list of the length that they give.
    let cpus = unsafe { list(given.cpus, given.cpu_count, "cpus") }?.into();
    // SAFETY: the options have null or a C string there.
    let share = unsafe { optional_text(given.share) };
    if share.is_some_and(|name| name.is_empty()) {
        bail!(InvalidArgument, "share is empty; give a name, or NULL for an engine of your own");
    }
    // SAFETY: the list has the length given, and each path is null or a C string.
    let provider_libraries = unsafe {
        read_each(given.provider_libraries, given.provider_library_count, "provider_libraries", |&library| {
            text(library, "a provider library's path")
        })
    }?;
    let options = StartOptions {
        driver: Driver::Ebb,
        threads: given.threads,
        runtime_path,
        memory_limit: given.memory_limit,
        scheduling: Scheduling { nice: given.thread_nice, cpus },
        pool: read_pool(given.pool)?,
        log: logger.log.clone(),
        is_isolated: read_isolation(given.isolation)?,
        provider_libraries: &provider_libraries,
        on_overrun: None,
    };
    let started = Tenant::start(context, share, &options, start);
    logger.deliver(context, || logger.log.take());
    handles::open(context, started?, logger)
}

pub unsafe extern "C" fn start(
    given: *const ebb_engine_options,
    out: *mut ebb_engine,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller passes null or options.
    let start =
        |context: &Context| unsafe { open(context, given, &mut |options| start_engine(context, options)) };
    // SAFETY: `ebb.h` forbids this on another thread of a child that was forked inside a call, until that has returned.
    unsafe { ebb_guest::restart_if_forked() };
    // SAFETY: the caller gives null or room for the handle and for the error.
    unsafe { enter_for_handle(out, "engine", error, start) }
}

pub unsafe extern "C" fn shutdown(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| handles::shut_down(context, engine.id)) }
}

pub unsafe extern "C" fn engine_memory<E: Served>(
    engine: ebb_engine,
    out: *mut ebb_memory,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the caller gives null or room for the report.
    let fill = |call: &Call, _: &EngineObject| unsafe {
        report(out, "memory", || call.engine::<E>().engine_memory(call.caller()))
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, engine.id, fill)) }
}

pub unsafe extern "C" fn engine_info<E: Served>(
    engine: ebb_engine,
    out: *mut ebb_engine_info,
    error: *mut ebb_error,
) -> ebb_status {
    let fill = |call: &Call, object: &EngineObject| {
        let describe = || Ok(info::of_engine(call.engine::<E>().engine_info(call.caller())?, &object.infos));
        // SAFETY: the caller gives null or room for the report.
        unsafe { report(out, "info", describe) }
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, engine.id, fill)) }
}

pub unsafe extern "C" fn trim<E: Served>(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    let trim = |call: &Call, _: &EngineObject| call.engine::<E>().trim(call.caller());
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, |context| with(context, engine.id, trim)) }
}

pub unsafe extern "C" fn reset_engine_peak<E: Served>(
    engine: ebb_engine,
    error: *mut ebb_error,
) -> ebb_status {
    let reset = |call: &Call, _: &EngineObject| call.engine::<E>().reset_engine_peak(call.caller());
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
