//! glibc.

pub mod destructor;
pub mod linker;
pub mod locale;
pub mod stream;

use std::ffi::{c_char, c_int};
use std::io;

pub use libc::__errno_location as errno_location;

unsafe extern "C" {
    /// `getenv`, which finds nothing in a privileged process.
    pub fn secure_getenv(name: *const c_char) -> *const c_char;
    pub fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
    pub fn sync_file_range(fd: c_int, offset: i64, len: i64, flags: u32) -> c_int;
    /// Reports a buffer overflow, and aborts.
    #[link_name = "__chk_fail"]
    pub safe fn report_overflow() -> !;
}

/// Whether the process has more rights than its user: it is set-user-id or set-group-id, or was given capabilities.
pub fn is_privileged() -> bool {
    // SAFETY: reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// The bits of a file's mode that let others write to it. What an access control list allows shows in the group's.
pub const OTHERS_MAY_WRITE: u32 = 0o022;

/// The least niceness that a worker takes over from the process.
pub const LEAST_INHERITED_NICENESS: c_int = -20;

/// Whether a process may ask for a file's extents.
pub const MAY_MAP_EXTENTS: bool = true;

/// Whether a host's thread can convert a date at no lasting cost. The time zone is a few hundred bytes of libc's heap.
pub const HAS_SMALL_TIME_ZONES: bool = true;

/// Shows a line to whoever runs the program.
pub fn say(line: &str) {
    let _ = io::Write::write_all(&mut io::stderr(), format!("{line}\n").as_bytes());
}

/// Says why the process is ending, for the system's crash report if that takes a reason.
pub fn explain_end(_reason: &str) {}

/// The system linker reads no package, so every library is a file of its own.
pub mod package {
    use crate::c_library::PackageEntry;
    use std::ffi::OsString;
    use std::io;
    use std::path::Path;

    pub fn open(_path: &Path) -> Option<io::Result<PackageEntry>> {
        None
    }

    pub fn list(_folder: &Path) -> Option<Vec<OsString>> {
        None
    }
}
