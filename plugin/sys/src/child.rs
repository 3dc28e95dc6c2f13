//! Starting another program as a child, ending it, and learning how it ended.

use crate::errno::{self, Errno};
use crate::memory::Mapping;
use crate::thread::with_signals_blocked;
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, kill_process_group, waitid};
use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// What a child is to run.
pub struct Launch<'a, const COUNT: usize> {
    /// The path of the program.
    pub program: &'a CStr,
    /// C strings, and then null.
    pub arguments: &'a [*const c_char],
    /// The same.
    pub environment: &'a [*const c_char],
    /// What become its descriptors 0, 1 and so on. It gets no other.
    pub descriptors: [BorrowedFd<'a>; COUNT],
}

/// A child in a session of its own, so that no terminal sends it signals. The kernel kills it when the thread that
/// started it ends. Once it has been collected, its number may be another process's.
#[derive(Clone, Copy)]
pub struct Child(Pid);

/// How a child ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    /// By itself, with this status.
    Status(i32),
    /// By this signal.
    Signal(i32),
    /// The process ignores `SIGCHLD`, or other code in it has collected the child.
    Unknown,
}

impl Child {
    /// Starts one. It borrows this process's memory until the program runs, so the size of that costs nothing.
    ///
    /// # Safety
    /// The lists are as [`Launch`] says.
    pub unsafe fn start<const COUNT: usize>(launch: &Launch<COUNT>) -> io::Result<Self> {
        const STACK: usize = 64 << 10;
        let stack = Mapping::stack(STACK)?;
        let attempt = Attempt { launch, failure: AtomicI32::new(0) };
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: this thread sleeps until the child has left the stack and `attempt`, by `execve` or by its end. No handler
        // of this process's can run in the child.
        let pid = with_signals_blocked(&[], || unsafe {
            libc::clone(begin::<COUNT>, stack.at(STACK).cast(), flags, (&raw const attempt).cast_mut().cast())
        });
        let child = Self(Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)?);
        match attempt.failure.into_inner() {
            0 => Ok(child),
            code => {
                child.collect();
                Err(io::Error::from_raw_os_error(code))
            }
        }
    }

    /// Its process id.
    pub fn pid(self) -> u32 {
        self.0.as_raw_pid() as u32
    }

    /// Kills it, and the processes that it has started.
    pub fn kill(self) {
        let _ = kill_process_group(self.0, Signal::KILL);
        let _ = kill_process(self.0, Signal::KILL);
    }

    /// Sleeps until it has ended, and leaves it to be collected. False if that has happened already.
    pub fn wait(self) -> bool {
        retry_on_intr(|| waitid(WaitId::Pid(self.0), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)).is_ok()
    }

    /// Sleeps until it has ended, and has the kernel forget it.
    pub fn collect(self) -> Exit {
        let Ok(Some(status)) = retry_on_intr(|| waitid(WaitId::Pid(self.0), WaitIdOptions::EXITED)) else {
            return Exit::Unknown;
        };
        status
            .exit_status()
            .map(Exit::Status)
            .or(status.terminating_signal().map(Exit::Signal))
            .unwrap_or(Exit::Unknown)
    }
}

struct Attempt<'a, const COUNT: usize> {
    launch: &'a Launch<'a, COUNT>,
    /// Why the program does not run.
    failure: AtomicI32,
}

/// The child's first steps, in its parent's memory. They are bare system calls, since another library may have
/// replaced libc's functions by ones that keep state.
extern "C" fn begin<const COUNT: usize>(attempt: *mut c_void) -> c_int {
    // SAFETY: `start` passed this, and sleeps meanwhile.
    let attempt = unsafe { &*attempt.cast::<Attempt<COUNT>>() };
    let Launch { program, arguments, environment, descriptors } = attempt.launch;
    let call = |number: c_long, [a, b, c]: [usize; 3]| {
        // SAFETY: each call below changes only the child's own state. `start` was promised that the lists are valid.
        let answer = unsafe { libc::syscall(number, a, b, c, 0usize, 0usize) };
        usize::try_from(answer).map_err(|_| errno::of(&io::Error::last_os_error()))
    };
    let execute = || -> Result<usize, Errno> {
        call(libc::SYS_prctl, [libc::PR_SET_PDEATHSIG as usize, libc::SIGKILL as usize, 0])?;
        call(libc::SYS_setsid, [0; 3])?;
        // Root would get back the capabilities that it has given up. Others keep set-user-id programs, which drivers run.
        if call(libc::SYS_getuid, [0; 3])? == 0 || call(libc::SYS_geteuid, [0; 3])? == 0 {
            call(libc::SYS_prctl, [libc::PR_SET_NO_NEW_PRIVS as usize, 1, 0])?;
        }
        // First out of the way, since one may have a number that another is to get.
        let mut moved = [0; COUNT];
        for (moved, fd) in moved.iter_mut().zip(descriptors) {
            *moved = call(libc::SYS_fcntl, [fd.as_raw_fd() as usize, libc::F_DUPFD as usize, COUNT])?;
        }
        for (number, moved) in moved.into_iter().enumerate() {
            call(libc::SYS_dup3, [moved, number, 0])?;
        }
        // Before Linux 5.9 this fails, and the program has to close them.
        let _ = call(libc::SYS_close_range, [COUNT, u32::MAX as usize, 0]);
        let addresses = [
            program.as_ptr().expose_provenance(),
            arguments.as_ptr().expose_provenance(),
            environment.as_ptr().expose_provenance(),
        ];
        call(libc::SYS_execve, addresses)
    };
    attempt.failure.store(execute().err().map_or(0, Errno::raw_os_error), Relaxed);
    127
}

/// Such as "SIGSEGV". `None` for a signal that seldom ends a process.
pub fn signal_name(signal: i32) -> Option<&'static str> {
    FATAL_SIGNALS
        .into_iter()
        .chain([(libc::SIGKILL, "SIGKILL")])
        .find(|&(number, _)| number == signal)
        .map(|(_, name)| name)
}

/// The signal that [`Child::kill`] sends, as does the kernel when it has no memory left.
pub const KILL: i32 = libc::SIGKILL;

/// Those that end a process, and that it can catch.
pub(crate) const FATAL_SIGNALS: [(c_int, &str); 14] = [
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGHUP, "SIGHUP"),
    (libc::SIGILL, "SIGILL"),
    (libc::SIGINT, "SIGINT"),
    (libc::SIGQUIT, "SIGQUIT"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGSYS, "SIGSYS"),
    (libc::SIGTERM, "SIGTERM"),
    (libc::SIGTRAP, "SIGTRAP"),
    (libc::SIGUSR1, "SIGUSR1"),
    (libc::SIGUSR2, "SIGUSR2"),
    (libc::SIGXCPU, "SIGXCPU"),
];
