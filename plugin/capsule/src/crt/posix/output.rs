//! Turns what the library would print into log events.

use crate::scope::with_current_scope;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::{io, slice};

/// What a thread that is in no capsule prints is lost. Only a stream that knows its own log, as glibc's can, avoids that.
pub fn print(text: &[u8]) {
    with_current_scope(|scope| {
        if let Some(scope) = scope {
            scope.state.log.or_receiver(|log| log.print(text));
        }
    });
}

/// # Safety
/// `from` points to `len` bytes, or `len` is 0.
pub unsafe extern "C" fn print_bytes(from: *const c_void, len: usize) {
    if len != 0 {
        // SAFETY: there are `len` bytes, which are not kept.
        print(unsafe { slice::from_raw_parts(from.cast(), len) });
    }
}

pub fn is_standard_stream(fd: c_int) -> bool {
    // In a daemon that closed its standard streams, these numbers can be files that the library opened. Those
    // are closed on exec, and the standard streams are not.
    // SAFETY: the request only reads, and the kernel checks `fd`.
    matches!(fd, libc::STDOUT_FILENO | libc::STDERR_FILENO)
        && unsafe { libc::fcntl(fd, libc::F_GETFD) } != libc::FD_CLOEXEC
}

pub unsafe extern "C" fn write(fd: c_int, from: *const c_void, len: usize) -> isize {
    if !is_standard_stream(fd) {
        // SAFETY: the library passes `len` bytes.
        return unsafe { libc::write(fd, from, len) };
    }
    // SAFETY: the library passes `len` bytes.
    unsafe { print_bytes(from, len) };
    len as isize
}

pub unsafe extern "C" fn writev(fd: c_int, pieces: *const libc::iovec, count: c_int) -> isize {
    if !is_standard_stream(fd) || count <= 0 {
        // SAFETY: the library passes `count` pieces.
        return unsafe { libc::writev(fd, pieces, count) };
    }
    // SAFETY: the library passes `count` pieces.
    let pieces = unsafe { slice::from_raw_parts(pieces, count as usize) };
    // SAFETY: each piece has the length that it gives.
    pieces.iter().map(|piece| unsafe { write(fd, piece.iov_base, piece.iov_len) }).sum()
}

pub unsafe extern "C" fn puts(text: *const c_char) -> c_int {
    // SAFETY: the library passes a C string.
    print(unsafe { CStr::from_ptr(text) }.to_bytes());
    print(b"\n");
    1
}

pub extern "C" fn putchar(character: c_int) -> c_int {
    let byte = character as u8;
    print(&[byte]);
    byte.into()
}

pub unsafe extern "C" fn perror(subject: *const c_char) {
    let code = io::Error::last_os_error().raw_os_error().unwrap_or(0);
    // SAFETY: libc gives a C string, which lasts until this thread next asks for one.
    let cause = unsafe { CStr::from_ptr(libc::strerror(code)) }.to_string_lossy();
    // SAFETY: the library passes null or a C string.
    let subject = if subject.is_null() { c"" } else { unsafe { CStr::from_ptr(subject) } };
    let colon = if subject.is_empty() { "" } else { ": " };
    print(format!("{}{colon}{cause}\n", subject.to_string_lossy()).as_bytes());
}
