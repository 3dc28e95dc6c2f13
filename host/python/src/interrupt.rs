//! Lets Ctrl-C stop a call.
//!
//! Python's handler of SIGINT only leaves a note, which the main thread reads when it next runs Python code. So for the
//! length of a call on that thread, a handler of ours takes its place and cancels the call's token. Afterwards the
//! program's handler is put back, and the signal is sent again.

use ebb_host::CancelToken;
use libc::{SA_ONSTACK, SIG_DFL, SIG_IGN, SIGINT, c_int, sigaction};
use pyo3::marker::Ungil;
use pyo3::prelude::*;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use std::sync::{Mutex, PoisonError};
use std::{mem, ptr};

/// The `pthread_t` of the thread on which Python handles signals.
static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);
/// The program's action, while ours is in its place.
static DISPLACED: Mutex<Option<sigaction>> = Mutex::new(None);
/// The token to cancel. It is set before our handler is installed, and cleared after that is gone.
static TOKEN: AtomicPtr<CancelToken> = AtomicPtr::new(ptr::null_mut());
/// How many threads are in our handler, and may be using the token. Any thread can get the signal.
static HANDLING: AtomicUsize = AtomicUsize::new(0);
/// Whether the program is owed a signal.
static IS_OWED: AtomicBool = AtomicBool::new(false);

/// It is called at import, and again in the child of a fork, which another thread may have made during a call.
#[pyfunction]
pub fn set_main_thread(ident: usize) {
    MAIN_THREAD.store(ident, Relaxed);
    put_back();
    HANDLING.store(0, SeqCst);
    IS_OWED.store(false, SeqCst);
}

#[inline]
pub fn is_main_thread() -> bool {
    // SAFETY: `pthread_self` has no preconditions.
    MAIN_THREAD.load(Relaxed) == unsafe { libc::pthread_self() } as usize
}

/// Makes `call` without the GIL. If this is the main thread, SIGINT meanwhile cancels `token`.
#[inline]
pub fn detach<T: Ungil>(py: Python<'_>, token: Option<&CancelToken>, call: impl Ungil + FnOnce() -> T) -> T {
    let _watch = token.filter(|_| is_main_thread()).map(Watch::begin);
    py.detach(call)
}

/// Our handler's time in the place of the program's.
struct Watch<'a>(PhantomData<&'a CancelToken>);

impl<'a> Watch<'a> {
    fn begin(token: &'a CancelToken) -> Self {
        TOKEN.store(ptr::from_ref(token).cast_mut(), SeqCst);
        // SAFETY: zero is valid for every field.
        let mut programs: sigaction = unsafe { mem::zeroed() };
        let handler = on_interrupt as extern "C" fn(c_int);
        let ours = sigaction { sa_sigaction: handler as usize, sa_flags: SA_ONSTACK, ..programs };
        // SAFETY: the handler does only what a signal's may, and Python never unloads this library.
        unsafe { sigaction(SIGINT, &ours, &mut programs) };
        *DISPLACED.lock().unwrap_or_else(PoisonError::into_inner) = Some(programs);
        // A signal that is ignored is to stop nothing, and one that ends the process is not to wait for the call.
        if matches!(programs.sa_sigaction, SIG_DFL | SIG_IGN) {
            put_back();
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
        if IS_OWED.swap(false, SeqCst) {
            send_again();
        }
    }
}

fn put_back() {
    if let Some(programs) = DISPLACED.lock().unwrap_or_else(PoisonError::into_inner).take() {
        // SAFETY: this is the action that the process had before ours.
        unsafe { sigaction(SIGINT, &programs, ptr::null_mut()) };
    }
    TOKEN.store(ptr::null_mut(), SeqCst);
}

fn send_again() {
    // SAFETY: neither has preconditions, and a signal's handler may call both.
    unsafe { libc::kill(libc::getpid(), SIGINT) };
}

extern "C" fn on_interrupt(_signal: c_int) {
    HANDLING.fetch_add(1, SeqCst);
    // SAFETY: a `Watch` borrows the token until it has cleared the pointer, and has then seen no thread counted here.
    match unsafe { TOKEN.load(SeqCst).as_ref() } {
        Some(token) => {
            IS_OWED.store(true, SeqCst);
            let _ = token.cancel();
        }
        // The call has ended since the kernel chose this handler.
        None => send_again(),
    }
    HANDLING.fetch_sub(1, SeqCst);
}
