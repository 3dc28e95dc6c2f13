//! The imports of a library that has an [`Observer`]. Those that could tie it to this process tell that. This is no
//! sandbox: it covers the ordinary ways, and not `fcntl` or `ioctl`, say.
//!
//! Streams, libraries and mappings need nothing here, as the capsule lists those anyway.

use super::c_library;
use super::imports::{self, Imports};
use super::posix::{files, process, streams, threads};
use super::table::replacements;
use crate::loader::{Binder, Binding};
use crate::observer::{Observer, WantedThread};
use crate::scope::with_current_scope;
use crate::threads::Routine;
use ebb_sys::arch;
use ebb_sys::dirent::Directory;
use ebb_sys::errno::{self, Errno};
use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::ptr;

pub struct ObservedImports<'a>(pub Imports<'a>);

impl Binder for ObservedImports<'_> {
    fn binding(&self, name: &str) -> Binding {
        match self.0.binding(name) {
            Binding::Refused => Binding::Refused,
            binding => replacement(name).map_or(binding, Binding::Replaced),
        }
    }

    fn tls_descriptor_function(&self) -> unsafe extern "C" fn() {
        self.0.tls_descriptor_function()
    }
}

replacements! {
    "getenv" | "secure_getenv" => getenv,
    // A fortified call has no mode, and needs none.
    "open" | "open64" | "__open_2" | "__open64_2" => open,
    "openat" | "openat64" | "__openat_2" | "__openat64_2" => openat,
    "close" => close,
    "fdopen" => fdopen,
    "fdopendir" => fdopendir,
    "newlocale" | "__newlocale" => newlocale,
    "dlsym" => dlsym,
    "syscall" => syscall,
    "pthread_create" => pthread_create,
    "pthread_join" => pthread_join,
    "dup" | "pipe" | "pipe2" | "eventfd" | "timerfd_create" | "memfd_create" => make_descriptor,
    "epoll_create" | "epoll_create1" | "creat" | "creat64" => make_descriptor,
    "iconv_open" => make_converter,
    "getrandom" | "getentropy" | "arc4random" | "arc4random_buf" | "arc4random_uniform" => draw_entropy,
    "mprotect" | "mlock" | "mlock2" => change_process,
    "prctl" => prctl,
    // A thread that is held has no id that libc knows.
    "thrd_create" | "pthread_detach" | "pthread_getattr_np" | "pthread_getcpuclockid" => manage_thread,
    "pthread_getname_np" | "pthread_getaffinity_np" | "pthread_getschedparam" => manage_thread,
    "pthread_setname_np" | "pthread_setaffinity_np" | "pthread_setschedparam" => manage_thread,
}

fn tell(news: impl FnOnce(&dyn Observer)) {
    with_current_scope(|scope| scope.and_then(|scope| scope.state.observer.as_deref()).map(news));
}

/// What cannot be saved is refused too, as nothing comes of this copy of the library any more.
fn refuse(deed: &str) -> isize {
    tell(|observer| observer.note_tie(deed));
    errno::set(Errno::PERM);
    -1
}

extern "C" fn make_descriptor() -> isize {
    refuse("made a descriptor")
}

extern "C" fn make_converter() -> isize {
    refuse("opened a converter of text")
}

extern "C" fn draw_entropy() -> isize {
    refuse("drawn random bytes")
}

extern "C" fn change_process() -> isize {
    refuse("changed its pages or its process")
}

extern "C" fn prctl(request: c_int) -> c_int {
    if !arch::FEATURE_REQUESTS.contains(&request) {
        return change_process() as c_int;
    }
    // SAFETY: these requests take no argument, and only read.
    unsafe { libc::prctl(request) }
}

extern "C" fn manage_thread() -> c_int {
    refuse("managed a thread");
    libc::EPERM
}

/// The library sees only the variables of its profile.
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the library passes a C string.
    unsafe { process::variable_of_profile(name) }.unwrap_or_else(|| {
        // SAFETY: the library passes a C string.
        tell(|observer| observer.note_variable(unsafe { CStr::from_ptr(name) }));
        ptr::null()
    })
}

