//! What the library has opened and not closed, such as streams, so that it can be closed for it.

use crate::locals::Destructor;
use ebb_guest::lock;
use std::ffi::c_void;
use std::sync::Mutex;

#[derive(Default)]
pub struct Loans(Mutex<Vec<Destructor>>);

impl Loans {
    /// # Safety
    /// Unless its object is removed first, `close` is sound to run on any thread once the library has stopped.
    pub unsafe fn add(&self, close: Destructor) {
        lock(&self.0).push(close);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }

    /// False if `object` is not listed.
    pub fn remove(&self, object: *mut c_void) -> bool {
        let mut loans = lock(&self.0);
        let index = loans.iter().rposition(|close| close.object == object);
        index.map(|index| loans.swap_remove(index)).is_some()
    }
}

impl Drop for Loans {
    fn drop(&mut self) {
        for Destructor { function, object } in lock(&self.0).drain(..) {
            // SAFETY: the library has stopped without closing it, which is the case that `add` was promised.
            unsafe { function(object) };
        }
    }
}
