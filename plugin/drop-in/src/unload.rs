//! The library's destructor.
//!
//! At `dlclose` it ends the engine, with all that the host has left in it. At `exit` it leaves everything as it is, since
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
    let is_exit = ebb_sys::exit::runs_this_destructor();
    let _ = ebb_guest::call_as_is(|context| {
        catch_panic(|| match Instance::get(context) {
            Some(instance) if is_exit => sessions::report_at_exit(instance),
            // SAFETY: a host makes no call of a library that it is unloading.
            _ => unsafe { end(context) },
        })
        .is_ok()
    });
}

/// # Safety
/// No call of the host's is under way or will be made, except on the workers that it has started for the runtime.
unsafe fn end(context: &Context) {
    let Some(instance) = Instance::get(context) else { return };
    Instance::begin_unloading();
    let engine = instance.engine.clone();
    ebb_engine::end_hosted(engine, |engine| {
        sessions::release_all(instance);
        options::forget_all();
        // SAFETY: the thread is in the capsule, and the sessions have gone.
        engine.capsule().enter(|_| unsafe { environment::release_all(engine) });
        // SAFETY: `instance` is not used again, and the workers that had it have been joined with their pools.
        drop(unsafe { Instance::take() });
    });
}
