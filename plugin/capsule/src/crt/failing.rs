//! Stand-ins that only fail, for what a guest must not do. A library that has them on a path that it does not
//! take, or that copes with the failure, can still be linked.

use super::table::replacements;
use ebb_sys::errno::{self, Errno};
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

replacements! {
    // Opening a socket, as looking up an interface or a user may.
    "socket" | "socketpair" | "getifaddrs" => minus_one,
    "if_nametoindex" => zero,
    "getaddrinfo" | "getnameinfo" => no_address,
    "getpwuid" | "getpwnam" => zero,
    "getpwuid_r" | "getpwnam_r" => no_user,
    // Starting a process, or dealing with one.
    "fork" | "vfork" | "system" | "pclose" | "wait" | "waitpid" | "kill" => minus_one,
    "execl" | "execle" | "execlp" | "execv" | "execve" | "execvp" => minus_one,
    "popen" => zero,
    // Changing what is the whole process's.
    "setenv" | "unsetenv" | "putenv" | "clearenv" | "chdir" | "fchdir" | "dup2" | "dup3" => minus_one,
    "sigaction" | "signal" | "__sysv_signal" | "setitimer" | "tcsetattr" => minus_one,
    "setrlimit" | "setrlimit64" | "setpriority" | "mlockall" => minus_one,
}

/// It is wide enough to be `SIG_ERR` too.
extern "C" fn minus_one() -> isize {
    errno::set(Errno::PERM);
    -1
}

/// It is wide enough to be a null pointer too.
extern "C" fn zero() -> usize {
    errno::set(Errno::PERM);
    0
}

extern "C" fn no_address() -> c_int {
    libc::EAI_FAIL
}

unsafe extern "C" fn no_user(
    _user: usize,
    _entry: *mut c_void,
    _text: *mut c_char,
    _room: usize,
    found: *mut *mut c_void,
) -> c_int {
    // SAFETY: the library gives room for the answer.
    unsafe { found.write(ptr::null_mut()) };
    libc::EPERM
}
