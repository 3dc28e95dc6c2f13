//! File functions. They answer for served files, and keep the library's descriptors from child processes.

use super::malloc::strdup;
use crate::heap::Allocator;
use crate::scope::with_current_scope;
use crate::vfs::{Descriptor, Entry};
use ebb_sys::errno::{self, Errno};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::SeekFrom;
use std::mem::{self, MaybeUninit};
use std::{ptr, slice};

pub const PATH_MAX: usize = libc::PATH_MAX as usize;

/// The answer as C gives it: the value, or -1 and `errno`.
fn or_errno<T: From<i8>>(answer: Result<T, Errno>) -> T {
    answer.unwrap_or_else(|code| {
        errno::set(code);
        T::from(-1)
    })
}

/// Runs `work` if `path` is served.
///
/// # Safety
/// `path` is null or a C string.
unsafe fn if_served_path<T>(path: *const c_char, work: impl FnOnce(Entry) -> T) -> Option<T> {
    if path.is_null() {
        return None;
    }
    // SAFETY: it is a C string, and is not kept.
    let path = unsafe { CStr::from_ptr(path) };
    with_current_scope(|scope| scope?.vfs?.entry(path.to_bytes()).map(work))
}

/// Runs `work` if `fd` is served.
fn if_served_descriptor<T>(fd: c_int, work: impl FnOnce(Descriptor, &Allocator) -> T) -> Option<T> {
    with_current_scope(|scope| {
        let scope = scope?;
        Some(work(scope.vfs?.descriptor(fd)?, &scope.allocator))
    })
}

/// # Safety
/// `start` points to `len` bytes that nothing else uses during `'a`, or `len` is 0.
unsafe fn buffer<'a>(start: *mut c_void, len: usize) -> &'a mut [MaybeUninit<u8>] {
    // SAFETY: there are `len` bytes, and they need not be initialized.
    if len == 0 { &mut [] } else { unsafe { slice::from_raw_parts_mut(start.cast(), len) } }
}

// Both architectures pass the optional `mode` as they would a fixed argument.
pub unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: `open` is `openat` in the working directory.
    unsafe { openat(libc::AT_FDCWD, path, flags, mode) }
}

pub unsafe extern "C" fn openat(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mode: libc::mode_t,
) -> c_int {
    // SAFETY: the library passes a C string.
    unsafe {
        if_served_path(path, |entry| or_errno(entry.open()))
            .unwrap_or_else(|| libc::openat(folder, path, flags | libc::O_CLOEXEC, mode))
    }
}

pub unsafe extern "C" fn close(fd: c_int) -> c_int {
    match if_served_descriptor(fd, |file, _| file.close()) {
        Some(()) => 0,
        // SAFETY: the descriptor is the library's to close.
        None => unsafe { libc::close(fd) },
    }
}

pub unsafe extern "C" fn read(fd: c_int, to: *mut c_void, len: usize) -> isize {
    // SAFETY: the library gives room for `len` bytes, for the length of the call.
    unsafe {
        match if_served_descriptor(fd, |file, allocator| file.read(allocator, buffer(to, len))) {
            Some(answer) => or_errno(answer.map(|count| count as isize)),
            None => libc::read(fd, to, len),
        }
    }
}

pub unsafe extern "C" fn pread(fd: c_int, to: *mut c_void, len: usize, offset: i64) -> isize {
    // SAFETY: the library gives room for `len` bytes, for the length of the call.
    unsafe {
        match if_served_descriptor(fd, |file, allocator| {
            file.read_at(allocator, offset as u64, buffer(to, len))
        }) {
            Some(answer) => or_errno(answer.map(|count| count as isize)),
            None => libc::pread(fd, to, len, offset),
        }
    }
}

pub unsafe extern "C" fn lseek(fd: c_int, offset: i64, whence: c_int) -> i64 {
    let served = if_served_descriptor(fd, |file, _| match whence {
        libc::SEEK_SET => file.seek(SeekFrom::Start(offset as u64)),
        libc::SEEK_CUR => file.seek(SeekFrom::Current(offset)),
        libc::SEEK_END => file.seek(SeekFrom::End(offset)),
        _ => Err(Errno::INVAL),
    });
    // SAFETY: the descriptor is the library's to move.
    served.map_or_else(|| unsafe { libc::lseek(fd, offset, whence) }, or_errno)
}

pub unsafe extern "C" fn access(path: *const c_char, mode: c_int) -> c_int {
    // SAFETY: the library passes a C string.
    unsafe { if_served_path(path, |_| 0).unwrap_or_else(|| libc::access(path, mode)) }
}

