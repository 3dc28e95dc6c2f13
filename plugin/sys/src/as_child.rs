//! What a program does to its own process after [`Child`](crate::child::Child) has started it. A guest must call none
//! of this, since it changes the process as a whole.

use crate::child::FATAL_SIGNALS;
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use rustix::thread::UnshareFlags;
use std::ffi::{CStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::OnceLock;

/// Told of a signal that is about to end the process, and whether the thread has brought that on itself. It must be
/// async-signal-safe.
pub type OnSignal = fn(signal: i32, is_own_doing: bool);

static ON_SIGNAL: OnceLock<OnSignal> = OnceLock::new();

/// Takes over the descriptor `kept`, and closes those above it.
///
/// # Safety
/// It is open, and nothing uses it or any above it.
pub unsafe fn keep_only(kept: RawFd) -> OwnedFd {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    if let Ok(folder) = rustix::fs::open(c"/proc/self/fd", flags, Mode::empty()) {
        let mut room = [MaybeUninit::uninit(); 4096];
        let mut entries = RawDir::new(&folder, &mut room);
        while let Some(Ok(entry)) = entries.next() {
            let number = entry.file_name().to_str().ok().and_then(|name| name.parse::<RawFd>().ok());
            if let Some(number) = number.filter(|&number| number > kept && number != folder.as_raw_fd()) {
                // SAFETY: it is open, and nothing uses it.
                drop(unsafe { OwnedFd::from_raw_fd(number) });
            }
        }
    }
    // SAFETY: it is open, and has no other owner.
    let kept = unsafe { OwnedFd::from_raw_fd(kept) };
    let _ = fcntl_setfd(&kept, FdFlags::CLOEXEC);
    kept
}

/// Names the process, and makes it one that can die at any time: with its parent, first when memory runs out, and
/// without leaving a core file.
pub fn become_expendable(name: &CStr) {
    let _ = rustix::thread::set_name(name);
    // The kernel has cleared this if the parent is a set-user-id program.
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) });
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
}

/// Undoes what the process has inherited of signals, and has `on_signal` told of each that ends it.
pub fn report_signals(on_signal: OnSignal) {
    ON_SIGNAL.get_or_init(|| on_signal);
    for (signal, _) in FATAL_SIGNALS {
        set_action(signal, report as *const () as libc::sighandler_t);
    }
    set_action(libc::SIGCHLD, libc::SIG_DFL);
    // A write then fails with an error.
    set_action(libc::SIGPIPE, libc::SIG_IGN);
    set_action(libc::SIGXFSZ, libc::SIG_IGN);
    // SAFETY: a set of zeros is empty, and the mask is the thread's own.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut()) };
}

/// A handler is called once, and its signal is not blocked meanwhile.
fn set_action(signal: c_int, handler: libc::sighandler_t) {
    let sa_flags = libc::SA_SIGINFO | libc::SA_RESETHAND | libc::SA_NODEFER;
    // SAFETY: zeros are valid for the other fields, and the only handler is async-signal-safe.
    unsafe {
        libc::sigaction(
            signal,
            &libc::sigaction { sa_sigaction: handler, sa_flags, ..mem::zeroed() },
            ptr::null_mut(),
        )
    };
}

extern "C" fn report(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    let is_fault = info.si_code > 0;
    // SAFETY: a signal that is not from the kernel has its sender.
    let is_own_doing = is_fault || unsafe { info.si_pid() } as u32 == std::process::id();
    if let Some(on_signal) = ON_SIGNAL.get() {
        on_signal(signal, is_own_doing);
    }
    // SAFETY: the action is the default again, so this ends the process.
    unsafe { libc::raise(signal) };
}

/// The kernel's number for the calling thread.
pub fn thread_id() -> u32 {
    rustix::thread::gettid().as_raw_pid() as u32
}

/// Whether the calling thread has this name. It is async-signal-safe.
pub fn is_thread_called(name: &CStr) -> bool {
    let mut own = [0u8; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::syscall(libc::SYS_prctl, libc::PR_GET_NAME, own.as_mut_ptr()) };
    CStr::from_bytes_until_nul(&own) == Ok(name)
}

/// Gives the calling thread a working folder that no other thread changes, if the system allows.
pub fn unshare_working_folder() {
    // SAFETY: descriptors stay shared, and nothing relies on the folder being so.
    let _ = unsafe { rustix::thread::unshare_unsafe(UnshareFlags::FS) };
}

/// Ends the process without its exit handlers, which could wait for ever. It is async-signal-safe.
pub fn exit(status: i32) -> ! {
    // SAFETY: it takes any number.
    unsafe { libc::_exit(status) }
}
