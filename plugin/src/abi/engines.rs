//! The entries about engines and cancel tokens.

use super::arguments::{list, optional_text, options, path, report, write_text};
use super::handles::{self, EngineEntry, Logger, with};
use super::{guard, guard_handle, guard_with, info};
use crate::capsule::Policy;
use crate::capsule::log::Log;
use crate::capsule::process::Pin;
use crate::engine::{Engine, StartOptions, Token, locate};
use ebb_ffi::*;
use once_cell::race::OnceBox;
use std::ffi::c_char;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use tracing::Level;

pub unsafe extern "C" fn start(
    given: *const ebb_engine_options,
    engine: *mut ebb_engine,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        guard_handle(engine, "engine", error, || {
            let given = options(given)?;
            let level = match given.log_level {
                EBB_LOG_ERROR => Level::ERROR,
                0 | EBB_LOG_WARN => Level::WARN,
                EBB_LOG_INFO => Level::INFO,
                _ => Level::DEBUG,
            };
            let log = Arc::new(Log::new(given.log.map(|_| level)));
            let logger = Logger { log: log.clone(), callback: given.log, user: given.log_user as usize };
            let options = StartOptions {
                threads: given.threads,
                runtime_path: optional_text(given.runtime_path).map(path),
                memory_limit: given.memory_limit,
                policy: Policy {
                    nice: given.thread_nice,
                    cpus: list(given.cpus, given.cpu_count, "cpus")?.into(),
                },
                log,
            };
            let pin = Pin::new();
            let started = Engine::start(options, &pin);
            logger.deliver();
            handles::open(EngineEntry { engine: started?, info: OnceBox::new(), _pin: pin }, logger)
        })
    }
}

pub unsafe extern "C" fn shutdown(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || handles::shut_down(engine.id)) }
}

pub unsafe extern "C" fn engine_memory(
    engine: ebb_engine,
    memory: *mut ebb_memory,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        guard(error, || {
            with(engine.id, |_, entry: &EngineEntry| report(memory, "memory", || Ok(entry.engine.memory())))
        })
    }
}

pub unsafe extern "C" fn engine_info(
    engine: ebb_engine,
    out: *mut ebb_engine_info,
    error: *mut ebb_error,
) -> ebb_status {
    let describe = |entry: &EngineEntry| Ok(entry.info.get_or_init(|| info::of_engine(&entry.engine)).report);
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || with(engine.id, |_, entry| report(out, "info", || describe(entry)))) }
}

/// An entry that takes only an engine and cannot fail on a live one.
unsafe fn act(engine: ebb_engine, error: *mut ebb_error, action: fn(&Engine)) -> ebb_status {
    let act = |_: &_, entry: &EngineEntry| {
        action(&entry.engine);
        Ok(())
    };
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || with(engine.id, act)) }
}

pub unsafe extern "C" fn trim(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { act(engine, error, |engine| engine.capsule().trim(true)) }
}

pub unsafe extern "C" fn reset_engine_peak(engine: ebb_engine, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { act(engine, error, |engine| engine.capsule().reset_peak()) }
}

pub unsafe extern "C" fn find_runtime(
    option: *const c_char,
    out: *mut ebb_runtime_location,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        let find = || {
            let (library, found) = locate(optional_text(option).map(path), &Pin::new())?;
            let mut location = ebb_runtime_location { found, ..ebb_runtime_location::default() };
            write_text(location.path.as_mut_ptr(), location.path.len(), library.as_os_str().as_bytes());
            Ok(location)
        };
        guard(error, || report(out, "location", find))
    }
}

pub unsafe extern "C" fn create_token(
    engine: ebb_engine,
    token: *mut ebb_token,
    error: *mut ebb_error,
) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe {
        guard_handle(token, "token", error, || {
            with(engine.id, |pass, _: &EngineEntry| pass.insert(Arc::<Token>::default()))
        })
    }
}

pub unsafe extern "C" fn cancel(token: ebb_token, error: *mut ebb_error) -> ebb_status {
    let cancel = |pass: &handles::Pass, token: &Token| {
        pass.engine().cancel(token);
        Ok(())
    };
    // SAFETY: the terms of the ABI. It delivers no log, so a callback that calls it is never re-entered.
    unsafe { guard_with(true, error, || handles::with_quietly(token.id, cancel)?.1) }
}

pub unsafe extern "C" fn release_token(token: ebb_token, error: *mut ebb_error) -> ebb_status {
    // SAFETY: the terms of the ABI.
    unsafe { guard(error, || handles::release::<Token>(token.id)) }
}
