//! Turns what the library would print into log events.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::slice;

fn log(text: &[u8]) {
    let text = text.trim_ascii();
    if !text.is_empty() {
        tracing::warn!(target: "printed", "{}", String::from_utf8_lossy(text));
    }
}

/// Logs `len` bytes, and answers as a `write` of them would.
///
/// # Safety
/// `from` points to `len` bytes.
pub unsafe fn log_written(from: *const c_void, len: usize) -> isize {
    if len != 0 {
        // SAFETY: there are `len` bytes, which are not kept.
        log(unsafe { slice::from_raw_parts(from.cast(), len) });
    }
    len as isize
}

fn is_standard_stream(fd: c_int) -> bool {
    // In a daemon that closed its standard streams, these numbers can be files that the library opened. Those
    // are closed on exec, and the standard streams are not.
    // SAFETY: the request only reads, and the kernel checks `fd`.
    matches!(fd, libc::STDOUT_FILENO | libc::STDERR_FILENO)
        && unsafe { libc::fcntl(fd, libc::F_GETFD) } != libc::FD_CLOEXEC
}

pub unsafe extern "C" fn write(fd: c_int, from: *const c_void, len: usize) -> isize {
    // SAFETY: the library passes `len` bytes.
    unsafe { if is_standard_stream(fd) { log_written(from, len) } else { libc::write(fd, from, len) } }
}

/// It stands in for `printf` too, whose format is left unexpanded.
pub unsafe extern "C" fn puts(text: *const c_char) -> c_int {
    if !text.is_null() {
        // SAFETY: the library passes a C string.
        log(unsafe { CStr::from_ptr(text) }.to_bytes());
    }
    0
}
