//! What only ld.so has. A `handle` is one that `dlopen` gave.

use crate::arch;
use object::{LittleEndian, elf};
use std::ffi::{CStr, OsStr, c_char, c_uint, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{ptr, slice};

pub use libc::{dl_iterate_phdr, dlvsym};

/// The name of the C library, which every process has loaded.
pub const LIBC: &CStr = c"libc.so.6";

/// The system linker's own name, if it can run a library as a program.
pub const RUNNABLE: Option<&CStr> = Some(arch::GLIBC_LINKER);

/// The system linker's list of libraries, if it keeps one.
pub const CACHE_FILE: Option<&str> = Some("/etc/ld.so.cache");

/// The folders that the system linker tries last.
pub fn default_folders() -> impl Iterator<Item = &'static str> {
    arch::GLIBC_FOLDERS.into_iter().chain(["/usr/lib64", "/lib64", "/usr/lib", "/lib"])
}

/// Whether it is a part of libc that every process has, or that has been empty since glibc 2.34.
pub fn is_never_opened(name: &CStr) -> bool {
    starts_with_any(name, ["libc.so.", "ld-linux", "libdl.so.", "libpthread.so.", "librt.so."])
}

/// Whether it is any other part of libc.
pub fn is_opened(name: &CStr) -> bool {
    starts_with_any(name, ["libm.so.", "libmvec.so.", "libutil.so.", "libresolv.so.", "libanl.so."])
}

fn starts_with_any(name: &CStr, stems: [&str; 5]) -> bool {
    stems.iter().any(|stem| name.to_bytes().starts_with(stem.as_bytes()))
}

/// Leaves no message of ours for the host's next `dlerror`. Any call that succeeds does that. `dlerror` itself would
/// format the message in the host's heap, and keep it there until the next call.
pub fn clear_error() {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"getpid".as_ptr()) };
}

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    base: usize,
    name: *const c_char,
    dynamic: *const elf::Dyn64<LittleEndian>,
}

/// # Safety
/// The handle is open for `'a`.
unsafe fn link_map<'a>(handle: *mut c_void) -> Option<&'a LinkMap> {
    let mut map = ptr::null::<LinkMap>();
    // SAFETY: the handle is open, and this request writes one pointer, to a map that lasts while it is.
    unsafe {
        libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        map.as_ref()
    }
}

/// The base and the name of the library that was just opened by `_name`. The name lasts while that is loaded.
///
/// # Safety
/// The handle is open.
pub unsafe fn describe(handle: *mut c_void, _name: &CStr) -> Option<(usize, *const c_char)> {
    // SAFETY: the handle is open.
    unsafe { link_map(handle) }.map(|map| (map.base, map.name))
}

/// The folder that the library at `_path` was loaded from, whatever the working directory is now.
///
/// # Safety
/// The handle is open.
pub unsafe fn folder<T: for<'a> From<&'a OsStr>>(handle: *mut c_void, _path: Option<&Path>) -> Option<T> {
    let mut origin = [0u8; 2 * libc::PATH_MAX as usize];
    // SAFETY: the handle is open, and the origin is at most a working directory and a path.
    if unsafe { libc::dlinfo(handle, libc::RTLD_DI_ORIGIN, origin.as_mut_ptr().cast()) } != 0 {
        return None;
    }
    Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&origin).ok()?.to_bytes()).into())
}

/// Its `DT_RPATH`, unless a `DT_RUNPATH` overrides that.
///
/// # Safety
/// The handle is open for `'a`.
pub unsafe fn rpath<'a>(handle: *mut c_void) -> Option<&'a CStr> {
    // SAFETY: the handle is open.
    let map = unsafe { link_map(handle) }?;
    let value_of = |tag| {
        // SAFETY: the dynamic section is mapped, and no entry is read after the one that ends it.
        let entries = (0..).map(|index| unsafe { &*map.dynamic.add(index) });
        let mut entries = entries.take_while(|entry| entry.d_tag.get(LittleEndian) != elf::DT_NULL);
        Some(entries.find(|entry| entry.d_tag.get(LittleEndian) == tag)?.d_val.get(LittleEndian) as usize)
    };
    let offset = value_of(elf::DT_RPATH).filter(|_| value_of(elf::DT_RUNPATH).is_none())?;
    // glibc adds the base to the addresses in a writable dynamic section.
    let strings = value_of(elf::DT_STRTAB).map(|at| if at < map.base { map.base + at } else { at })?;
    // SAFETY: it is a C string in the mapped table of strings, which the system linker has read too.
    Some(unsafe { CStr::from_ptr(ptr::with_exposed_provenance(strings + offset)) })
}

/// Shows `visit` the folders in which the system linker looks for what the library needs, in order and with their
/// tokens expanded.
///
/// # Safety
/// The handle is open.
pub unsafe fn search_folders(handle: *mut c_void, mut visit: impl FnMut(&Path)) {
    /// `Dl_serinfo`, which an array of `Folder` follows.
    #[repr(C)]
    struct List {
        size: usize,
        count: c_uint,
    }
    /// `Dl_serpath`
    #[repr(C)]
    struct Folder {
        name: *const c_char,
        flags: c_uint,
    }
    let mut needed = List { size: 0, count: 0 };
    // SAFETY: the handle is open, and this request writes only the two fields.
    if unsafe { libc::dlinfo(handle, libc::RTLD_DI_SERINFOSIZE, (&raw mut needed).cast()) } != 0 {
        return;
    }
    let count = needed.count as usize;
    let words = needed.size.div_ceil(size_of::<usize>());
    let mut room = vec![0usize; words];
    let list = room.as_mut_ptr().cast::<List>();
    // SAFETY: the room is aligned and has the size that the linker asked for, and its lists never grow.
    let folders = unsafe {
        list.write(needed);
        libc::dlinfo(handle, libc::RTLD_DI_SERINFO, list.cast());
        slice::from_raw_parts(list.add(1).cast::<Folder>(), count)
    };
    // They do shrink, when another thread's `dlopen` finds that no folder of a list exists.
    for folder in folders.iter().filter(|folder| !folder.name.is_null()) {
        // SAFETY: the linker wrote the name, as a C string, into the room.
        visit(OsStr::from_bytes(unsafe { CStr::from_ptr(folder.name) }.to_bytes()).as_ref());
    }
}
