//! The system linker: its libraries, its symbols, and where it searches.

use crate::c_library::linker::{self as native, clear_error};
use std::cell::LazyCell;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{self, NonNull};
use std::{fmt, mem, slice};

pub use native::{CACHE_FILE, LIBC, default_folders, dl_iterate_phdr};

/// The size of a library's head, which has its build id and the place of every segment.
pub const HEAD_SIZE: usize = 4096;

/// A library that belongs to libc, and so is shared with the host rather than copied.
#[derive(Clone, Copy, PartialEq)]
pub enum LibcPart {
    /// Every process that has this library has it too, or nothing of it is needed.
    NeverOpened,
    /// It must be opened before its symbols can be found.
    Opened,
}

impl LibcPart {
    /// Which kind of part the library of this name is, if it is one.
    pub fn of(name: &CStr) -> Option<Self> {
        if native::is_never_opened(name) {
            Some(Self::NeverOpened)
        } else {
            native::is_opened(name).then_some(Self::Opened)
        }
    }
}

/// Why the system linker could not open a library.
pub struct OpenError {
    message: [u8; Self::ROOM],
    len: usize,
}

impl OpenError {
    const ROOM: usize = 112;

    /// Takes the message of this thread's last failure. If that is long, its end is kept, which has the reason.
    fn take() -> Self {
        // SAFETY: takes no arguments.
        let message = unsafe { libc::dlerror() };
        let message = if message.is_null() { c"no reason was given".as_ptr() } else { message };
        // SAFETY: it is a C string that lasts until this thread next calls the system linker.
        let message = unsafe { CStr::from_ptr(message) };
        let kept = &message.to_bytes()[message.count_bytes().saturating_sub(Self::ROOM)..];
        let mut error = Self { message: [0; _], len: kept.len() };
        error.message[..kept.len()].copy_from_slice(kept);
        error
    }
}

impl fmt::Display for OpenError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        OsStr::from_bytes(&self.message[..self.len]).display().fmt(out)
    }
}

/// One reference to a library that the system linker has loaded.
pub struct Library {
    handle: NonNull<c_void>,
    /// Its base and its name, if they are known. The name is a C string that lasts while it is loaded.
    description: Option<(usize, *const c_char)>,
}

// SAFETY: the system linker takes its own lock, and a handle may be used and closed on any thread.
unsafe impl Send for Library {}
// SAFETY: lookups through a shared handle take that lock too.
unsafe impl Sync for Library {}

impl Library {
    /// Loads a library, or refers to it once more.
    ///
    /// # Safety
    /// Its constructors and destructors are safe to run.
    pub unsafe fn open(name: &CStr) -> Result<Self, OpenError> {
        // SAFETY: `name` is a C string, and the caller vouches for the code.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
        // SAFETY: the reference is new.
        unsafe { Self::opened_by(name, handle) }.ok_or_else(OpenError::take)
    }

    /// # Safety
    /// `handle` is what `dlopen` has just given for `name`, and nobody else will close that reference.
    unsafe fn opened_by(name: &CStr, handle: *mut c_void) -> Option<Self> {
        NonNull::new(handle).map(|handle| {
            // SAFETY: the handle was just opened.
            let description = unsafe { native::describe(handle.as_ptr(), name) };
            Self { handle, description }
        })
    }

    /// Refers once more to a library that is loaded already.
    pub fn already_loaded(name: &CStr) -> Option<Self> {
        // That would be the program itself, which has no folder to ask for.
        if name.is_empty() {
            return None;
        }
        // SAFETY: `name` is a C string, and with RTLD_NOLOAD no code runs.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        if handle.is_null() {
            clear_error();
        }
        // SAFETY: the reference is new.
        unsafe { Self::opened_by(name, handle) }
    }

    /// Refers to the host's program.
    pub fn program() -> Option<Self> {
        // SAFETY: a null name loads nothing, and the reference is new.
        unsafe { Self::opened_by(c"", libc::dlopen(ptr::null(), libc::RTLD_LAZY)) }
    }

    /// Refers to the system linker itself, if that can run a library as a program.
    pub fn linker() -> Option<Self> {
        Self::already_loaded(native::RUNNABLE?)
    }

    /// Refers once more to the library that this code is part of.
    pub fn own() -> Option<Self> {
        Self::holding((Self::own as *const ()).addr())
    }

    /// Refers once more to the library that holds `address`, unless that is the host's program.
    pub fn holding(address: usize) -> Option<Self> {
        // SAFETY: the struct is pointers, for which null is valid.
        let mut info: libc::Dl_info = unsafe { mem::zeroed() };
        // SAFETY: `dladdr` takes any address, and fills in `info`.
        if unsafe { libc::dladdr(ptr::without_provenance(address), &mut info) } == 0 {
            return None;
        }
        // SAFETY: the name is the one under which that library is loaded, and lasts as long as it does.
        Self::already_loaded(unsafe { CStr::from_ptr(info.dli_fname) })
    }

    /// Takes over a reference, of which nothing more will be known.
    ///
    /// # Safety
    /// `handle` came from `dlopen`, and nobody else will close this reference.
    pub unsafe fn from_raw(handle: NonNull<c_void>) -> Self {
        Self { handle, description: None }
    }

    /// What `dlopen` gave.
    pub fn as_raw(&self) -> *mut c_void {
        self.handle.as_ptr()
    }

    /// The address of `name`, if it or a library that it needs defines that.
    pub fn find(&self, name: &CStr) -> Option<usize> {
        look_up(Some(self), name, None)
    }

    /// The path that it was loaded by, which is relative if the host's was. `None` if it came from no file.
    pub fn path(&self) -> Option<&Path> {
        // SAFETY: the name lasts for as long as the library is loaded.
        let name = unsafe { CStr::from_ptr(self.description?.1) }.to_bytes();
        name.contains(&b'/').then(|| Path::new(OsStr::from_bytes(name)))
    }

    /// The start of its file, as it is mapped. `None` if that is not at its base.
    pub fn head(&self) -> Option<&[u8; HEAD_SIZE]> {
        let base = self.description?.0;
        // SAFETY: a library that has a base has its first page there, read-only, for as long as it is loaded.
        unsafe { ptr::with_exposed_provenance::<[u8; HEAD_SIZE]>(base).as_ref() }
    }

    /// Its `DT_RPATH`, unless a `DT_RUNPATH` overrides that.
    pub fn rpath(&self) -> Option<&CStr> {
        // SAFETY: the handle is open for as long as `self` is borrowed.
        unsafe { native::rpath(self.as_raw()) }
    }

    /// Shows `visit` the folders in which the system linker looks for what this library needs, in order and with
    /// their tokens expanded.
    pub fn search_folders(&self, visit: impl FnMut(&Path)) {
        // SAFETY: the handle is open.
        unsafe { native::search_folders(self.as_raw(), visit) }
    }

    /// The folder that it was loaded from, whatever the working directory is now.
    pub fn folder<T: for<'a> From<&'a OsStr>>(&self) -> Option<T> {
        // SAFETY: the handle is open.
        unsafe { native::folder(self.as_raw(), self.path()) }
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: the reference is this value's own, and is given back once.
        unsafe { libc::dlclose(self.as_raw()) };
    }
}

