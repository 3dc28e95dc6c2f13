//! Loaded objects. Questions about them are answered for private modules too: C++ exceptions depend on that.

use crate::loader::{Image, Module};
use crate::scope::with_current_scope;
use crate::state::find_in_any;
use crate::vfs::SERVED_FOLDER;
use ebb_guest::lock;
use ebb_sys::linker::{self, Library};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem;
use std::ptr::{self, NonNull};

/// Asks about the private module, of any capsule, that holds `address`.
pub fn with_module_at<T>(address: usize, ask: impl Fn(&Module) -> T) -> Option<T> {
    find_in_any(|state| state.images.modules().find(|module| module.range().contains(&address)).map(&ask))
}

type Visitor = unsafe extern "C" fn(*mut libc::dl_phdr_info, usize, *mut c_void) -> c_int;

pub unsafe extern "C" fn dl_iterate_phdr(visitor: Visitor, data: *mut c_void) -> c_int {
    // Leaving out the counts of loads and unloads tells the unwinder not to cache these entries.
    const SIZE: usize = mem::offset_of!(libc::dl_phdr_info, dlpi_adds);
    let visit = |module: &Module| {
        let mut info = libc::dl_phdr_info {
            dlpi_addr: module.base() as u64,
            dlpi_name: module.c_path().as_ptr(),
            dlpi_phdr: module.program_headers().as_ptr().cast(),
            dlpi_phnum: module.program_headers().len() as u16,
            // SAFETY: the struct is integers and pointers.
            ..unsafe { mem::zeroed() }
        };
        // SAFETY: the visitor gets its own data, and a description that is valid during the call.
        let answer = unsafe { visitor(&mut info, SIZE, data) };
        (answer != 0).then_some(answer)
    };
    let stopped_with = find_in_any(|state| state.images.modules().find_map(visit));
    // SAFETY: the visitor and its data are what the library would have given libc.
    stopped_with.unwrap_or_else(|| unsafe { linker::dl_iterate_phdr(Some(visitor), data) })
}

pub unsafe extern "C" fn dladdr(address: *const c_void, out: *mut libc::Dl_info) -> c_int {
    let private = with_module_at(address.addr(), |module| libc::Dl_info {
        dli_fname: module.c_path().as_ptr(),
        dli_fbase: ptr::with_exposed_provenance_mut(module.base()),
        dli_sname: ptr::null(),
        dli_saddr: ptr::null_mut(),
    });
    // SAFETY: the library gives room for the answer.
    let Some(info) = private else { return unsafe { libc::dladdr(address, out) } };
    // SAFETY: the library gives room for the answer.
    unsafe { out.write(info) };
    1
}

/// Asks about the image, of this thread's capsule, that `dlopen` gave `handle` for.
fn with_image_of<T>(handle: *mut c_void, ask: impl FnOnce(&Image) -> T) -> Option<T> {
    with_current_scope(|scope| {
        scope?.state.images.iter().find(|&image| ptr::eq(image, handle.cast())).map(ask)
    })
}

/// If the profile refuses the library at `path`, a path that leads nowhere and says why.
fn path_if_refused(path: &CStr) -> Option<CString> {
    let file = path.to_bytes().rsplit(|&byte| byte == b'/').next()?;
    let refused = with_current_scope(|scope| Some(scope?.state.profile.refused_libraries))?;
    refused.iter().find(|start| file.starts_with(start.as_bytes()))?;
    CString::new(format!("{SERVED_FOLDER}/{} (Ebb cannot run this library)", file.escape_ascii())).ok()
}

/// Gives a library that was added to the capsule. The system linker loads any other, and the capsule closes
/// that if the library does not.
pub unsafe extern "C" fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: the library passes null or a C string.
    let name = (!path.is_null()).then(|| unsafe { CStr::from_ptr(path) });
    let added = with_current_scope(|scope| {
        scope?.state.images.iter().find(|image| Some(image.name()) == name).map(ptr::from_ref)
    });
    if let Some(image) = added {
        return image.cast_mut().cast();
    }
    if let Some(nowhere) = name.and_then(path_if_refused) {
        // It fails, and leaves the reason for `dlerror`.
        // SAFETY: the path is a C string, and no file can be there.
        return unsafe { libc::dlopen(nowhere.as_ptr(), libc::RTLD_LAZY) };
    }
    // RTLD_GLOBAL would change what the host's later lookups find.
    // SAFETY: the library passes null or a C string, and answers for the code that it loads.
    let handle = unsafe { libc::dlopen(path, flags & !libc::RTLD_GLOBAL) };
    with_current_scope(|scope| {
        if let (Some(scope), Some(handle)) = (scope, NonNull::new(handle)) {
            // SAFETY: the reference is new, and `dlclose` takes it off the list instead of closing it again.
            lock(&scope.state.opened_libraries).push(unsafe { Library::from_raw(handle) });
        }
    });
    handle
}

pub unsafe fn dlsym(handle: *mut c_void, name: *const c_char) -> *const c_void {
    // SAFETY: the library passes a C string.
    let private = with_image_of(handle, |image| image.root().export(unsafe { CStr::from_ptr(name) }));
    match private {
        Some(export) => export.unwrap_or(ptr::null()),
        // SAFETY: a handle that is not the capsule's is the system linker's.
        None => unsafe { libc::dlsym(handle, name) },
    }
}

pub unsafe extern "C" fn dlclose(handle: *mut c_void) -> c_int {
    // An added library stays as long as its capsule.
    if with_image_of(handle, |_| ()).is_some() {
        return 0;
    }
    let listed = with_current_scope(|scope| {
        let mut libraries = lock(&scope?.state.opened_libraries);
        let index = libraries.iter().rposition(|library| library.as_raw() == handle)?;
        Some(libraries.remove(index))
    });
    // SAFETY: the library passes a handle that it opened, and the capsule does not hold that reference.
    let Some(library) = listed else { return unsafe { libc::dlclose(handle) } };
    drop(library);
    0
}
