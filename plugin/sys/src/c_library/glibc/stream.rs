//! The streams that stand in for a library's `stdout` and `stderr`.

use libc::FILE;
use std::ffi::{c_char, c_void};
use std::{ptr, slice};

/// `cookie_io_functions_t`
#[repr(C)]
struct Functions {
    read: *const c_void,
    write: unsafe extern "C" fn(*const c_void, *const u8, usize) -> isize,
    seek: *const c_void,
    close: *const c_void,
}

unsafe extern "C" {
    fn fopencookie(cookie: *const c_void, mode: *const c_char, functions: Functions) -> *mut FILE;
}

/// A stand-in, which has no descriptor and writes to `sink`. Null on failure.
///
/// # Safety
/// It is closed while `sink` lives.
pub unsafe fn open<S: Fn(&[u8]) + Sync>(sink: &S) -> *mut FILE {
    unsafe extern "C" fn write<S: Fn(&[u8])>(sink: *const c_void, from: *const u8, len: usize) -> isize {
        // SAFETY: the cookie is the sink, which outlives the stream, and libc passes `len` bytes of a buffer.
        unsafe { (*sink.cast::<S>())(slice::from_raw_parts(from, len)) };
        len as isize
    }
    let functions = Functions { read: ptr::null(), write: write::<S>, seek: ptr::null(), close: ptr::null() };
    // SAFETY: `write` gets the cookie that it expects, for as long as the caller has promised.
    let stream = unsafe { fopencookie(ptr::from_ref(sink).cast(), c"w".as_ptr(), functions) };
    if !stream.is_null() {
        // Unbuffered, it never makes libc allocate, nor holds text for `exit` to flush.
        // SAFETY: the stream is open, and has not been used.
        unsafe { libc::setvbuf(stream, ptr::null_mut(), libc::_IONBF, 0) };
    }
    stream
}

/// Gives a stand-in back.
///
/// # Safety
/// It came from [`open`], and is not used again.
pub unsafe fn close(stream: *mut FILE) {
    // SAFETY: the stream is open.
    unsafe { libc::fclose(stream) };
}

/// Whether it is a stand-in, given that the caller has no other stream without a descriptor.
///
/// # Safety
/// It is open.
pub unsafe fn is_stand_in(stream: *mut FILE) -> bool {
    // SAFETY: it is open.
    unsafe { libc::fileno(stream) < 0 }
}
