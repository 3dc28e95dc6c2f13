//! The streams that stand in for a library's `stdout` and `stderr`.
//!
//! Code that was built for an API level below 23, as parts of the NDK's own libraries are, takes the standard streams from
//! the array `__sF`, which nothing can stand in for. And a new stream would stay in libc's heap. So here the stand-in is the
//! real `stderr`, and whoever uses it must replace the functions that write.

use libc::FILE;

unsafe extern "C" {
    static stdout: *mut FILE;
    static stderr: *mut FILE;
}

/// A stand-in. Nothing reaches `_sink` unless the caller passes it on.
///
/// # Safety
/// None; it has the signature that glibc needs.
pub unsafe fn open(_sink: &(impl Fn(&[u8]) + Sync)) -> *mut FILE {
    // SAFETY: the variable is only copied.
    unsafe { stderr }
}

/// Gives a stand-in back.
///
/// # Safety
/// None; it has the signature that glibc needs.
pub unsafe fn close(_stream: *mut FILE) {}

/// Whether it is a stand-in, or the other standard stream for output.
///
/// # Safety
/// None; it has the signature that glibc needs.
pub unsafe fn is_stand_in(stream: *mut FILE) -> bool {
    // SAFETY: the variables are only copied.
    unsafe { [stdout, stderr] }.contains(&stream)
}