/// Looks in `library`, or else among the host's global symbols.
fn look_up(library: Option<&Library>, name: &CStr, version: Option<&CStr>) -> Option<usize> {
    let scope = library.map_or(libc::RTLD_DEFAULT, Library::as_raw);
    // SAFETY: the names are C strings, and the handle is open.
    let address = unsafe {
        match version {
            Some(version) => native::dlvsym(scope, name.as_ptr(), version.as_ptr()),
            None => libc::dlsym(scope, name.as_ptr()),
        }
    };
    if address.is_null() {
        clear_error();
    }
    (!address.is_null()).then(|| address.expose_provenance())
}

/// The address that the system linker would bind an import to, for a library that needs `libraries`.
pub fn find_symbol(libraries: &[Library], name: &CStr, version: Option<&CStr>) -> Option<usize> {
    let global = look_up(None, name, None);
    let mut scopes = libraries.iter().map(Some).chain([None]);
    let (scope, found) = scopes.find_map(|scope| Some((scope, look_up(scope, name, version)?)))?;
    let Some(global) = global.filter(|&global| global != found) else { return Some(found) };

    // `dlvsym` passes over interposers without versions: sanitizers, shims, and the executable's copies.
    let libc = LazyCell::new(|| Library::already_loaded(LIBC));
    let in_libc = |version| look_up(Some(libc.as_ref()?), name, version);
    let is_libcs_own = scope.is_some_and(|scope| look_up(Some(scope), name, None) == Some(global))
        || in_libc(None) == Some(global);
    // If `global` is not libc's and `found` is, they are in different objects, and the slow `object_at` is spared.
    let is_interposer =
        !is_libcs_own && (in_libc(version) == Some(found) || object_at(global) != object_at(found));
    Some(if is_interposer { global } else { found })
}

/// The start of the loaded object that holds `address`. It searches that one's every symbol, but needs no lock that a
/// fork can leave held.
fn object_at(address: usize) -> usize {
    // SAFETY: `Dl_info` holds only pointers, for which zero is valid.
    let mut info: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: `dladdr` takes any address, and writes only to `info`.
    unsafe { libc::dladdr(ptr::with_exposed_provenance(address), &mut info) };
    info.dli_fbase.addr()
}

/// Asks about the loaded object that holds `address`. In the child of a fork this can wait for ever.
pub(crate) fn with_object_at<T>(address: usize, ask: fn(&libc::dl_phdr_info) -> T) -> Option<T> {
    struct Search<T> {
        address: u64,
        ask: fn(&libc::dl_phdr_info) -> T,
        answer: Option<T>,
    }

    unsafe extern "C" fn visit<T>(object: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: libc describes a loaded object for the length of this call.
        let object = unsafe { &*object };
        // SAFETY: the description counts the object's mapped headers.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        // SAFETY: `search` is the one that was passed to `dl_iterate_phdr`, and nothing else uses it meanwhile.
        let search = unsafe { &mut *search.cast::<Search<T>>() };
        let offset = search.address.wrapping_sub(object.dlpi_addr);
        let holds = |header: &libc::Elf64_Phdr| {
            header.p_type == libc::PT_LOAD && offset.wrapping_sub(header.p_vaddr) < header.p_memsz
        };
        if headers.iter().any(holds) {
            search.answer = Some((search.ask)(object));
        }
        search.answer.is_some().into()
    }

    let mut search = Search { address: address as u64, ask, answer: None };
    // SAFETY: `visit` keeps nothing, and is given the type that it expects.
    unsafe { dl_iterate_phdr(Some(visit::<T>), ptr::from_mut(&mut search).cast()) };
    search.answer
}