/// Answers a `stat` of a served entry.
///
/// # Safety
/// `out` has room for the answer.
unsafe fn describe(entry: Entry, out: *mut libc::stat) -> c_int {
    // SAFETY: the struct is integers.
    let mut status: libc::stat = unsafe { mem::zeroed() };
    status.st_mode = if entry.size().is_some() { libc::S_IFREG | 0o444 } else { libc::S_IFDIR | 0o555 };
    status.st_size = entry.size().unwrap_or(0) as i64;
    status.st_ino = entry.inode();
    status.st_nlink = 1;
    status.st_blksize = 4096;
    // SAFETY: there is room for it.
    unsafe { out.write(status) };
    0
}

pub unsafe extern "C" fn stat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the library passes a C string, and room for the answer.
    unsafe { if_served_path(path, |entry| describe(entry, out)).unwrap_or_else(|| libc::stat(path, out)) }
}

pub unsafe extern "C" fn lstat(path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the library passes a C string, and room for the answer.
    unsafe { if_served_path(path, |entry| describe(entry, out)).unwrap_or_else(|| libc::lstat(path, out)) }
}

pub unsafe extern "C" fn fstat(fd: c_int, out: *mut libc::stat) -> c_int {
    // SAFETY: the library passes room for the answer.
    unsafe {
        if_served_descriptor(fd, |file, _| describe(file.entry(), out))
            .unwrap_or_else(|| libc::fstat(fd, out))
    }
}

/// Lets `find` write a path, and gives that in a block of the capsule's. Left to allocate, libc would use its own.
///
/// # Safety
/// `find` gives null, or the C string that it has put in its argument, which has room for `PATH_MAX` bytes.
unsafe fn new_path(find: impl FnOnce(*mut c_char) -> *mut c_char) -> *mut c_char {
    let mut room = [MaybeUninit::<c_char>::uninit(); PATH_MAX];
    let path = find(room.as_mut_ptr().cast());
    // SAFETY: it is a C string.
    if path.is_null() { path } else { unsafe { strdup(path) } }
}

pub unsafe extern "C" fn realpath(path: *const c_char, out: *mut c_char) -> *mut c_char {
    if out.is_null() {
        // SAFETY: the library passes a C string, and `realpath` writes at most `PATH_MAX` bytes.
        return unsafe { new_path(|out| realpath(path, out)) };
    }
    // SAFETY: the library passes a C string.
    match unsafe { if_served_path(path, |entry| entry.path()) } {
        // SAFETY: `out` has room for any path.
        None => unsafe { libc::realpath(path, out) },
        Some(served) if served.count_bytes() >= PATH_MAX => {
            errno::set(Errno::NAMETOOLONG);
            ptr::null_mut()
        }
        // SAFETY: `out` has room for `PATH_MAX` bytes, and the path is shorter.
        Some(served) => unsafe { libc::strcpy(out, served.as_ptr()) },
    }
}

/// With no buffer and a size, it gives a block of libc's, which the capsule's `free` knows.
pub unsafe extern "C" fn getcwd(out: *mut c_char, room: usize) -> *mut c_char {
    if out.is_null() && room == 0 {
        // SAFETY: libc is told how much room there is.
        return unsafe { new_path(|out| libc::getcwd(out, PATH_MAX)) };
    }
    // SAFETY: the library passes null, or `room` bytes.
    unsafe { libc::getcwd(out, room) }
}

/// The number in a path such as `/proc/self/fd/3`.
fn descriptor_in(path: &CStr) -> Option<c_int> {
    path.to_str().ok()?.strip_prefix("/proc/self/fd/")?.parse().ok()
}

pub unsafe extern "C" fn readlink(path: *const c_char, out: *mut c_char, room: usize) -> isize {
    // SAFETY: the library passes a C string.
    let fd = descriptor_in(unsafe { CStr::from_ptr(path) });
    if let Some(target) = fd.and_then(|fd| if_served_descriptor(fd, |file, _| file.entry().path())) {
        let len = target.count_bytes().min(room);
        // SAFETY: the library gives `room` bytes at `out`.
        unsafe { out.copy_from_nonoverlapping(target.as_ptr(), len) };
        return len as isize;
    }
    // No served file is a link.
    // SAFETY: the library passes a C string, and `room` bytes at `out`.
    unsafe {
        if_served_path(path, |_| or_errno(Err(Errno::INVAL)))
            .unwrap_or_else(|| libc::readlink(path, out, room))
    }
}
