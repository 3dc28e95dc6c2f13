//! The process as a whole: its environment and limits, randomness, and telling a forked child from its parent.

use crate::c_library::secure_getenv;
use crate::memory::page_size;
use rustix::process::{Resource, getrlimit};
use std::ffi::{CStr, OsStr, c_uint, c_void};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::AtomicU32;

pub use crate::c_library::{HAS_SMALL_TIME_ZONES, explain_end, is_privileged, report_overflow, say};

/// A copy of a variable that is set and not empty. Never in a set-user-id process.
pub fn variable<T: for<'a> From<&'a OsStr>>(name: &CStr) -> Option<T> {
    // SAFETY: `name` is a C string.
    let value = unsafe { secure_getenv(name.as_ptr()) };
    if value.is_null() {
        return None;
    }
    // SAFETY: the value is a C string, and is copied at once.
    let value = unsafe { CStr::from_ptr(value) };
    (!value.is_empty()).then(|| OsStr::from_bytes(value.to_bytes()).into())
}

/// Whether a variable is set, even to nothing.
pub fn has_variable(name: &CStr) -> bool {
    // SAFETY: `name` is a C string.
    !unsafe { libc::getenv(name.as_ptr()) }.is_null()
}

/// An address near the end of the address space: that of the bytes which the kernel puts on the first thread's stack.
pub fn high_address() -> usize {
    // SAFETY: reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_RANDOM) as usize }
}

/// Whether the host was built with one of the compilers' sanitizers.
pub fn has_sanitizer() -> bool {
    crate::linker::find_symbol(&[], c"__sanitizer_set_report_path", None).is_some()
}

/// What a library may note of the machine as it starts, beside the processor's features: the sizes of a page and of the
/// processor's caches.
pub fn machine_shape() -> [i64; 4] {
    use libc::{_SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE, _SC_PAGESIZE};
    let names = [_SC_PAGESIZE, _SC_LEVEL1_DCACHE_SIZE, _SC_LEVEL2_CACHE_SIZE, _SC_LEVEL3_CACHE_SIZE];
    // SAFETY: takes only a number.
    names.map(|name| unsafe { libc::sysconf(name) })
}

/// Whether `ulimit -v` or `ulimit -d` is set, so that any mapping may be refused.
pub fn has_limited_address_space() -> bool {
    [Resource::As, Resource::Data].into_iter().any(|resource| getrlimit(resource).current.is_some())
}

/// The bytes of a process's memory that no file backs and that it does not share. `None` without a `/proc` of this
/// process's own, in which the number could be another's.
pub fn anonymous_bytes(pid: u32) -> Option<usize> {
    let mut text = [0; 160];
    let len = rustix::fs::readlinkat_raw(rustix::fs::CWD, c"/proc/self", &mut text[..]).ok()?;
    str::from_utf8(&text[..len]).ok()?.parse().ok().filter(|&own: &u32| own == std::process::id())?;
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/{pid}/statm").ok()?;
    let path = OsStr::from_bytes(CStr::from_bytes_until_nul(&path).ok()?.to_bytes());
    let len = File::open(path).ok()?.read(&mut text).ok()?;
    let mut pages = str::from_utf8(&text[..len]).ok()?.split(' ').map(|count| count.parse::<usize>().ok());
    let (resident, shared) = (pages.nth(1)??, pages.next()??);
    Some(resident.saturating_sub(shared) * page_size())
}

/// `getrandom`, as a bare system call. From glibc 2.41, libc's function maps state for the vDSO and never unmaps it.
///
/// # Safety
/// `to` has room for `len` bytes.
pub unsafe extern "C" fn getrandom(to: *mut c_void, len: usize, flags: c_uint) -> isize {
    // SAFETY: the kernel writes at most `len` bytes.
    unsafe { libc::syscall(libc::SYS_getrandom, to, len, flags) as isize }
}

/// A number that differs from call to call and between processes. It is not for secrets.
pub fn random() -> u64 {
    let mut value = 0u64;
    // SAFETY: writes at most the bytes of `value`.
    unsafe { getrandom((&raw mut value).cast(), size_of_val(&value), libc::GRND_NONBLOCK) };
    // The clock stands in where the call is filtered.
    value ^ std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}

/// Whether the calling thread is the process's first. In the child of a fork, that is the one that forked.
pub fn is_first_thread() -> bool {
    rustix::thread::gettid() == rustix::process::getpid()
}

/// A number, at first zero, that the kernel clears in the child of a fork. `None` where it cannot.
///
/// Every call gives the same one. It lies in this library's own zeroed data, so it needs no unmapping.
pub fn number_cleared_by_fork() -> Option<&'static AtomicU32> {
    const LARGEST_PAGE: usize = 64 << 10;
    const WORD: usize = size_of::<AtomicU32>();
    /// Holds a whole page, wherever it starts.
    static ROOM: [AtomicU32; 2 * LARGEST_PAGE / WORD] = [const { AtomicU32::new(0) }; _];
    let page = ROOM.get(ROOM.as_ptr().align_offset(page_size())..)?.get(..page_size() / WORD)?;
    // SAFETY: the page holds nothing but `ROOM`'s numbers, and zero is a valid value for them.
    let advised =
        unsafe { libc::madvise(page.as_ptr().cast_mut().cast(), page_size(), libc::MADV_WIPEONFORK) };
    (advised == 0).then_some(&page[0])
}
