//! Runs, which are charged to their model and held to the limit.

use crate::instance::Instance;
use crate::thunks::{Call, SUCCESS, Word};
use crate::{operator_libraries, sessions};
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
    let Some(loaded) = sessions::find(call.word(0)) else {
        // An operator library's destructor may try a session that the unloading has had to release before it.
        return if Instance::is_unloading() { call.fail("the runtime is being unloaded") } else { forward() };
    };
    let (status, shortage) = loaded.model.watch(call.context, forward);
    if loaded.has_libraries {
        operator_libraries::stay_if_a_thread_is_detached(call);
    }
    if IS_ANY_TRIMMING.load(Relaxed) && lock(&TRIMMING).contains(&call.word(1)) {
        call.instance.engine.trim();
    }
    // A run that has passed the limit and still ended has given the host its outputs.
    let Some(shortage) = shortage.filter(|_| status != SUCCESS) else { return status };
    // SAFETY: the runtime's status, which says only that an allocation failed, is not returned.
    unsafe { call.discard(status) };
    call.fail(shortage.message())
}

/// Whether the host has put an arena in the environment, for its sessions to share.
static HAS_SHARED_ARENA: AtomicBool = AtomicBool::new(false);

/// For the entries that do that, if their description of the memory asks for an arena.
pub unsafe fn register_arena(call: &Call) -> Word {
    // SAFETY: the call is forwarded once.
    let status = unsafe { call.forward() };
    HAS_SHARED_ARENA.fetch_or(status == SUCCESS, Relaxed);
    status
}

/// A run that asks for its arena to be shrunk has the heap trimmed. The runtime is told too only if there is an arena,
/// since it would fail the run otherwise, and a lean session has none of its own.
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
    drop(trimming);
    IS_ANY_TRIMMING.store(true, Relaxed);
    // SAFETY: the call is forwarded once.
    if HAS_SHARED_ARENA.load(Relaxed) { unsafe { call.forward() } } else { SUCCESS }
}

pub unsafe fn release_options(call: &Call) -> Word {
    if IS_ANY_TRIMMING.load(Relaxed) {
        lock(&TRIMMING).remove(&call.word(0));
    }
    // SAFETY: the call is forwarded once.
    unsafe { call.forward() }
}
