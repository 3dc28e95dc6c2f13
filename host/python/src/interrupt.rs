//! Lets Ctrl-C stop a call.
//!
//! Python's handler of SIGINT only leaves a note, which the main thread reads when it next runs Python code. So for the
//! length of a call on that thread, a handler of ours takes its place and cancels the call's token. Afterwards the
//! program's handler is put back, the signal is sent again, and Python reads its note.
//!
//! | Meanwhile another thread | Then |
//! |---|---|
//! | Installs a handler | That stays, in place of the one that would be put back. |
//! | Saves ours, and later restores or calls it, as `system` and chaining handlers do | With no call to stop, ours passes the signal on to the first handler that it ever displaced. The next call puts the program's back. |
//! | Forks | `begin_process` ends the watch in the child. |

use crate::errors::{OrRaise, raised};
use ebb_host::{CancelToken, ErrorKind};
use libc::{SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, c_int, c_void, sigaction, siginfo_t};
use pyo3::prelude::*;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// The `pthread_t` of the thread on which Python handles signals.
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
/// The program's handler as it was last seen. It is locked only with the GIL held, so a fork never finds it locked.
static PROGRAMS_ACTION: Mutex<Option<sigaction>> = Mutex::new(None);
/// The first handler that ours has displaced, or 0. A later one may have been chained in front of ours, and lead back to it.
static FIRST_HANDLER: AtomicUsize = AtomicUsize::new(0);
/// The token to cancel, from before our handler is installed until the program's has been put back. Otherwise null.
static TOKEN: AtomicPtr<CancelToken> = AtomicPtr::new(ptr::null_mut());
/// How many threads are in our handler, and may be using the token. Any thread can get the signal.
static HANDLING: AtomicUsize = AtomicUsize::new(0);
/// Whether our handler has taken a signal, which the program is owed.
static IS_OWED: AtomicBool = AtomicBool::new(false);

/// The package calls this at its import, and in the child of a fork.
#[pyfunction]
pub fn begin_process(main_thread: usize) {
    MAIN_THREAD.store(main_thread, Relaxed);
    put_back();
    HANDLING.store(0, SeqCst);
    IS_OWED.store(false, SeqCst);
}

#[inline]
pub fn is_main_thread() -> bool {
    // SAFETY: `pthread_self` has no preconditions.
    MAIN_THREAD.load(Relaxed) == unsafe { libc::pthread_self() } as usize
}

/// What became of a call.
pub struct Watched<T> {
    pub outcome: ebb_host::Result<T>,
    /// If so its token is cancelled, though the call may have succeeded.
    pub heard_signal: bool,
}

impl<T> Watched<T> {
    /// After a signal, it raises what the program's handler does. If that is nothing and the call was stopped, the
    /// exception is `Interrupted`, on which the package makes the call again, or else a plain `Cancelled`.
    #[inline]
    pub fn or_raise(self, py: Python<'_>, may_repeat: bool) -> PyResult<T> {
        if self.heard_signal {
            py.check_signals()?;
            if self.outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Cancelled) {
                return Err(raised(
                    py,
                    if may_repeat { "Interrupted" } else { "Cancelled" },
                    "it was stopped by SIGINT",
                ));
            }
        }
        self.outcome.or_raise(py)
    }
}

/// Makes `call` without the GIL. If this is the main thread, SIGINT meanwhile cancels `token`.
#[inline]
pub fn detach<T: Send>(
    py: Python<'_>,
    token: Option<&CancelToken>,
    call: impl Send + FnOnce() -> ebb_host::Result<T>,
) -> PyResult<Watched<T>> {
    let Some(token) = token.filter(|_| is_main_thread()) else {
        return Ok(Watched { outcome: py.detach(call), heard_signal: false });
    };
    // One that came while the call was being prepared would not stop it.
    py.check_signals()?;
    let watch = Watch::begin(token);
    let outcome = py.detach(call);
    drop(watch);
    let heard_signal = IS_OWED.swap(false, SeqCst);
    if heard_signal {
        // SAFETY: neither function has preconditions.
        unsafe { libc::kill(libc::getpid(), SIGINT) };
    }
    Ok(Watched { outcome, heard_signal })
}

/// Our handler's time in the place of the program's.
struct Watch<'a>(PhantomData<&'a CancelToken>);

impl<'a> Watch<'a> {
    fn begin(token: &'a CancelToken) -> Self {
        TOKEN.store(ptr::from_ref(token).cast_mut(), SeqCst);
        // SAFETY: zero is valid for every field.
        let blank = unsafe { mem::zeroed() };
        let found = swap_action(&sigaction {
            sa_sigaction: own_handler(),
            sa_flags: SA_ONSTACK | SA_SIGINFO,
            ..blank
        });
        match found.sa_sigaction {
            // A signal that is ignored is to stop nothing, and one that ends the process is not to wait for the call.
            SIG_DFL | SIG_IGN => {
                swap_action(&found);
                TOKEN.store(ptr::null_mut(), SeqCst);
            }
            handler if handler == own_handler() => {}
            handler => {
                *programs_action() = Some(found);
                let _ = FIRST_HANDLER.compare_exchange(0, handler, SeqCst, SeqCst);
            }
        }
        Self(PhantomData)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        put_back();
        while HANDLING.load(SeqCst) != 0 {
            std::thread::yield_now();
        }
    }
}

fn own_handler() -> usize {
    on_interrupt as Handler as usize
}

fn programs_action() -> MutexGuard<'static, Option<sigaction>> {
    PROGRAMS_ACTION.lock().unwrap_or_else(PoisonError::into_inner)
}

fn swap_action(new: &sigaction) -> sigaction {
    let mut old = *new;
    // SAFETY: `new` is an action that the process has had, or ours. That does only what a signal's handler may, and
    // Python never unloads this library.
    unsafe { sigaction(SIGINT, new, &mut old) };
    old
}

/// Does nothing unless a watch has installed our handler.
fn put_back() {
    if let Some(programs) = programs_action().filter(|_| !TOKEN.load(SeqCst).is_null()) {
        let found = swap_action(&programs);
        // Another thread has set that meanwhile.
        if found.sa_sigaction != own_handler() {
            swap_action(&found);
        }
    }
    TOKEN.store(ptr::null_mut(), SeqCst);
}

extern "C" fn on_interrupt(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    HANDLING.fetch_add(1, SeqCst);
    // SAFETY: a `Watch` borrows the token until it has cleared the pointer, and has then seen no thread counted here.
    let taken = unsafe { TOKEN.load(SeqCst).as_ref() }.map(|token| {
        IS_OWED.store(true, SeqCst);
        let _ = token.cancel();
    });
    HANDLING.fetch_sub(1, SeqCst);

    let first = FIRST_HANDLER.load(SeqCst);
    if taken.is_none() && first != 0 {
        // SAFETY: it is a handler of this signal, and is older than ours, so it does not call that. If it takes only the
        // number, it ignores the other two registers, which the kernel fills for every handler.
        unsafe { mem::transmute::<usize, Handler>(first)(signal, info, context) };
    }
}
