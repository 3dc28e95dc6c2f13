//! What only Android's linker has. A `handle` is one that `dlopen` gave.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr};

/// The name of the C library, which every process has loaded.
pub const LIBC: &CStr = c"libc.so";

/// The system linker's own name, if it can run a library as a program. An app may not count on that.
pub const RUNNABLE: Option<&CStr> = None;

/// The system linker's list of libraries, if it keeps one.
pub const CACHE_FILE: Option<&str> = None;

const LOG_LIBRARY: &CStr = c"liblog.so";

/// The folders that the system linker tries last. Those of the system's own are not for apps.
pub fn default_folders() -> impl Iterator<Item = &'static str> {
    std::iter::empty()
}

/// Whether it is a part of libc that every process has, or a library of the system's that is not to be loaded. Those
/// bring others, which never unload. Every app has them already.
pub fn is_never_opened(name: &CStr) -> bool {
    [LIBC, c"libdl.so", c"libandroid.so"].contains(&name) || (name == LOG_LIBRARY && !has_log_library())
}

/// Whether it is any other part of libc.
pub fn is_opened(name: &CStr) -> bool {
    [c"libm.so", LOG_LIBRARY].contains(&name)
}

/// Whether the process has loaded liblog.
fn has_log_library() -> bool {
    objects_named(LOG_LIBRARY).count != 0
}

/// Gives `work` a handle of liblog, if the process has loaded that.
pub(super) fn with_log_library(work: impl FnOnce(*mut c_void)) {
    // SAFETY: the name is a C string, and with RTLD_NOLOAD no code runs.
    let handle = unsafe { libc::dlopen(LOG_LIBRARY.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if handle.is_null() {
        return clear_error();
    }
    work(handle);
    // SAFETY: the reference is this function's own.
    unsafe { libc::dlclose(handle) };
}

/// Leaves no message of ours for the host's next `dlerror`.
pub fn clear_error() {
    // SAFETY: takes no arguments.
    unsafe { libc::dlerror() };
}

/// Bionic's versions only say which release brought a function, so there is none to choose.
///
/// # Safety
/// As for `dlsym`.
pub unsafe fn dlvsym(scope: *mut c_void, name: *const c_char, _version: *const c_char) -> *mut c_void {
    // SAFETY: the caller's promise is the same.
    unsafe { libc::dlsym(scope, name) }
}

type Visitor = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

/// The system's function. It is looked up, since within this library the name is the capsule's: see its `crt/bionic/mod.rs`.
///
/// # Safety
/// It is sound to call `visitor` with `data` and each loaded object.
pub unsafe fn dl_iterate_phdr(visitor: Option<Visitor>, data: *mut c_void) -> c_int {
    type Iterate = unsafe extern "C" fn(Option<Visitor>, *mut c_void) -> c_int;
    static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    if FOUND.load(Relaxed).is_null() {
        // SAFETY: the name is a C string.
        FOUND.store(unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"dl_iterate_phdr".as_ptr()) }, Relaxed);
    }
    // SAFETY: the address is null or that function's, and the caller vouches for the arguments.
    unsafe {
        mem::transmute::<*mut c_void, Option<Iterate>>(FOUND.load(Relaxed))
            .map_or(0, |of_system| of_system(visitor, data))
    }
}

/// The loaded objects that have some path, or some name for their file.
struct Named<'a> {
    name: &'a [u8],
    count: usize,
    /// The base and the name of the first.
    first: Option<(usize, *const c_char)>,
}

fn objects_named(name: &CStr) -> Named<'_> {
    unsafe extern "C" fn visit(object: *mut libc::dl_phdr_info, _: usize, named: *mut c_void) -> c_int {
        // SAFETY: libc describes a loaded object for the length of this call, and `named` is the one below.
        let (object, named) = unsafe { (&*object, &mut *named.cast::<Named>()) };
        if object.dlpi_name.is_null() {
            return 0;
        }
        // SAFETY: the name is a C string.
        let path = unsafe { CStr::from_ptr(object.dlpi_name) }.to_bytes();
        if path == named.name || path.rsplit(|&byte| byte == b'/').next() == Some(named.name) {
            named.first.get_or_insert((object.dlpi_addr as usize, object.dlpi_name));
            named.count += 1;
        }
        0
    }
    let mut named = Named { name: name.to_bytes(), count: 0, first: None };
    // SAFETY: `visit` is given the type that it expects.
    unsafe { dl_iterate_phdr(Some(visit), (&raw mut named).cast()) };
    named
}

/// The base and the path of the library that this code is part of.
fn own_object() -> Option<(usize, &'static CStr)> {
    // SAFETY: the struct is pointers, for which null is valid.
    let mut own: libc::Dl_info = unsafe { mem::zeroed() };
    // SAFETY: `dladdr` takes any address, and fills in `own`.
    let is_found = unsafe { libc::dladdr(own_object as *const c_void, &mut own) } != 0;
    // SAFETY: the name is a C string that lasts as long as this code is loaded.
    is_found.then(|| (own.dli_fbase.expose_provenance(), unsafe { CStr::from_ptr(own.dli_fname) }))
}

/// The base and the name of the library that was just opened by `name`. The name lasts while that is loaded.
///
/// A handle tells nothing, and another namespace may have a library of the same name or path, which can be unloaded at any
/// time. So there is an answer only for this library, for a path that one object has, and for the parts of libc, whose first
/// copy is the system's.
///
/// # Safety
/// The handle is open.
pub unsafe fn describe(_handle: *mut c_void, name: &CStr) -> Option<(usize, *const c_char)> {
    if name == LIBC || is_opened(name) {
        return objects_named(name).first;
    }
    if let Some((base, path)) = own_object().filter(|&(_, path)| path == name) {
        return Some((base, path.as_ptr()));
    }
    let named = name.to_bytes().starts_with(b"/").then(|| objects_named(name))?;
    named.first.filter(|_| named.count == 1)
}

/// The folder that the library at `path` was loaded from. The system linker makes every path absolute.
///
/// # Safety
/// None; it has the signature that glibc needs.
pub unsafe fn folder<T: for<'a> From<&'a OsStr>>(_handle: *mut c_void, path: Option<&Path>) -> Option<T> {
    Some(path?.parent()?.as_os_str().into())
}

/// Android's linker ignores `DT_RPATH`.
///
/// # Safety
/// None; it has the signature that glibc needs.
pub unsafe fn rpath<'a>(_handle: *mut c_void) -> Option<&'a CStr> {
    None
}

/// Shows `visit` the folders in which the system linker looks for what a library needs. For an app that is where its
/// libraries are, and so where this one is.
///
/// # Safety
/// None; it has the signature that glibc needs.
pub unsafe fn search_folders(_handle: *mut c_void, visit: impl FnMut(&Path)) {
    let own = own_object().map(|(_, path)| Path::new(OsStr::from_bytes(path.to_bytes())));
    own.and_then(Path::parent).into_iter().for_each(visit);
}
