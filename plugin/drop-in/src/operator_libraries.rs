//! Libraries of custom operators.
//!
//! One that the capsule can link is part of it, and goes with it. Any other is left to the system linker, and is the
//! host's code. Both are registered from here and not by the runtime, so that they get the host's table.

use crate::instance::Instance;
use crate::options;
use crate::proxies::call_or_throw;
use crate::tables;
use crate::thunks::{Call, SUCCESS, Word};
use ebb_guest::{SelfReference, lock};
use ebb_ort::OPERATOR_ENTRY;
use ebb_sys::linker::{self, Library};
use std::ffi::{CStr, c_void};
use std::sync::Mutex;
use std::{mem, ptr};

/// Keeps the drop-in loaded while an operator library could call it afterwards: from its destructors, if the system
/// linker has loaded it and so would unload it later, or from a thread that it has detached.
static STAYING: Mutex<Option<SelfReference>> = Mutex::new(None);

fn stay_loaded(call: &Call) {
    // No lock may be held in the system linker.
    let reference = SelfReference::new(call.context);
    let _earlier = lock(&STAYING).replace(reference);
}

/// Follows a call that may have run the code of a private library. Once `dlclose` has begun, nothing can stop it.
pub fn stay_if_a_thread_is_detached(call: &Call) {
    let capsule = call.instance.engine.capsule();
    if !Instance::is_unloading() && capsule.has_detached_threads() && lock(&STAYING).is_none() {
        stay_loaded(call);
    }
}

/// `RegisterCustomOpsLibrary_V2`
pub unsafe fn register(call: &Call) -> Word {
    // SAFETY: the second argument is null or the library's name.
    let Some(name) = (unsafe { call.text(1) }) else { return call.fail("the library's name is null") };
    let library = match call.instance.engine.runtime().operator_libraries().open(call.context, name) {
        Ok(library) => library,
        Err(error) => return failed_to_load(call, name, &error.message),
    };
    if !library.is_private() {
        stay_loaded(call);
    }
    // SAFETY: the first argument is options, and that is the library's entry.
    let status = unsafe { call_entry(call, Some(library.entry()), OPERATOR_ENTRY) };
    // Even after a failure, the options may have some of its operators.
    options::note(call.word(0), |notes| notes.operator_libraries.push(library));
    stay_if_a_thread_is_detached(call);
    call.instance.engine.capsule().wait_for_threads_to_start();
    status
}

/// Follows a release, which may have ended the reason to stay, or made one.
pub fn after_release(call: &Call) {
    // Only a host's thread has a reference of its own during a call. Any other could be closing the last.
    if call.context.is_on_host_thread() {
        // No lock may be held in the system linker, so the reference is taken out meanwhile. A library that is opened
        // meanwhile puts a new one in.
        let reference = lock(&STAYING).take();
        let libraries = call.instance.engine.runtime().operator_libraries();
        match reference {
            Some(reference) if libraries.loaded_by_system().is_some() => {
                let _newer = lock(&STAYING).replace(reference);
            }
            unneeded => drop(unneeded),
        }
    }
    stay_if_a_thread_is_detached(call);
}

/// `RegisterCustomOpsLibrary`, whose caller gets the system linker's handle, and closes it.
pub unsafe fn register_and_give_handle(call: &Call) -> Word {
    // SAFETY: the arguments are options, the library's name, and the place for the handle. To name a library is to
    // trust its code.
    unsafe {
        let (Some(name), Some(out)) = (call.text(1), call.pointer::<*mut c_void>(2).as_mut()) else {
            return call.fail("the library's name or the place for its handle is null");
        };
        *out = ptr::null_mut();
        let library = match Library::open(name) {
            Ok(library) => mem::ManuallyDrop::new(library),
            Err(cause) => return failed_to_load(call, name, &cause.to_string()),
        };
        *out = library.as_raw();
        call_entry(call, library.find(OPERATOR_ENTRY), OPERATOR_ENTRY)
    }
}

/// `RegisterCustomOpsUsingFunction`
pub unsafe fn register_by_function(call: &Call) -> Word {
    // SAFETY: the arguments are options, and null or the name of a function like a library's entry.
    unsafe {
        let Some(name) = call.text(1) else { return call.forward() };
        call_entry(call, linker::find_symbol(&[], name, None), name)
    }
}

/// In the runtime's words, which clients look for.
fn failed_to_load(call: &Call, name: &CStr, cause: &str) -> Word {
    call.fail(format_args!("Failed to load library {} with error: {cause}", name.to_string_lossy()))
}

/// Has `entry` add its operators to the options that are the call's first argument.
///
/// If it throws, only the runtime can make the usual status of that. So it is called from inside `AllocatorAlloc`, the
/// plainest of the entries that call back inside a `try`.
unsafe fn call_entry(call: &Call, entry: Option<Word>, name: &CStr) -> Word {
    /// It starts as an `OrtAllocator` does.
    #[repr(C)]
    struct Registration {
        version: u32,
        allocate: unsafe extern "C-unwind" fn(*mut Self, usize) -> *mut Self,
        entry: Word,
        arguments: [Word; 4],
        status: Word,
    }

    unsafe extern "C-unwind" fn allocate(this: *mut Registration, _size: usize) -> *mut Registration {
        // SAFETY: the runtime passes the registration below, and this frame has nothing to drop.
        unsafe { (*this).status = call_or_throw((*this).entry, (*this).arguments) };
        this
    }

    let Some(entry) = entry else {
        return call.fail(format_args!("Failed to get symbol {}", name.to_string_lossy()));
    };
    let base = tables::as_the_host_knows(call.instance.engine.runtime().base().expose_provenance());
    let arguments = [call.word(0), base, 0, 0];
    let mut registration = Registration { version: 1, allocate, entry, arguments, status: SUCCESS };
    let mut block = ptr::null_mut();
    // SAFETY: the entry uses only the allocator's first function, and keeps nothing.
    let thrown = unsafe { runtime!(call, AllocatorAlloc((&raw mut registration).cast(), 1, &mut block)) };
    if thrown.0.is_null() { registration.status } else { thrown.0.expose_provenance() }
}
