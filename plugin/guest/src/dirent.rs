//! `opendir` and its family, with streams on the library's own heap.
//!
//! libc's streams take 32 KiB each from the host's heap. Two at once can move its break, and it never moves
//! back. Each function has the C signature and the contract of the one that it is named after.

use ebb_sys::dirent::Directory;
use ebb_sys::errno::{self, Errno};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::pin::Pin;
use std::ptr;

fn into_stream(opened: Result<Directory, Errno>) -> *mut Directory {
    match opened {
        Ok(directory) => Box::into_raw(Box::new(directory)),
        Err(code) => {
            errno::set(code);
            ptr::null_mut()
        }
    }
}

/// # Safety
/// `path` is a C string.
pub unsafe extern "C" fn opendir(path: *const c_char) -> *mut Directory {
    // SAFETY: the caller passes a C string, which is not kept.
    into_stream(Directory::open(unsafe { CStr::from_ptr(path) }))
}

/// # Safety
/// `fd` is the caller's to give away.
pub unsafe extern "C" fn fdopendir(fd: c_int) -> *mut Directory {
    // SAFETY: the caller gives the descriptor away.
    into_stream(unsafe { Directory::adopt(fd) })
}

/// # Safety
/// `stream` is open, and no other thread is using it.
pub unsafe extern "C" fn readdir(stream: *mut Directory) -> *const c_void {
    // SAFETY: a stream stays in its box until it is closed, and the caller has the sole use of it.
    let directory = unsafe { Pin::new_unchecked(&mut *stream) };
    directory.read().unwrap_or_else(|code| {
        errno::set(code);
        ptr::null()
    })
}

/// # Safety
/// `stream` is open.
pub unsafe extern "C" fn dirfd(stream: *const Directory) -> c_int {
    // SAFETY: an open stream is a live box.
    unsafe { &*stream }.descriptor()
}

/// Makes the next read start where the descriptor now is.
///
/// # Safety
/// `stream` is open, and no other thread is using it.
pub unsafe fn forget_read_ahead(stream: *mut Directory) {
    // SAFETY: the descriptor passes to a new directory. The old one owns nothing else, and is not dropped.
    unsafe {
        if let Ok(fresh) = Directory::adopt(dirfd(stream)) {
            stream.write(fresh);
        }
    }
}

/// # Safety
/// `stream` is null, or is open and is not used again.
pub unsafe extern "C" fn closedir(stream: *mut Directory) -> c_int {
    if stream.is_null() {
        errno::set(Errno::INVAL);
        return -1;
    }
    // SAFETY: `into_stream` made the box, and the caller is done with it.
    drop(unsafe { Box::from_raw(stream) });
    0
}
