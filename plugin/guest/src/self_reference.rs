//! The library's reference to itself.

use crate::context::{Context, with_current_context};
use crate::users::{USERS, User};
use ebb_sys::linker::Library;

/// Keeps the library loaded and its memory mapped, so that an early `dlclose` or an `exit` is harmless.
pub struct SelfReference {
    /// `None` if the system linker does not know the library by name.
    library: Option<Library>,
    _user: User<'static>,
}

impl SelfReference {
    /// Counts one more reference with the system linker.
    pub fn new(_inside: &Context) -> Self {
        Self { library: Library::own(), _user: USERS.add() }
    }
}

impl Drop for SelfReference {
    /// During a call the host holds a reference of its own. Outside one, this could be the last, and closing it
    /// would unmap the code that is running; so there it is kept for good.
    fn drop(&mut self) {
        if with_current_context(|context| context.is_none()) {
            std::mem::forget(self.library.take());
        }
    }
}
