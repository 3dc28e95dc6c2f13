//! File functions. They answer for served files (`files`), keep descriptors from child processes, and turn
//! what the code would print into log events.

use crate::capsule::files::{self, Answer};
use crate::capsule::sys::set_errno;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::{io, mem, ptr, slice};

fn or_errno<T: From<i8>>(answer: Answer<T>) -> T {
    answer.unwrap_or_else(|code| (set_errno(code), T::from(-1)).1)
}

/// # Safety
/// `path` is null or a C string that outlives the result.
unsafe fn bytes<'a>(path: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if path.is_null() { &[] } else { unsafe { CStr::from_ptr(path) }.to_bytes() }
}

// Both architectures pass the optional `mode` as they would a fixed argument.
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { open_at(libc::AT_FDCWD, path, flags, mode) }
}

pub unsafe extern "C" fn open_at(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mode: libc::mode_t,
) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe {
        files::with_path(bytes(path), |entry| entry.open())
            .map_or_else(|| libc::openat(folder, path, flags | libc::O_CLOEXEC, mode), or_errno)
    }
}

pub unsafe extern "C" fn fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
    // On the stack, since a thread that Ebb did not bring cannot allocate. libc reads at most 7 letters.
    let mut letters = [0u8; 8];
    // SAFETY: the caller passes C strings, and the last of `letters` stays zero.
    unsafe {
        letters.iter_mut().zip(bytes(mode).iter().take(6).chain(b"e")).for_each(|(to, from)| *to = *from);
        libc::fopen(path, letters.as_ptr().cast())
    }
}

pub unsafe extern "C" fn close(fd: c_int) -> c_int {
    // SAFETY: the caller's own argument.
    files::with_descriptor(fd, |file| file.close()).map_or_else(|| unsafe { libc::close(fd) }, or_errno)
}

pub unsafe extern "C" fn read(fd: c_int, to: *mut c_void, len: usize) -> isize {
    // SAFETY: the caller gives room for `len` bytes.
    unsafe {
        files::with_descriptor(fd, |file| file.read(None, to.cast(), len))
            .map_or_else(|| libc::read(fd, to, len), or_errno)
    }
}

pub unsafe extern "C" fn read_at(fd: c_int, to: *mut c_void, len: usize, offset: i64) -> isize {
    // SAFETY: the caller gives room for `len` bytes.
    unsafe {
        files::with_descriptor(fd, |file| file.read(Some(offset as u64), to.cast(), len))
            .map_or_else(|| libc::pread(fd, to, len, offset), or_errno)
    }
}

pub unsafe extern "C" fn seek(fd: c_int, offset: i64, from: c_int) -> i64 {
    // SAFETY: the caller's own arguments.
    files::with_descriptor(fd, |file| file.seek(offset, from))
        .map_or_else(|| unsafe { libc::lseek(fd, offset, from) }, or_errno)
}

pub unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { files::with_path(bytes(path), |_| Ok(0)).map_or_else(|| libc::access(path, mode), or_errno) }
}

/// # Safety
/// `out` has room for the answer.
unsafe fn describe(entry: &files::Entry, out: *mut libc::stat) -> Answer<c_int> {
    // SAFETY: the struct is plain data, and the caller gives room for it.
    unsafe {
        let mut stat: libc::stat = mem::zeroed();
        stat.st_mode = if entry.size().is_some() { libc::S_IFREG | 0o444 } else { libc::S_IFDIR | 0o555 };
        stat.st_size = entry.size().unwrap_or(0) as i64;
        (stat.st_ino, stat.st_nlink, stat.st_blksize) = (entry.number(), 1, 4096);
        out.write(stat);
    }
    Ok(0)
}

pub unsafe extern "C" fn stat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe {
        files::with_path(bytes(path), |entry| describe(entry, out))
            .map_or_else(|| libc::stat(path, out), or_errno)
    }
}

pub unsafe extern "C" fn lstat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe {
        files::with_path(bytes(path), |entry| describe(entry, out))
            .map_or_else(|| libc::lstat(path, out), or_errno)
    }
}

pub unsafe extern "C" fn fstat(fd: c_int, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe {
        files::with_descriptor(fd, |file| describe(&file.entry, out))
            .map_or_else(|| libc::fstat(fd, out), or_errno)
    }
}

// Code built for glibc before 2.33 passes a struct version, of which these architectures have only one.

pub unsafe extern "C" fn versioned_stat(_version: c_int, path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { stat(path, out) }
}

