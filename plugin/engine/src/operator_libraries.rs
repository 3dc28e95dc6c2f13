//! The operator libraries that an engine's runtime has been handed to.
//!
//! The system linker loads them, and they may keep pointers into the runtime and use them in their destructors.

use ebb_guest::lock;
use ebb_sys::linker::Library;
use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

#[derive(Default)]
pub struct OperatorLibraries(Mutex<BTreeSet<CString>>);

fn is_loaded(path: &CStr) -> bool {
    Library::already_loaded(path).is_some_and(|library| library.defines(c"RegisterCustomOps"))
}

impl OperatorLibraries {
    /// Called after each registration, since even one that failed may have kept pointers into the runtime.
    pub fn note(&self, path: &CStr) {
        if is_loaded(path) {
            lock(&self.0).insert(path.into());
        }
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// One that the system has not unloaded.
    pub fn still_loaded(&self) -> Option<CString> {
        // The lock is not held while the system linker is asked, which takes its own.
        let paths = lock(&self.0).clone();
        paths.into_iter().find(|path| is_loaded(path))
    }
}
