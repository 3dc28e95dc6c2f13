//! Small safe forms of the system calls that the layers above need.

use std::ffi::{CStr, OsStr, OsString, c_char, c_int, c_void};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

unsafe extern "C" {
    pub(super) fn secure_getenv(name: *const c_char) -> *const c_char;
}

pub fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector, which always has this entry.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// A variable that is set and not empty. Never in a set-user-id process.
pub fn variable(name: &CStr) -> Option<OsString> {
    // SAFETY: the answer is null or a C string, which is copied at once.
    let value = unsafe { secure_getenv(name.as_ptr()).as_ref().map(|text| CStr::from_ptr(text)) }?;
    (!value.is_empty()).then(|| OsStr::from_bytes(value.to_bytes()).to_owned())
}

pub fn random() -> u64 {
    let mut value = 0u64;
    // SAFETY: writes at most the 8 bytes of `value`.
    unsafe { libc::getrandom((&raw mut value).cast(), 8, libc::GRND_NONBLOCK) };
    // The clock stands in where the call is filtered.
    value ^ std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}

/// A descriptor of our own for the same open file.
pub fn duplicate(fd: c_int) -> io::Result<File> {
    // SAFETY: the kernel checks `fd`, and a new descriptor belongs to nobody else.
    unsafe {
        match libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, 3) {
            ..0 => Err(io::Error::last_os_error()),
            copy => Ok(File::from_raw_fd(copy)),
        }
    }
}

/// Opens for reading without ever waiting for the other end of a pipe.
pub fn open_for_reading(path: &std::path::Path) -> io::Result<File> {
    use std::os::unix::fs::OpenOptionsExt;
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// Whether the system linker has this library loaded, and it has `symbol`.
pub fn is_loaded(library: &CStr, symbol: &CStr) -> bool {
    // SAFETY: RTLD_NOLOAD runs no code, and the reference that it takes is given back at once.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        let has_symbol = !handle.is_null() && !libc::dlsym(handle, symbol.as_ptr()).is_null();
        libc::dlerror();
        !handle.is_null() && libc::dlclose(handle) == 0 && has_symbol
    }
}

pub(super) fn set_errno(code: c_int) {
    // SAFETY: libc gives each thread a valid errno.
    unsafe { *libc::__errno_location() = code };
}

/// Address space that is unmapped on drop.
pub(super) struct Mapping {
    pub start: usize,
    pub len: usize,
}

impl Mapping {
    pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

    /// Zeroed private pages, at `hint` if that is free.
    pub fn anonymous(hint: usize, len: usize, protection: c_int, flags: c_int) -> io::Result<Self> {
        Self::new(hint, len, protection, flags | libc::MAP_ANONYMOUS, -1, 0)
    }

    /// A private, writable view of a file from a page boundary.
    pub fn of_file(file: &File, offset: u64, len: usize) -> io::Result<Self> {
        Self::new(0, len, Self::READ_WRITE, libc::MAP_NORESERVE, file.as_raw_fd(), offset)
    }

    /// Like `anonymous`, but starting at a multiple of `align`. `len` is whole pages.
    pub fn aligned(hint: usize, len: usize, align: usize, protection: c_int) -> io::Result<Self> {
        let exact = Self::anonymous(hint, len, protection, 0)?;
        if exact.start % align == 0 {
            return Ok(exact);
        }
        drop(exact);
        let wide = len.checked_add(align).ok_or(io::ErrorKind::OutOfMemory)?;
        let outer = Self::anonymous(0, wide, protection, 0)?.leak();
        let start = outer.next_multiple_of(align);
        drop(Self { start: outer, len: start - outer });
        drop(Self { start: start + len, len: outer + align - start });
        Ok(Self { start, len })
    }

    fn new(hint: usize, len: usize, protection: c_int, flags: c_int, fd: c_int, at: u64) -> io::Result<Self> {
        let flags = flags & !libc::MAP_FIXED | libc::MAP_PRIVATE;
        // SAFETY: without MAP_FIXED the kernel replaces nothing.
        match unsafe { libc::mmap(hint as *mut c_void, len, protection, flags, fd, at as i64) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start as usize, len }),
        }
    }

    /// Gives advice that does not change the content. Returns whether the kernel took it.
    pub fn advise(&self, advice: c_int) -> bool {
        // SAFETY: the range is ours.
        unsafe { libc::madvise(self.start as *mut c_void, self.len, advice) == 0 }
    }

    /// Leaves unmapping to the caller.
    pub fn leak(self) -> usize {
        std::mem::ManuallyDrop::new(self).start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if self.len != 0 {
            // SAFETY: a `Mapping` is made only for a range that its maker owns and has finished with by now.
            unsafe { libc::munmap(ptr::with_exposed_provenance_mut(self.start), self.len) };
        }
    }
}
