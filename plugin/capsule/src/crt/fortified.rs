//! What `_FORTIFY_SOURCE` calls in place of functions that are replaced. Each checks as libc's does, and goes on
//! to the replacement. `size` is that of the buffer, as the compiler knows it.

use super::posix::files;
use super::table::replacements;
use std::ffi::{c_char, c_int, c_void};

replacements! {
    "__open_2" | "__open64_2" => open,
    "__openat_2" | "__openat64_2" => openat,
    "__read_chk" => read,
    "__pread_chk" | "__pread64_chk" => pread,
    "__readlink_chk" => readlink,
    "__realpath_chk" => realpath,
    "__getcwd_chk" => getcwd,
}

fn check_fits(len: usize, size: usize) {
    if len > size {
        ebb_sys::process::report_overflow();
    }
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int) -> c_int {
    // SAFETY: `open` is `openat` in the working directory.
    unsafe { openat(libc::AT_FDCWD, path, flags) }
}

/// It is called where no mode is given, so a file that it creates has no permissions.
unsafe extern "C" fn openat(folder: c_int, path: *const c_char, flags: c_int) -> c_int {
    // SAFETY: the arguments have the contract of `openat`'s.
    unsafe { files::openat(folder, path, flags, 0) }
}

unsafe extern "C" fn read(fd: c_int, to: *mut c_void, len: usize, size: usize) -> isize {
    check_fits(len, size);
    // SAFETY: the other arguments have the contract of `read`'s.
    unsafe { files::read(fd, to, len) }
}

unsafe extern "C" fn pread(fd: c_int, to: *mut c_void, len: usize, offset: i64, size: usize) -> isize {
    check_fits(len, size);
    // SAFETY: the other arguments have the contract of `pread`'s.
    unsafe { files::pread(fd, to, len, offset) }
}

unsafe extern "C" fn readlink(path: *const c_char, out: *mut c_char, room: usize, size: usize) -> isize {
    check_fits(room, size);
    // SAFETY: the other arguments have the contract of `readlink`'s.
    unsafe { files::readlink(path, out, room) }
}

unsafe extern "C" fn realpath(path: *const c_char, out: *mut c_char, size: usize) -> *mut c_char {
    check_fits(files::PATH_MAX, size);
    // SAFETY: the other arguments have the contract of `realpath`'s.
    unsafe { files::realpath(path, out) }
}

unsafe extern "C" fn getcwd(out: *mut c_char, room: usize, size: usize) -> *mut c_char {
    check_fits(room, size);
    // SAFETY: the other arguments have the contract of `getcwd`'s.
    unsafe { files::getcwd(out, room) }
}
