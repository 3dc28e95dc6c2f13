//! The replacements that only glibc's users ask for, and the stream that needs glibc to make it.

use super::posix::{self, files, output};
use super::table::replacements;
use crate::error::{Error, Result};
use once_cell::race::OnceNonZeroUsize;
use std::ffi::{c_char, c_int, c_void};
use std::num::NonZeroUsize;
use std::{io, mem, ptr};

replacements! {
    "__pthread_key_create" => posix::thread_locals::pthread_key_create,
    "__register_atfork" => posix::process::ignore,
    "_dl_find_object" => dl_find_object,
    "secure_getenv" => secure_getenv,
    "__xstat" | "__xstat64" => xstat,
    "__lxstat" | "__lxstat64" => lxstat,
    "__fxstat" | "__fxstat64" => fxstat,
    // Translations would load catalogues that libc keeps.
    "bindtextdomain" | "bind_textdomain_codeset" => no_text,
    "gettext" => gettext,
    "dgettext" => dgettext,
}

/// What the `libc` crate does not declare.
mod system {
    use std::ffi::{c_char, c_void};

    /// `cookie_io_functions_t`
    #[repr(C)]
    pub struct StreamFunctions {
        pub read: *const c_void,
        pub write: unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> isize,
        pub seek: *const c_void,
        pub close: *const c_void,
    }

    unsafe extern "C" {
        pub fn secure_getenv(name: *const c_char) -> *const c_char;
        pub fn fopencookie(
            cookie: *mut c_void,
            mode: *const c_char,
            functions: StreamFunctions,
        ) -> *mut libc::FILE;
    }
}

unsafe extern "C" fn secure_getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the library passes a C string.
    unsafe { posix::process::variable_of_profile(name).unwrap_or_else(|| system::secure_getenv(name)) }
}

// Code built for glibc before 2.33 passes the version of `struct stat`, of which these architectures have one.

unsafe extern "C" fn xstat(_version: c_int, path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the last two arguments have the contract of `stat`'s.
    unsafe { files::stat(path, out) }
}

unsafe extern "C" fn lxstat(_version: c_int, path: *const c_char, out: *mut libc::stat) -> c_int {
    // SAFETY: the last two arguments have the contract of `lstat`'s.
    unsafe { files::lstat(path, out) }
}

unsafe extern "C" fn fxstat(_version: c_int, fd: c_int, out: *mut libc::stat) -> c_int {
    // SAFETY: the last two arguments have the contract of `fstat`'s.
    unsafe { files::fstat(fd, out) }
}

extern "C" fn no_text() -> *const c_char {
    ptr::null()
}

extern "C" fn gettext(text: *const c_char) -> *const c_char {
    text
}

extern "C" fn dgettext(_domain: *const c_char, text: *const c_char) -> *const c_char {
    text
}

/// The start of `struct dl_find_object`.
#[repr(C)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    unwind_index: usize,
}

/// How a recent libgcc finds the unwinding tables for an address.
unsafe extern "C" fn dl_find_object(address: usize, out: *mut FoundObject) -> c_int {
    type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;
    /// Looked up when first needed, so that the plugin itself does not need glibc 2.35.
    static IN_LIBC: OnceNonZeroUsize = OnceNonZeroUsize::new();

    let private = posix::objects::with_module_at(address, |module| FoundObject {
        flags: 0,
        start: module.range().start,
        end: module.range().end,
        link_map: 0,
        unwind_index: module.unwind_index().unwrap_or(0),
    });
    if let Some(found) = private {
        // SAFETY: the library gives room for the whole struct.
        unsafe { out.write(found) };
        return 0;
    }
    let look_up = || {
        // SAFETY: the name is a C string.
        let function = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr()) };
        NonZeroUsize::new(function.expose_provenance()).ok_or(())
    };
    let Ok(function) = IN_LIBC.get_or_try_init(look_up) else { return -1 };
    // SAFETY: libc's function has this signature, and the library's arguments suit it.
    unsafe { mem::transmute::<usize, FindObject>(function.get())(address, out) }
}

/// The stream that the library knows as `stdout` and `stderr`. What is written to it becomes log events.
pub struct Console {
    /// Boxed, since the library is given the variable's address.
    stream: Box<*mut libc::FILE>,
}

// SAFETY: libc locks a stream for each use, and it may be closed on any thread.
unsafe impl Send for Console {}
// SAFETY: the variable is never changed, and libc locks the stream for each use.
unsafe impl Sync for Console {}

impl Console {
    pub fn open() -> Result<Self> {
        unsafe extern "C" fn write(_cookie: *mut c_void, from: *const c_void, len: usize) -> isize {
            // SAFETY: libc passes `len` bytes.
            unsafe { output::log_written(from, len) }
        }
        let functions =
            system::StreamFunctions { read: ptr::null(), write, seek: ptr::null(), close: ptr::null() };
        // SAFETY: the stream is closed on drop, while `write` is still mapped.
        let stream = unsafe { system::fopencookie(ptr::null_mut(), c"w".as_ptr(), functions) };
        if stream.is_null() {
            return Err(Error::while_trying("cannot create a stream")(io::Error::last_os_error()));
        }
        // Unbuffered, it never makes libc allocate, nor holds text for `exit` to flush.
        // SAFETY: the stream is open, and has not been used.
        unsafe { libc::setvbuf(stream, ptr::null_mut(), libc::_IONBF, 0) };
        Ok(Self { stream: Box::new(stream) })
    }

    /// The address of a `FILE *` variable.
    pub fn variable(&self) -> *const () {
        ptr::from_ref(&*self.stream).cast()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // SAFETY: the stream is open, and the library that used it has stopped or never started.
        unsafe { libc::fclose(*self.stream) };
    }
}
