//! The library's destructor.
//!
//! At `dlclose` it ends the engine, with all that the host has left in it. At `exit` it leaves the engine as it is, since
//! other threads and later destructors may still call. So the runtime's own destructors do not run then.

use crate::instance::Instance;
use crate::{environment, options, sessions};
use ebb_guest::{Context, catch_panic};

// `ebb_guest`'s destructor has a priority that puts it after this one.
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = destructor;

extern "C" fn destructor() {
    if !Instance::has_started() {
        return;
    }
    let is_dlclose = ebb_sys::destructor::is_dlclose();
    // SAFETY: a host makes no call of a library that it is unloading.
    let work = |context: &Context| if is_dlclose { unsafe { unload(context) } } else { exit(context) };
    let _ = ebb_guest::call_as_is(|context| catch_panic(|| work(context)).is_ok());
}

fn exit(context: &Context) {
    let Some(instance) = Instance::get(context) else { return };
    sessions::report_at_exit(instance);
    // A library's destructors may have files to write. They run unless a session or options still have any library.
    instance.engine.runtime().operator_libraries().close();
}

/// # Safety
/// The host's own code is making no call and will make none, except on the workers that it has started for the runtime.
unsafe fn unload(context: &Context) {
    let Some(instance) = Instance::get(context) else { return };
    let engine = &instance.engine;
    Instance::begin_unloading();
    engine.capsule().skip_frees();

    // Operator libraries may own sessions and the environment, and use them in their destructors. So the destructors
    // come before the rest. But `close` runs them only when no options and no session hold a library.
    options::forget_all();
    sessions::release_those_with_libraries(instance);
    engine.runtime().operator_libraries().close();

    sessions::release_all(instance);
    // SAFETY: the thread is in the capsule, the sessions have gone, and the libraries have come to their end.
    engine.capsule().enter(|_| unsafe { environment::release_all(engine) });

    // The end of the engine would wait for ever for an idle thread that nothing joins, such as a worker of a leaked
    // training session. So the engine is left, and with it the memory that the thread sleeps in.
    engine.capsule().wait_for_threads();
    if !engine.capsule().has_running_threads() {
        // SAFETY: `instance` is not used again, and no other thread is in the capsule.
        drop(unsafe { Instance::take() });
    }
}
