//! Ways to wake another thread. Whoever does the waking takes no lock, allocates nothing and never sleeps.
#![forbid(unsafe_code)]

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::retry_on_intr;
use rustix::thread::futex;
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

/// A count that threads wait to take one from.
#[derive(Default)]
pub struct Semaphore(AtomicU32);

impl Semaphore {
    /// Adds one.
    pub fn post(&self) {
        self.0.fetch_add(1, Release);
        let _ = futex::wake(&self.0, futex::Flags::PRIVATE, 1);
    }

    /// Takes one, and sleeps while there is none.
    pub fn wait(&self) {
        while self.0.fetch_update(Acquire, Relaxed, |count| count.checked_sub(1)).is_err() {
            let _ = futex::wait(&self.0, futex::Flags::PRIVATE, 0, None);
        }
    }
}

/// A descriptor that is readable from [`raise`](Self::raise) until [`lower`](Self::lower).
pub struct Flag(OwnedFd);

impl Flag {
    /// One that is not readable.
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    /// Makes it readable.
    pub fn raise(&self) {
        let _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Makes it not readable.
    pub fn lower(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; size_of::<u64>()]);
    }

    /// Its number.
    pub fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// A timer of the kernel's. Setting it does not wake the thread that waits for it.
pub struct Alarm(OwnedFd);

impl Alarm {
    /// One that is not set.
    pub fn new() -> io::Result<Self> {
        Ok(Self(time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?))
    }

    /// Has it ring once after `delay`, or never, in place of what it was set to.
    pub fn set(&self, delay: Option<Duration>) {
        // To the kernel, zero means never.
        let delay = delay.map_or(Duration::ZERO, |delay| delay.max(Duration::from_nanos(1)));
        let it_value = Timespec { tv_sec: delay.as_secs() as _, tv_nsec: delay.subsec_nanos().into() };
        let setting = Itimerspec { it_interval: Timespec::default(), it_value };
        let _ = time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting);
    }

    /// Sleeps until it rings. False if its descriptor cannot be read.
    pub fn wait(&self) -> bool {
        retry_on_intr(|| rustix::io::read(&self.0, &mut [0; size_of::<u64>()])).is_ok()
    }
}