pub unsafe extern "C" fn versioned_lstat(
    _version: c_int,
    path: *const c_char,
    out: *mut libc::stat,
) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { lstat(path, out) }
}

pub unsafe extern "C" fn versioned_fstat(_version: c_int, fd: c_int, out: *mut libc::stat) -> c_int {
    // SAFETY: the caller's own arguments.
    unsafe { fstat(fd, out) }
}

pub unsafe extern "C" fn realpath(path: *const c_char, out: *mut c_char) -> *mut c_char {
    // SAFETY: the caller passes a C string, and null or room for a path, which a served one is far below.
    unsafe {
        match files::with_path(bytes(path), |entry| Ok(entry.path())) {
            None => libc::realpath(path, out),
            Some(Err(code)) => (set_errno(code), ptr::null_mut()).1,
            Some(Ok(path)) if out.is_null() => super::memory::strdup(path.as_ptr()),
            Some(Ok(path)) => libc::strcpy(out, path.as_ptr()),
        }
    }
}

pub unsafe extern "C" fn readlink(path: *const c_char, out: *mut c_char, room: usize) -> isize {
    // SAFETY: the caller passes a C string, and `room` bytes at `out`.
    unsafe {
        let fd =
            bytes(path).strip_prefix(b"/proc/self/fd/").and_then(|fd| str::from_utf8(fd).ok()?.parse().ok());
        let target = fd.and_then(|fd| files::with_descriptor(fd, |file| Ok(file.entry.path())));
        let copy = |target: CString| {
            let len = target.count_bytes().min(room);
            out.copy_from_nonoverlapping(target.as_ptr(), len);
            len as isize
        };
        (target.or_else(|| files::with_path(bytes(path), |_| Err(libc::EINVAL))))
            .map_or_else(|| libc::readlink(path, out, room), |target| or_errno(target.map(copy)))
    }
}

fn log_printed(text: &[u8]) {
    // Without a context the plugin cannot allocate, and there is no log to write to.
    if crate::capsule::context::is_inside() && !text.trim_ascii().is_empty() {
        tracing::warn!(target: "printed", "{}", String::from_utf8_lossy(text.trim_ascii()));
    }
}

pub unsafe extern "C" fn write(fd: c_int, from: *const c_void, len: usize) -> isize {
    // SAFETY: the caller passes `len` bytes.
    unsafe {
        // In a daemon that closed its standard streams, these numbers can be files that the code opened.
        let opened_here = || libc::fcntl(fd, libc::F_GETFD) == libc::FD_CLOEXEC;
        if matches!(fd, 1 | 2) && !opened_here() {
            console_write(ptr::null_mut(), from, len)
        } else {
            libc::write(fd, from, len)
        }
    }
}

/// `puts`, and `printf` with its format left unexpanded.
pub unsafe extern "C" fn print(text: *const c_char) -> c_int {
    // SAFETY: the caller passes a C string.
    log_printed(unsafe { bytes(text) });
    0
}

unsafe extern "C" fn console_write(_cookie: *mut c_void, from: *const c_void, len: usize) -> isize {
    if len != 0 {
        // SAFETY: the caller passes `len` bytes.
        log_printed(unsafe { slice::from_raw_parts(from.cast(), len) });
    }
    len as isize
}

/// The stream that the code knows as `stdout` and `stderr`.
pub struct Console(usize);

unsafe extern "C" {
    /// The last argument is the functions to read, write, seek and close.
    fn fopencookie(cookie: *mut c_void, mode: *const c_char, functions: Functions) -> *mut libc::FILE;
}

#[repr(C)]
struct Functions([usize; 4]);

impl Console {
    pub fn new() -> io::Result<Box<Self>> {
        let functions = Functions([0, console_write as *const () as usize, 0, 0]);
        // SAFETY: the stream is closed on drop, while the plugin is still loaded. Unbuffered, it never
        // makes libc allocate, nor holds text for `exit` to flush.
        unsafe {
            let stream = fopencookie(ptr::null_mut(), c"w".as_ptr(), functions);
            if stream.is_null() {
                return Err(io::Error::last_os_error());
            }
            libc::setvbuf(stream, ptr::null_mut(), libc::_IONBF, 0);
            Ok(Box::new(Self(stream as usize)))
        }
    }

    /// The address of a `FILE *` variable.
    pub fn variable(&self) -> usize {
        &raw const self.0 as usize
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // SAFETY: the stream is open, and the code that used it has stopped.
        unsafe { libc::fclose(self.0 as *mut libc::FILE) };
    }
}
