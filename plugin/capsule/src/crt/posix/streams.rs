//! Streams of files and of directories. Those that the library leaves open are closed when its capsule goes.
//!
//! A `FILE` is libc's own, and is never given a block of the capsule's.

use super::malloc::realloc;
use super::output::{is_standard_stream, print};
use crate::locals::{Destructor, DestructorFn};
use crate::scope::with_current_scope;
use crate::state::find_in_any;
use ebb_guest::dirent;
use ebb_sys::dirent::Directory;
use ebb_sys::errno::{self, Errno};
use ebb_sys::stream::is_stand_in as is_console;
use libc::FILE;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

/// Notes that the library has `stream`, unless that is null.
///
/// # Safety
/// `close` closes it, on any thread.
unsafe fn lend<T>(stream: *mut T, close: DestructorFn) -> *mut T {
    with_current_scope(|scope| {
        if let Some(scope) = scope.filter(|_| !stream.is_null()) {
            // SAFETY: the stream stays open until `take_back` has removed it.
            unsafe { scope.state.loans.add(Destructor { function: close, object: stream.cast() }) };
        }
    });
    stream
}

fn take_back<T>(stream: *mut T) {
    let is_own =
        with_current_scope(|scope| scope.is_some_and(|scope| scope.state.loans.remove(stream.cast())));
    if !is_own {
        find_in_any(|state| state.loans.remove(stream.cast()).then_some(()));
    }
}

unsafe extern "C" fn close_file(stream: *mut c_void) {
    // SAFETY: it was lent as an open `FILE`.
    unsafe { libc::fclose(stream.cast()) };
}

unsafe extern "C" fn close_directory(stream: *mut c_void) {
    // SAFETY: it was lent as an open directory.
    unsafe { dirent::closedir(stream.cast()) };
}

pub unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut FILE {
    const CLOSE_ON_EXEC: &[u8] = b"e";
    // SAFETY: the library passes a C string.
    let (access, rest) = unsafe { CStr::from_ptr(mode) }.to_bytes_with_nul().split_at(1);
    // It cannot go last, where the mode may name an encoding.
    let mode = [access, CLOSE_ON_EXEC, rest].concat();
    // SAFETY: the path is a C string, and the mode still has its terminator.
    unsafe { lend(libc::fopen(path, mode.as_ptr().cast()), close_file) }
}

pub unsafe extern "C" fn fdopen(fd: c_int, mode: *const c_char) -> *mut FILE {
    // SAFETY: the library gives the descriptor away, and passes a C string.
    let stream = unsafe { libc::fdopen(fd, mode) };
    // Closing it would close the host's descriptor.
    if fd == libc::STDIN_FILENO || is_standard_stream(fd) {
        return stream;
    }
    // SAFETY: it is null or a `FILE`.
    unsafe { lend(stream, close_file) }
}

pub unsafe extern "C" fn fclose(stream: *mut FILE) -> c_int {
    take_back(stream);
    // SAFETY: the library passes an open stream, and is done with it.
    unsafe { if is_console(stream) { 0 } else { libc::fclose(stream) } }
}

/// The library's buffer is not used, as C allows: it could be gone by the time that the stream is flushed.
pub unsafe extern "C" fn setvbuf(stream: *mut FILE, _buffer: *mut c_char, mode: c_int, size: usize) -> c_int {
    // SAFETY: the library passes an open stream.
    unsafe { if is_console(stream) { 0 } else { libc::setvbuf(stream, ptr::null_mut(), mode, size) } }
}

pub unsafe extern "C" fn setbuf(stream: *mut FILE, buffer: *mut c_char) {
    let mode = if buffer.is_null() { libc::_IONBF } else { libc::_IOFBF };
    // SAFETY: the library passes an open stream.
    unsafe { setvbuf(stream, buffer, mode, 0) };
}

pub unsafe extern "C" fn setlinebuf(stream: *mut FILE) {
    // SAFETY: the library passes an open stream.
    unsafe { setvbuf(stream, ptr::null_mut(), libc::_IOLBF, 0) };
}

