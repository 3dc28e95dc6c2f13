//! The library's `stdout` and `stderr`.

use crate::error::{Error, Result};
use crate::log::Log;
use std::ffi::{c_char, c_void};
use std::sync::Arc;
use std::{io, ptr, slice};

/// `cookie_io_functions_t`
#[repr(C)]
struct StreamFunctions {
    read: *const c_void,
    write: unsafe extern "C" fn(*const c_void, *const u8, usize) -> isize,
    seek: *const c_void,
    close: *const c_void,
}

unsafe extern "C" {
    fn fopencookie(cookie: *const c_void, mode: *const c_char, functions: StreamFunctions)
    -> *mut libc::FILE;
}

unsafe extern "C" fn write(log: *const c_void, from: *const u8, len: usize) -> isize {
    // SAFETY: the cookie is the console's log, and libc passes `len` bytes of a buffer.
    let (log, text) = unsafe { (&*log.cast::<Log>(), slice::from_raw_parts(from, len)) };
    log.or_receiver(|log| log.print(text));
    len as isize
}

/// Whether a library that may print can have libc's own `name`.
pub fn is_replaced_only_to_silence(name: &str) -> bool {
    let plain = name.strip_prefix("__").and_then(|name| name.strip_suffix("_chk")).unwrap_or(name);
    matches!(
        plain,
        "stdout" | "stderr" | "write" | "writev" | "puts" | "putchar" | "putchar_unlocked" | "perror"
    ) || matches!(plain, "printf" | "vprintf" | "dprintf" | "vdprintf")
}

/// The stream that the library knows as `stdout` and `stderr`. What is written to it becomes log events.
pub struct Console {
    /// Boxed, since the library is given the variable's address.
    stream: Box<*mut libc::FILE>,
    _log: Arc<Log>,
}

// SAFETY: libc locks a stream for each use, and it may be closed on any thread.
unsafe impl Send for Console {}
// SAFETY: the variable is never changed, and libc locks the stream for each use.
unsafe impl Sync for Console {}

impl Console {
    pub fn open(log: &Arc<Log>) -> Result<Self> {
        let functions = StreamFunctions { read: ptr::null(), write, seek: ptr::null(), close: ptr::null() };
        // SAFETY: the stream is closed on drop, while `write` is still mapped and the log still held.
        let stream = unsafe { fopencookie(Arc::as_ptr(log).cast(), c"w".as_ptr(), functions) };
        if stream.is_null() {
            return Err(Error::while_trying("cannot create a stream")(io::Error::last_os_error()));
        }
        // Unbuffered, it never makes libc allocate, nor holds text for `exit` to flush.
        // SAFETY: the stream is open, and has not been used.
        unsafe { libc::setvbuf(stream, ptr::null_mut(), libc::_IONBF, 0) };
        Ok(Self { stream: Box::new(stream), _log: log.clone() })
    }

    /// The address of the stream.
    pub fn address(&self) -> usize {
        self.stream.addr()
    }

    /// The address of a `FILE *` variable.
    pub fn variable(&self) -> *const () {
        ptr::from_ref(&*self.stream).cast()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // SAFETY: the stream is open, and the library that used it has stopped or never started.
        unsafe { libc::fclose(*self.stream) };
    }
}
