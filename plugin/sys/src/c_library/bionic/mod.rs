//! Android's Bionic, from API level 24.

pub mod linker;
pub mod package;
pub mod stream;

use std::ffi::{CString, c_char, c_int};
use std::{io, mem, ptr};

pub use libc::__errno as errno_location;

/// Whether the process is set-user-id or set-group-id. `AT_SECURE` does not tell: SELinux sets it in every app.
pub fn is_privileged() -> bool {
    // SAFETY: reads the auxiliary vector.
    let value = |key| unsafe { libc::getauxval(key) };
    value(libc::AT_UID) != value(libc::AT_EUID) || value(libc::AT_GID) != value(libc::AT_EGID)
}

/// `getenv`, which finds nothing in a privileged process.
///
/// # Safety
/// `name` is a C string.
pub unsafe fn secure_getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller's promise is the same.
    if is_privileged() { ptr::null() } else { unsafe { libc::getenv(name) } }
}

/// The bits of a file's mode that let others write to it. An app's group is its own, and may write to its folders.
pub const OTHERS_MAY_WRITE: u32 = 0o002;

/// The least niceness that a worker takes over from the process. The first thread of the app in front is boosted to draw.
pub const LEAST_INHERITED_NICENESS: c_int = 0;

/// Whether a process may ask for a file's extents. SELinux lets no app.
pub const MAY_MAP_EXTENTS: bool = false;

/// No thread can be cancelled.
///
/// # Safety
/// None; it has the signature of glibc's.
#[inline]
pub unsafe fn pthread_setcancelstate(_state: c_int, _previous: *mut c_int) -> c_int {
    0
}

/// The function came with API level 26.
///
/// # Safety
/// None; it has the signature of glibc's.
pub unsafe fn sync_file_range(fd: c_int, offset: i64, len: i64, flags: u32) -> c_int {
    const NUMBER: libc::c_long = if cfg!(target_arch = "aarch64") { 84 } else { 277 };
    // SAFETY: the call takes no memory.
    unsafe { libc::syscall(NUMBER, fd, offset, len, flags) as c_int }
}

/// Reports a buffer overflow, and aborts.
pub fn report_overflow() -> ! {
    say("FORTIFY: a buffer would overflow");
    std::process::abort()
}

/// Whether a host's thread can convert a date at no lasting cost. A time zone is tens of KiB of libc's heap.
pub const HAS_SMALL_TIME_ZONES: bool = false;

/// Shows a line to whoever runs the program. An app's stderr leads nowhere, so it goes to the system's log too.
pub fn say(line: &str) {
    type Write = unsafe extern "C" fn(priority: c_int, tag: *const c_char, text: *const c_char) -> c_int;
    const WARNING: c_int = 5;
    let _ = io::Write::write_all(&mut io::stderr(), format!("{line}\n").as_bytes());
    let line = CString::new(line).unwrap_or_default();
    linker::with_log_library(|library| {
        // SAFETY: the library is open. What it gives is null or that function, and the texts are C strings.
        unsafe {
            let write = libc::dlsym(library, c"__android_log_write".as_ptr());
            if let Some(write) = mem::transmute::<*mut libc::c_void, Option<Write>>(write) {
                write(WARNING, c"ebb".as_ptr(), line.as_ptr());
            }
        }
    });
}

/// Says why the process is ending, for the crash report if there comes to be one. That keeps the first reason.
pub fn explain_end(reason: &str) {
    // SAFETY: it copies a C string.
    unsafe {
        libc::android_set_abort_message(CString::new(reason.replace('\0', " ")).unwrap_or_default().as_ptr())
    };
}

/// Whether a library's destructor is running for `dlclose` or for `exit`.
pub mod destructor {
    /// Whether the calling destructor was run by `dlclose`. It always was, since `exit` runs no library's.
    pub fn is_dlclose() -> bool {
        true
    }
}

/// The calling thread's own locale. No locale of Bionic's changes how text or a number is read or written, so a thread
/// keeps the one that it has. Making one would take a block of libc's heap, and using one a pthread key before Android 8.
pub mod locale {
    /// Any locale.
    #[derive(Clone, Copy)]
    pub struct Locale;

    impl Locale {
        /// The C locale.
        #[inline]
        pub fn c() -> Self {
            Self
        }

        /// Changes nothing.
        ///
        /// # Safety
        /// None; it has the signature that glibc needs.
        #[inline]
        pub unsafe fn install(self) -> Self {
            Self
        }
    }
}
