//! What is particular to glibc: the replacements that only its users ask for, or that are built on its own functions.

mod locale;
mod random;

pub use locale::{addresses_kept_of_libc, c_locale};

use super::posix::{self, blocks, files, malloc, process, streams, thread_locals};
use super::table::replacements;
use crate::scope::Scope;
use once_cell::race::OnceNonZeroUsize;
use std::ffi::{c_char, c_int, c_void};
use std::num::NonZeroUsize;
use std::{mem, ptr};

replacements! {
    "__strdup" => malloc::strdup,
    "__strndup" => blocks::strndup,
    "malloc_trim" | "mallopt" => process::ignore,
    "__getdelim" => streams::getdelim,
    "canonicalize_file_name" => canonicalize_file_name,
    "get_current_dir_name" => get_current_dir_name,
    "__pthread_key_create" => thread_locals::pthread_key_create,
    "__pthread_getspecific" => thread_locals::pthread_getspecific,
    "__pthread_setspecific" => thread_locals::pthread_setspecific,
    "__register_atfork" | "__cxa_at_quick_exit" => process::ignore,
    "uselocale" | "__uselocale" => locale::uselocale,
    "duplocale" | "__duplocale" => locale::duplocale,
    "rand" | "random" => random::random,
    "srand" | "srandom" => random::srandom,
    "srand48" => random::srand48,
    "drand48" => random::drand48,
    "lrand48" => random::lrand48,
    "mrand48" => random::mrand48,
    // libc would load the system's unwinder for good, and that cannot see private frames. So there are none.
    "backtrace" | "backtrace_symbols_fd" => process::ignore,
    "backtrace_symbols" => no_text,
    "_dl_find_object" => dl_find_object,
    "secure_getenv" => secure_getenv,
    "__xstat" | "__xstat64" => xstat,
    "__lxstat" | "__lxstat64" => lxstat,
    "__fxstat" | "__fxstat64" => fxstat,
    // Translations would load catalogues that libc keeps.
    "bindtextdomain" | "bind_textdomain_codeset" | "textdomain" => no_text,
    "gettext" => gettext,
    "dgettext" | "dcgettext" => dgettext,
    "catopen" => no_catalogue,
    "catgets" => catgets,
    "catclose" => process::ignore,
}

/// Whether a library that may print can have the system's own `name`, which is replaced here.
pub fn is_replaced_only_to_silence(_name: &str) -> bool {
    false
}

/// The function that raises an exception in a library that exports none. The host's would not see private frames.
pub fn spare_unwinder() -> Option<*const c_void> {
    None
}

/// The first bytes of one of the calling thread's emulated thread-locals. No library for glibc has any.
pub fn emulated_thread_local(_scope: &Scope, _number: usize) -> Option<*const [u8]> {
    None
}

/// What the `libc` crate does not declare.
mod system {
    use std::ffi::c_char;

    unsafe extern "C" {
        pub fn secure_getenv(name: *const c_char) -> *const c_char;
    }
}

unsafe extern "C" fn secure_getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the library passes a C string.
    unsafe { process::variable_of_profile(name).unwrap_or_else(|| system::secure_getenv(name)) }
}

unsafe extern "C" fn canonicalize_file_name(path: *const c_char) -> *mut c_char {
    // SAFETY: the library passes a C string.
    unsafe { files::realpath(path, ptr::null_mut()) }
}

extern "C" fn get_current_dir_name() -> *mut c_char {
    // SAFETY: it is given no buffer, so it makes one.
    unsafe { files::getcwd(ptr::null_mut(), 0) }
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

extern "C" fn no_catalogue() -> isize {
    -1
}

extern "C" fn catgets(
    _catalogue: *const c_void,
    _set: c_int,
    _number: c_int,
    text: *const c_char,
) -> *const c_char {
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
