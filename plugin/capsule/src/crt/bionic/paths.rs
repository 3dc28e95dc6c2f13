//! `dirname` and `basename`. Bionic's write to a buffer of the thread's, which before Android 8 stays in libc's heap.

use ebb_guest::{PerContext, with_current_context};
use std::cell::RefCell;
use std::ffi::{CStr, c_char};

/// Holds an answer until the thread's next call.
type Buffer = PerContext<RefCell<Vec<u8>>>;

pub unsafe extern "C" fn dirname(path: *const c_char) -> *const c_char {
    static ANSWER: Buffer = PerContext::new();
    // SAFETY: the library passes null or a C string, which libc's function only reads.
    unsafe { answer(&ANSWER, split(path).0).unwrap_or_else(|| libc::dirname(path)) }
}

pub unsafe extern "C" fn basename(path: *const c_char) -> *const c_char {
    static ANSWER: Buffer = PerContext::new();
    // SAFETY: the library passes null or a C string, which libc's function only reads.
    unsafe { answer(&ANSWER, split(path).1).unwrap_or_else(|| libc::basename(path)) }
}

/// `None` on a thread that is in no call.
fn answer(buffer: &Buffer, text: Vec<u8>) -> Option<*const c_char> {
    with_current_context(|context| {
        let mut buffer = buffer.get_or_default(context?).borrow_mut();
        *buffer = text;
        Some(buffer.as_ptr().cast())
    })
}

/// The folder and the last part, as POSIX has them, each with its terminator.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn split(path: *const c_char) -> (Vec<u8>, Vec<u8>) {
    fn trimmed(path: &[u8]) -> &[u8] {
        // The root keeps its slash.
        &path[..path.iter().rposition(|&byte| byte != b'/').map_or(1, |last| last + 1)]
    }
    // SAFETY: it is a C string.
    let path = if path.is_null() { c"" } else { unsafe { CStr::from_ptr(path) } }.to_bytes();
    let path = if path.is_empty() { b"." } else { trimmed(path) };
    let (folder, name): (&[u8], &[u8]) = match path.iter().rposition(|&byte| byte == b'/') {
        None => (b".", path),
        Some(_) if path == b"/" => (path, path),
        Some(slash) => (trimmed(&path[..=slash]), &path[slash + 1..]),
    };
    ([folder, b"\0"].concat(), [name, b"\0"].concat())
}
