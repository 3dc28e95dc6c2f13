//! The runtime's environment, and the host's loggers.
//!
//! There is one environment at most, and the runtime counts references to it. So does this module, in order to
//! give back those that the host has not.

use crate::proxies::is_still_there;
use crate::thunks::{Call, SUCCESS, Word, thunk_if_plenty};
use ebb_engine::Engine;
use ebb_guest::lock;
use std::sync::Mutex;
use std::{mem, ptr};

/// The environment's address, once for each reference.
static REFERENCES: Mutex<Vec<Word>> = Mutex::new(Vec::new());

/// For the entries that give an environment through the argument `OUT`.
pub unsafe fn create<const OUT: usize>(call: &Call) -> Word {
    // SAFETY: the call is forwarded once, and that is the place of its answer.
    unsafe { count(call, call.forward(), OUT) }
}

/// The same, for those whose first argument is a logger.
pub unsafe fn create_with_logger<const OUT: usize>(call: &Call) -> Word {
    // SAFETY: the call is forwarded once, and that is the place of its answer.
    unsafe { count(call, forward_with_logger(call, 0), OUT) }
}

/// # Safety
/// `status` is that of `call`, which has given an environment through the argument `out` if it succeeded.
unsafe fn count(call: &Call, status: Word, out: usize) -> Word {
    if status == SUCCESS {
        // SAFETY: the runtime has just written its answer there.
        lock(&REFERENCES).push(unsafe { call.pointer::<Word>(out).read() });
        // A server may fork as soon as it has its global pools.
        call.instance.engine.capsule().wait_for_threads_to_start();
    }
    status
}

/// For the entry that gives session options a logger of their own.
pub unsafe fn set_logger(call: &Call) -> Word {
    // SAFETY: the second argument is null or a logger.
    unsafe { forward_with_logger(call, 1) }
}

/// # Safety
/// The argument at `place` is null or a logger, and the call has not been forwarded.
unsafe fn forward_with_logger(call: &Call, place: usize) -> Word {
    // SAFETY: the thunk stands for the logger, and `log` takes its calls.
    unsafe {
        match call.word(place) {
            0 => call.forward(),
            logger => call.forward_with(&[(place, thunk_if_plenty(logger, log))]),
        }
    }
}

/// The runtime's call of a logger. It makes that from a destructor, so an exception ends the process in any case.
unsafe fn log(call: &Call) -> Word {
    // SAFETY: the call is forwarded once.
    if is_still_there(call.function()) { unsafe { call.forward() } } else { 0 }
}

pub unsafe fn release(call: &Call) -> Word {
    let mut references = lock(&REFERENCES);
    if let Some(index) = references.iter().rposition(|&environment| environment == call.word(0)) {
        references.swap_remove(index);
    }
    let was_last = references.is_empty();
    drop(references);
    // SAFETY: the call is forwarded once.
    unsafe { call.forward() };
    if was_last {
        call.instance.engine.trim();
    }
    0
}

/// Ends the environment, and with it the workers of its global pools.
///
/// # Safety
/// The thread is in the engine's capsule, no session is left, and nothing uses the environment again.
pub unsafe fn release_all(engine: &Engine) {
    let references = mem::take(&mut *lock(&REFERENCES));
    for environment in references {
        // SAFETY: each reference is given back once, through an entry that every runtime has.
        unsafe {
            (&raw const (*engine.runtime().table()).ReleaseEnv).read()(ptr::with_exposed_provenance_mut(
                environment,
            ))
        };
    }
}

/// A provider from a library of its own would run outside the capsule, with drivers that never unload.
pub unsafe fn refuse_provider_library(call: &Call) -> Word {
    call.fail("Ebb's drop-in cannot run an execution provider from a library of its own")
}
