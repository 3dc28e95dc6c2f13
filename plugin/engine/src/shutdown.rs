//! The end of an engine.

use crate::engine::Engine;
use ebb_guest::lock;
use ebb_ort::Holder;
use std::mem;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

/// Says that the engine is about to end, before what is left in it is released.
pub fn prepare(engine: &Engine) {
    // With an operator library the engine may have to stay, and so should give its memory back piece by piece.
    if engine.runtime.operator_libraries().is_empty() {
        engine.capsule().skip_frees();
    }
}

/// Drops an engine that has no call and no handle left.
///
/// One whose runtime an operator library may still call stays, until a later shutdown finds that it no longer can.
pub fn end(engine: Arc<Engine>) {
    let libraries = engine.runtime.operator_libraries();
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