unsafe extern "C" fn open(path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: `open` is `openat` in the working directory.
    unsafe { openat(libc::AT_FDCWD, path, flags, mode) }
}

unsafe extern "C" fn openat(folder: c_int, path: *const c_char, flags: c_int, mode: libc::mode_t) -> c_int {
    // SAFETY: the arguments are the library's own.
    let fd = unsafe { files::openat(folder, path, flags, mode) };
    if fd >= 0 {
        tell(|observer| observer.note_opened(fd));
    }
    fd
}

unsafe extern "C" fn close(fd: c_int) -> c_int {
    tell(|observer| observer.note_given_up(fd));
    // SAFETY: the descriptor is the library's to close.
    unsafe { files::close(fd) }
}

unsafe extern "C" fn fdopen(fd: c_int, mode: *const c_char) -> *mut libc::FILE {
    // SAFETY: the arguments are the library's own.
    taking(fd, unsafe { streams::fdopen(fd, mode) })
}

unsafe extern "C" fn fdopendir(fd: c_int) -> *mut Directory {
    // SAFETY: the library gives the descriptor away.
    taking(fd, unsafe { streams::fdopendir(fd) })
}

fn taking<T>(fd: c_int, stream: *mut T) -> *mut T {
    if !stream.is_null() {
        tell(|observer| observer.note_given_up(fd));
    }
    stream
}

/// Any locale but C's may be an object in libc's heap.
unsafe extern "C" fn newlocale(
    _categories: c_int,
    name: *const c_char,
    base: libc::locale_t,
) -> libc::locale_t {
    let c_locale = c_library::c_locale();
    // SAFETY: the library passes a C string.
    let is_c = !name.is_null() && matches!(unsafe { CStr::from_ptr(name) }.to_bytes(), b"C" | b"POSIX");
    if is_c && (base.is_null() || base == c_locale) {
        return c_locale;
    }
    refuse("opened a locale");
    ptr::null_mut()
}

unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *const c_void {
    // SAFETY: the arguments are the library's own.
    let found = unsafe { imports::dlsym(handle, name) };
    if !found.is_null() {
        tell(|observer| observer.note_tie("looked up a symbol of the process"));
    }
    found
}

// Both architectures pass the optional arguments as they would fixed ones.
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    let leaves_nothing = [libc::SYS_futex, libc::SYS_gettid, libc::SYS_getcpu].contains(&number);
    if !leaves_nothing && !arch::CALLS_FOR_OPTIONAL_REGISTERS.contains(&number) {
        tell(|observer| observer.note_tie(&format!("made system call {number}")));
    }
    // SAFETY: the arguments are the library's own, and the kernel reads only those that the call has.
    unsafe { libc::syscall(number, a, b, c, d, e, f) }
}

unsafe extern "C" fn pthread_create(
    id: *mut libc::pthread_t,
    attributes: *const libc::pthread_attr_t,
    function: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the library passes null or attributes.
    let attributes = unsafe { attributes.as_ref() };
    if attributes.is_some_and(threads::is_detached) {
        return manage_thread();
    }
    let large_stack =
        attributes.map(threads::stack_size).filter(|&size| size > threads::default_stack_size());
    let held = with_current_scope(|scope| {
        let thread = WantedThread {
            routine: Routine { function, argument },
            id_place: id.expose_provenance(),
            least_stack: large_stack.unwrap_or(0),
            sub_heap: scope?.allocator.sub_heap().clone(),
        };
        Some(scope?.state.observer.as_ref()?.hold_thread(thread))
    });
    let Some(held) = held else { return libc::EAGAIN };
    // SAFETY: the library gives room for the id.
    unsafe { id.write(held) };
    0
}

extern "C" fn pthread_join(id: libc::pthread_t, out: Option<&mut *mut c_void>) -> c_int {
    tell(|observer| observer.forget_thread(id));
    if let Some(out) = out {
        *out = ptr::null_mut();
    }
    0
}
