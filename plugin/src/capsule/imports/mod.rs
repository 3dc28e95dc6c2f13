//! The capsule's own versions of the libc functions that would leave something in the process.
//!
//! Each has the C signature and the contract of the function that it replaces. None may panic, since there
//! are C++ frames above it. `safe.txt` lists the functions that need no replacement.

mod io;
mod memory;
mod objects;

pub use memory::{allocate_refusable, free};

use super::sys::set_errno;
use super::{Capsule, context, folders, locals, threads};
use crate::error::{Error, Result};
use crate::lock;
use once_cell::race::OnceBox;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;
use std::sync::Mutex;

pub enum Class {
    Replaced(usize),
    Safe,
    Unknown,
}

/// What the replacements keep for a capsule.
pub struct State {
    exit_handlers: Mutex<Vec<(locals::Destructor, usize)>>,
    libraries: Mutex<Vec<usize>>,
    console: Box<io::Console>,
}

impl State {
    pub fn new() -> Result<Self> {
        let console = io::Console::new().map_err(|cause| Error::io("cannot create a stream", cause))?;
        Ok(Self { exit_handlers: Mutex::default(), libraries: Mutex::default(), console })
    }

    pub fn run_exit_handlers(&self) {
        let next = || lock(&self.exit_handlers).pop();
        while let Some((handler, object)) = next() {
            // SAFETY: the private code registered this call for its end, and the thread is inside.
            unsafe { handler(object as *mut c_void) };
        }
    }

    /// Their destructors may call the private code, so this comes before its own.
    pub fn close_libraries(&self) {
        let next = || lock(&self.libraries).pop();
        while let Some(handle) = next() {
            // SAFETY: the private code opened it, never closed it, and is about to stop.
            unsafe { libc::dlclose(handle as *mut c_void) };
        }
    }
}

fn with_capsule<R>(work: impl FnOnce(&Capsule) -> R) -> Option<R> {
    context::current()?.visit.get().capsule().map(work)
}

/// What to bind an import to. The thread is inside the capsule that is being linked.
pub fn classify(name: &str) -> Class {
    macro_rules! table {
        ($($names:pat => $function:path,)*) => {
            match name {
                $($names => return Class::Replaced($function as *const () as usize),)*
                _ => {}
            }
        };
    }
    table! {
        "malloc" => memory::malloc,
        "calloc" => memory::calloc,
        "realloc" => memory::realloc,
        "free" => memory::free,
        "posix_memalign" => memory::posix_memalign,
        "aligned_alloc" | "memalign" => memory::aligned_alloc,
        "malloc_usable_size" => memory::usable_size,
        "strdup" => memory::strdup,
        "mmap" | "mmap64" => memory::mmap,
        "munmap" => memory::munmap,
        "mremap" => memory::mremap,

        "pthread_create" => threads::create,
        "pthread_join" => threads::join,
        "pthread_detach" => context::succeed,
        "__tls_get_addr" => locals::address,
        "__cxa_thread_atexit_impl" => locals::at_thread_exit,
        "pthread_key_create" | "__pthread_key_create" => locals::key_create,
        "pthread_key_delete" => locals::key_delete,
        "pthread_getspecific" => locals::get_specific,
        "pthread_setspecific" => locals::set_specific,

        "__cxa_atexit" => at_exit,
        "__cxa_finalize" | "__register_atfork" | "pthread_atfork" => context::succeed,
        "_dl_find_object" => objects::find_object,
        "dl_iterate_phdr" => objects::iterate,
        "dladdr" => objects::dladdr,
        "dlopen" => dlopen,
        "dlclose" => dlclose,
        "getenv" => getenv,
        "secure_getenv" => secure_getenv,

        "open" | "open64" => io::open,
        "openat" | "openat64" => io::open_at,
        "fopen" | "fopen64" => io::fopen,
        "close" => io::close,
        "read" => io::read,
        "pread" | "pread64" => io::read_at,
        "lseek" | "lseek64" => io::seek,
        "write" => io::write,
        "access" => io::access,
        "stat" | "stat64" => io::stat,
        "lstat" | "lstat64" => io::lstat,
        "fstat" | "fstat64" => io::fstat,
        "__xstat" | "__xstat64" => io::versioned_stat,
        "__lxstat" | "__lxstat64" => io::versioned_lstat,
        "__fxstat" | "__fxstat64" => io::versioned_fstat,
        "realpath" => io::realpath,
        "readlink" => io::readlink,
        "opendir" => folders::open,
        "fdopendir" => folders::from_descriptor,
        "readdir" | "readdir64" => folders::read,
        "dirfd" => folders::descriptor,
        "closedir" => folders::close,
        "printf" | "puts" => io::print,

        // A guest opens no socket and changes nothing that is the whole process's.
        "socket" | "chdir" | "sigaction" => refuse,
        "getaddrinfo" => no_address,
        "setlocale" => setlocale,
        "bindtextdomain" | "bind_textdomain_codeset" => no_text,
        "gettext" => untranslated,
        "dgettext" => untranslated_in,
    }
    if let ("stdout" | "stderr", Some(variable)) =
        (name, with_capsule(|capsule| capsule.imports.console.variable()))
    {
        return Class::Replaced(variable);
    }
    static SAFE: OnceBox<Vec<&str>> = OnceBox::new();
    let safe = SAFE.get_or_init(|| {
        let lines = include_str!("safe.txt").lines().filter(|line| !line.starts_with('#'));
        let mut names: Vec<_> = lines.flat_map(str::split_ascii_whitespace).collect();
        names.sort_unstable();
        Box::new(names)
    });
    if safe.binary_search(&name).is_ok() { Class::Safe } else { Class::Unknown }
}

