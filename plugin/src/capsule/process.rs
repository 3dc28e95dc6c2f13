//! The plugin's life in its process: who is using it, forks, its reference to itself, and unloading.

use super::sys::{Mapping, page_size};
use super::{context, heap};
use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize};
use std::{mem, ptr};

/// Why a call may not begin.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    Forked,
    Exiting,
    InCallback,
    TooManyThreads,
    OutOfMemory,
}

/// How many `Pin`s there are.
static ENGINES: AtomicUsize = AtomicUsize::new(0);
/// Calls under way plus pins, or `GONE` once the allocator has been unmapped.
static USERS: AtomicUsize = AtomicUsize::new(0);
const GONE: usize = 1 << 63;

/// The process that the plugin's state belongs to.
static OWNER: AtomicI32 = AtomicI32::new(0);
/// True in the owner, and wiped by the kernel in a child. Saves each call a `getpid`.
static MARK: AtomicPtr<AtomicBool> = AtomicPtr::new(ptr::null_mut());

/// Keeps the plugin's memory from being unmapped.
pub(super) struct User(());

impl User {
    #[inline]
    pub fn new() -> Result<Self, Refusal> {
        let others = USERS.fetch_add(1, SeqCst);
        let user = Self(());
        if others & GONE != 0 {
            return Err(Refusal::Exiting);
        }
        // SAFETY: `unload` leaves the mark alone while there is a user.
        let mark = unsafe { MARK.load(Acquire).as_ref() };
        if !mark.is_some_and(|mark| mark.load(Relaxed)) {
            claim_process(mark)?;
        }
        Ok(user)
    }
}

impl Drop for User {
    fn drop(&mut self) {
        USERS.fetch_sub(1, SeqCst);
    }
}

/// A child takes the state over only if nobody was using it: otherwise locks may be held by threads that it
/// does not have.
#[cold]
fn claim_process(mark: Option<&AtomicBool>) -> Result<(), Refusal> {
    let pid = std::process::id() as i32;
    // The mark is the better witness: in a new pid namespace, a child can have its parent's number.
    let is_ours = || mark.map_or(OWNER.load(SeqCst) == pid, |mark| mark.load(SeqCst));
    // Look twice: another thread of this process may claim it and begin its call in between.
    if !is_ours() && (ENGINES.load(SeqCst) != 0 || context::any_lent()) && !is_ours() {
        return Err(Refusal::Forked);
    }
    OWNER.store(pid, SeqCst);
    if let Some(mark) = mark {
        mark.store(true, SeqCst);
    }
    Ok(())
}

/// Makes the mark where the kernel offers it. Called once.
pub(super) fn watch_forks() {
    if let Ok(page) = Mapping::anonymous(0, page_size(), Mapping::READ_WRITE, 0)
        && page.advise(libc::MADV_WIPEONFORK)
    {
        let mark = page.leak() as *mut AtomicBool;
        // SAFETY: the page is new.
        unsafe { mark.write(true.into()) };
        MARK.store(mark, Release);
    }
}

/// Keeps the plugin loaded, so that an early `dlclose` is harmless.
pub struct Pin {
    handle: usize,
    _user: User,
}

impl Pin {
    pub fn new() -> Self {
        // SAFETY: `dladdr` fills `info` with the name under which this library is loaded, and RTLD_NOLOAD
        // only counts one more reference to it.
        let handle = unsafe {
            let mut info: libc::Dl_info = mem::zeroed();
            match libc::dladdr(unload as *const c_void, &mut info) {
                0 => ptr::null_mut(),
                _ => libc::dlopen(info.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD),
            }
        };
        ENGINES.fetch_add(1, SeqCst);
        USERS.fetch_add(1, SeqCst);
        Self { handle: handle as usize, _user: User(()) }
    }

    /// The folder that the plugin was loaded from, whatever the working directory is now.
    pub fn folder(&self) -> Option<PathBuf> {
        let mut origin = vec![0u8; 2 * libc::PATH_MAX as usize];
        // SAFETY: the handle is open, and the origin is at most a working directory and a path.
        let found = self.handle != 0
            && unsafe { libc::dlinfo(self.handle as _, libc::RTLD_DI_ORIGIN, origin.as_mut_ptr().cast()) }
                == 0;
        let origin = CStr::from_bytes_until_nul(&origin).ok().filter(|_| found)?;
        Some(OsStr::from_bytes(origin.to_bytes()).into())
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        ENGINES.fetch_sub(1, SeqCst);
        if self.handle != 0 {
            // SAFETY: the caller keeps its own reference during every call, so this is never the last one.
            unsafe { libc::dlclose(self.handle as *mut c_void) };
        }
    }
}

/// Runs at `dlclose`, and also at `exit`, when other threads may be at work: so it yields to any user.
extern "C" fn unload() {
    if USERS.compare_exchange(0, GONE, SeqCst, SeqCst).is_err() {
        return;
    }
    // SAFETY: nobody is inside, and `GONE` turns every later call away before it touches memory.
    unsafe {
        context::unmap_all();
        heap::allocator::unmap_all();
    }
    let mark = MARK.swap(ptr::null_mut(), SeqCst) as usize;
    if mark != 0 {
        drop(Mapping { start: mark, len: page_size() });
    }
}

#[used]
#[unsafe(link_section = ".fini_array.00100")]
static UNLOAD: extern "C" fn() = unload;