unsafe extern "C" {
    fn flockfile(stream: *mut FILE);
    fn funlockfile(stream: *mut FILE);
    fn getc_unlocked(stream: *mut FILE) -> c_int;
    fn fputwc(character: u32, stream: *mut FILE) -> u32;
}

/// `std::wcout` ends here. The console has no wide buffer, and libc's `putwc` would use one all the same.
pub unsafe extern "C" fn putwc(character: u32, stream: *mut FILE) -> u32 {
    // SAFETY: the library passes an open stream.
    if !unsafe { is_console(stream) } {
        // SAFETY: it is open, and is a file's.
        return unsafe { fputwc(character, stream) };
    }
    let text = char::from_u32(character).unwrap_or(char::REPLACEMENT_CHARACTER);
    print(text.encode_utf8(&mut [0; 4]).as_bytes());
    character
}

pub unsafe extern "C" fn getline(line: *mut *mut c_char, room: *mut usize, stream: *mut FILE) -> isize {
    // SAFETY: the arguments have the contract of `getdelim`'s.
    unsafe { getdelim(line, room, b'\n'.into(), stream) }
}

pub unsafe extern "C" fn getdelim(
    line: *mut *mut c_char,
    room: *mut usize,
    delimiter: c_int,
    stream: *mut FILE,
) -> isize {
    // SAFETY: the library passes null, or two variables of its own.
    let (Some(line), Some(room)) = (unsafe { (line.as_mut(), room.as_mut()) }) else {
        errno::set(Errno::INVAL);
        return -1;
    };
    if line.is_null() {
        *room = 0;
    }
    // SAFETY: the library passes an open stream, and null or a block of that size.
    unsafe {
        flockfile(stream);
        let len = read_until(line, room, delimiter as u8, stream);
        funlockfile(stream);
        len.map_or(-1, |len| len as isize)
    }
}

/// `None` if there is nothing more to read, or no memory for it.
///
/// # Safety
/// `line` is null or a block of `room` bytes, and this thread has locked the open `stream`.
unsafe fn read_until(
    line: &mut *mut c_char,
    room: &mut usize,
    delimiter: u8,
    stream: *mut FILE,
) -> Option<usize> {
    const LEAST_ROOM: usize = 120;
    let mut len = 0;
    loop {
        // The next byte and the terminator must fit.
        if len + 2 > *room {
            let more_room = LEAST_ROOM.max(2 * *room);
            // SAFETY: it is null or a block.
            *line = ptr::NonNull::new(unsafe { realloc(line.cast(), more_room) })?.as_ptr().cast();
            *room = more_room;
        }
        // SAFETY: the stream is open and locked.
        let Ok(byte) = u8::try_from(unsafe { getc_unlocked(stream) }) else {
            return (len != 0).then_some(len);
        };
        // SAFETY: there is room for both.
        unsafe { line.add(len).cast::<[u8; 2]>().write([byte, 0]) };
        len += 1;
        if byte == delimiter {
            return Some(len);
        }
    }
}

pub unsafe extern "C" fn opendir(path: *const c_char) -> *mut Directory {
    // SAFETY: the library passes a C string.
    unsafe { lend(dirent::opendir(path), close_directory) }
}

pub unsafe extern "C" fn fdopendir(fd: c_int) -> *mut Directory {
    // SAFETY: the library gives the descriptor away.
    unsafe { lend(dirent::fdopendir(fd), close_directory) }
}

pub unsafe extern "C" fn rewinddir(stream: *mut Directory) {
    // SAFETY: the library passes an open stream, which no other thread is using.
    unsafe {
        libc::lseek(dirent::dirfd(stream), 0, libc::SEEK_SET);
        dirent::forget_read_ahead(stream);
    }
}

pub unsafe extern "C" fn closedir(stream: *mut Directory) -> c_int {
    take_back(stream);
    // SAFETY: the library passes null or an open stream, and is done with it.
    unsafe { dirent::closedir(stream) }
}
