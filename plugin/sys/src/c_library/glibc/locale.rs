//! The calling thread's own locale, which hides the process's from it.

use std::ptr;

/// What `uselocale` takes: a locale, or the mark of a thread that follows the process's.
#[derive(Clone, Copy)]
pub struct Locale(libc::locale_t);

impl Locale {
    /// The C locale, which lasts for ever.
    #[inline]
    pub fn c() -> Self {
        // SAFETY: the name is a C string. For this one glibc gives a static object, so nothing fails or leaks.
        Self(unsafe { libc::newlocale(libc::LC_ALL_MASK, c"C".as_ptr(), ptr::null_mut()) })
    }

    /// Makes this the calling thread's locale, and gives the one before.
    ///
    /// # Safety
    /// It is not freed while the thread has it.
    #[inline]
    pub unsafe fn install(self) -> Self {
        // SAFETY: the value came from libc, and the caller keeps it alive.
        Self(unsafe { libc::uselocale(self.0) })
    }

    /// What libc knows it as.
    pub fn as_raw(self) -> libc::locale_t {
        self.0
    }
}
