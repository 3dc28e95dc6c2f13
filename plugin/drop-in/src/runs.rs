//! Runs, which are charged to their model and held to the limit.

use crate::sessions;
use crate::thunks::{Call, SUCCESS, Word};
use ebb_guest::lock;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The run options that ask for free memory to be given back after each run.
static TRIMMING: Mutex<BTreeSet<Word>> = Mutex::new(BTreeSet::new());
/// Whether any ever has, which spares most hosts the lock.
static IS_ANY_TRIMMING: AtomicBool = AtomicBool::new(false);

/// For the entries that work on the session that is their first argument, and whose second is options.
pub unsafe fn run(call: &Call) -> Word {
    // SAFETY: the call is forwarded once.
    let forward = || unsafe { call.forward() };
    let Some(loaded) = sessions::find(call.word(0)) else { return forward() };
    let (status, shortage) = loaded.model.watch(call.context, forward);
    if IS_ANY_TRIMMING.load(Relaxed) && lock(&TRIMMING).contains(&call.word(1)) {
        call.instance.engine.trim();
    }
    // A run that has passed the limit and still ended has given the host its outputs.
    let Some(shortage) = shortage.filter(|_| status != SUCCESS) else { return status };
    // SAFETY: the runtime's status, which says only that an allocation failed, is not returned.
    unsafe { call.discard(status) };
    call.fail(shortage.message())
}

/// The runtime fails a run that asks it to shrink an arena, since a lean session has none. The heap is trimmed instead.
pub unsafe fn add_setting(call: &Call) -> Word {
    // SAFETY: the arguments are options, a key and a value.
    let (key, value) = unsafe { (call.text(1), call.text(2)) };
    let Some(devices) = value.filter(|_| key == Some(c"memory.enable_memory_arena_shrinkage")) else {
        // SAFETY: the call is forwarded once.
        return unsafe { call.forward() };
    };
    let mut trimming = lock(&TRIMMING);
    match devices.is_empty() {
        true => trimming.remove(&call.word(0)),
        false => trimming.insert(call.word(0)),
    };
    IS_ANY_TRIMMING.store(true, Relaxed);
    SUCCESS
}

pub unsafe fn release_options(call: &Call) -> Word {
    if IS_ANY_TRIMMING.load(Relaxed) {
        lock(&TRIMMING).remove(&call.word(0));
    }
    // SAFETY: the call is forwarded once.
    unsafe { call.forward() }
}
