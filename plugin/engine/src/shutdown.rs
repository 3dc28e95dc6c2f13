//! Shutting an engine down.

use crate::engine::Engine;
use crate::gate::ClosedGate;
use ebb_guest::lock;
use ebb_ort::Holder;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// Stops and awaits the engine's calls, has the caller release all that it holds of the engine, and drops it.
///
/// An engine whose runtime an operator library may still call stays, until a later shutdown finds that it no
/// longer can.
pub fn shut_down(engine: Arc<Engine>, gate: ClosedGate<'_>, release_all: impl FnOnce()) {
    engine.operations.close();
    gate.wait_until_empty();
    // With an operator library the engine may have to stay, and so should give its memory back piece by piece.
    let libraries = engine.runtime.operator_libraries();
    if libraries.is_empty() {
        engine.capsule().skip_frees();
    }
    release_all();
    debug_assert_eq!(Arc::strong_count(&engine), 1, "something still holds the engine");

    if libraries.close() && engine.capsule().has_added_libraries() {
        engine.capsule().wait_for_threads();
    }
    match libraries.holder() {
        // On this thread, so that it is gone when its shutdown returns.
        None => drop(engine),
        Some(holder) => {
            engine.capsule().enter(|_| warn_of(holder));
            lock(&LINGERING).push(engine);
        }
    }
    drop_engines_that_no_library_holds();
}

fn warn_of(holder: Holder) {
    match holder {
        Holder::SystemLibrary(library) => tracing::warn!(
            "operator library {library:?} is still loaded, so the runtime and the plugin stay too; \
             if nobody else has it open, build it with -fno-gnu-unique"
        ),
        Holder::Thread => tracing::warn!(
            "a thread of an operator library is still running, so the runtime and the plugin stay too; \
             the library should end its threads from a destructor"
        ),
    }
}

/// Engines that are shut down, and wait for an operator library to let go.
static LINGERING: Mutex<Vec<Arc<Engine>>> = Mutex::new(Vec::new());

fn drop_engines_that_no_library_holds() {
    static SHUTDOWNS: AtomicUsize = AtomicUsize::new(0);
    let mut shutdowns_seen = SHUTDOWNS.fetch_add(1, SeqCst) + 1;
    loop {
        // The engines leave the list while they are looked at, as no lock may be held in the system linker.
        let mut engines = mem::take(&mut *lock(&LINGERING));
        engines.retain(|engine| engine.runtime.operator_libraries().holder().is_some());
        lock(&LINGERING).append(&mut engines);
        // A shutdown that came meanwhile may have unloaded their library, and has not seen them.
        let shutdowns = SHUTDOWNS.load(SeqCst);
        if shutdowns == shutdowns_seen {
            return;
        }
        shutdowns_seen = shutdowns;
    }
}