extern "C" fn at_exit(handler: locals::Destructor, object: usize, _module: *const c_void) -> c_int {
    with_capsule(|capsule| lock(&capsule.imports.exit_handlers).push((handler, object)));
    0
}

unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: the caller's own arguments. RTLD_GLOBAL would change what the host's later lookups find.
    let handle = unsafe { libc::dlopen(path, flags & !libc::RTLD_GLOBAL) };
    if !handle.is_null() {
        with_capsule(|capsule| lock(&capsule.imports.libraries).push(handle as usize));
    }
    handle
}

unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    with_capsule(|capsule| {
        let mut libraries = lock(&capsule.imports.libraries);
        libraries.iter().rposition(|&open| open == handle as usize).map(|index| libraries.remove(index))
    });
    // SAFETY: the caller's own argument.
    unsafe { libc::dlclose(handle) }
}

/// Official builds from 1.29 start an uploader and write a device id unless this variable is set.
fn setting(name: &CStr) -> Option<*const c_char> {
    (name == c"ORT_DISABLE_TELEMETRY").then_some(c"1".as_ptr())
}

unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller passes a C string.
    unsafe { setting(CStr::from_ptr(name)).unwrap_or_else(|| libc::getenv(name)) }
}

unsafe extern "C" fn secure_getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller passes a C string.
    unsafe { setting(CStr::from_ptr(name)).unwrap_or_else(|| super::sys::secure_getenv(name)) }
}

extern "C" fn refuse() -> c_int {
    set_errno(libc::EPERM);
    -1
}

extern "C" fn no_address() -> c_int {
    libc::EAI_FAIL
}

extern "C" fn no_text() -> *const c_char {
    ptr::null()
}

extern "C" fn untranslated(text: *const c_char) -> *const c_char {
    text
}

extern "C" fn untranslated_in(_domain: *const c_char, text: *const c_char) -> *const c_char {
    text
}

extern "C" fn setlocale(category: c_int, locale: *const c_char) -> *const c_char {
    // SAFETY: with a null locale the call only asks.
    if locale.is_null() { unsafe { libc::setlocale(category, locale) } } else { ptr::null() }
}
