//! The calling thread's `errno`, for code that stands in for a C function.

pub use rustix::io::Errno;

/// Sets `errno` to the reason for a failure.
pub fn set(code: Errno) {
    // SAFETY: libc gives each thread a valid `errno` for as long as the thread lives.
    unsafe { *crate::c_library::errno_location() = code.raw_os_error() };
}

/// The code behind an error of the standard library, or `EIO` if it has none.
pub fn of(error: &std::io::Error) -> Errno {
    Errno::from_io_error(error).unwrap_or(Errno::IO)
}
