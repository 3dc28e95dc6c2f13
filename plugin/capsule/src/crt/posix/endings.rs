//! The ways in which the library ends the process. Each first tells the user what is in the log.
//!
//! On a host's thread the log's listener is told. It must not run on any other, so those write to stderr.

use super::output::{is_standard_stream, print};
use crate::log::{Listener, Log, LogLine};
use crate::scope::with_current_scope;
use crate::state::{State, find_in_any};
use ebb_guest::{Context, Thread};
use std::ffi::{CStr, c_char, c_int, c_uint};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{process, ptr, thread};

/// How long the listener, or a full stderr, may hold up the end.
const PATIENCE: Duration = Duration::from_secs(2);

pub extern "C" fn abort() -> ! {
    say_last_words("abort");
    process::abort()
}

pub extern "C" fn exit(status: c_int) -> ! {
    say_last_words(&format!("exit({status})"));
    // SAFETY: the library has asked for the process's exit handlers to run now.
    unsafe { libc::exit(status) }
}

pub extern "C" fn exit_at_once(status: c_int) -> ! {
    say_last_words(&format!("_exit({status})"));
    // SAFETY: it takes any number.
    unsafe { libc::_exit(status) }
}

pub extern "C" fn raise(signal: c_int) -> c_int {
    if signal == libc::SIGABRT {
        abort();
    }
    // SAFETY: the library answers for what the signal does.
    unsafe { libc::raise(signal) }
}

pub unsafe extern "C" fn assert_fail(
    assertion: *const c_char,
    file: *const c_char,
    line: c_uint,
    function: *const c_char,
) -> ! {
    let [assertion, file, function] = [assertion, file, function].map(|text| {
        // SAFETY: the library passes null or C strings.
        if text.is_null() { c"?" } else { unsafe { CStr::from_ptr(text) } }.to_string_lossy()
    });
    print(format!("{file}:{line}: {function}: Assertion `{assertion}' failed.\n").as_bytes());
    abort()
}

fn say_last_words(call: &str) {
    with_current_scope(|scope| {
        // When several threads throw at once, libstdc++ lets the first say why, and aborts on the others.
        let came_second = |log: &Log| log.has_just_printed("terminate called recursively");
        if scope.is_some_and(|scope| scope.state.log.or_receiver(came_second)) {
            thread::sleep(PATIENCE / 10);
        }
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        if IS_TAKEN.swap(true, Relaxed) {
            // The thread that came first ends the process when it has spoken.
            return thread::sleep(3 * PATIENCE);
        }
        let Some(scope) = scope else {
            // The code could be any capsule's.
            find_in_any(|state| {
                write_to_stderr(&last_words(state, call));
                None::<()>
            });
            return;
        };
        let lines = last_words(scope.state, call);
        let context = scope.allocator.context();
        match scope.state.log.or_receiver(Log::listener).filter(|_| context.is_on_host_thread()) {
            Some(listener) => tell(context, &*listener, lines),
            None => write_to_stderr(&lines),
        }
    });
}

/// The last has the reason, which the system's crash report is given too.
fn last_words(state: &State, call: &str) -> Vec<LogLine> {
    let library = state.images.modules().next().and_then(|module| module.path().file_name());
    let reason = format!("{} or one of its libraries called {call}", library.unwrap_or_default().display());
    let lines = state.log.or_receiver(|log| log.last_words(&reason));
    lines.last().inspect(|fatal| ebb_sys::process::explain_end(&fatal.message));
    lines
}

/// The listener may be waiting for a thread that waits for this one. So another thread stands by to abort.
fn tell(context: &Context, listener: &Listener, lines: Vec<LogLine>) {
    let (telling, told) = mpsc::sync_channel::<()>(0);
    let copy = lines.clone();
    let stand_by = move |_: &Context| {
        if told.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
            write_to_stderr(&copy);
            process::abort();
        }
        ptr::null_mut()
    };
    let Ok(mut watchdog) = Thread::spawn(context, c"ebb-last-words", 0, stand_by) else {
        return write_to_stderr(&lines);
    };
    for line in lines {
        listener(context, line);
    }
    drop(telling);
    watchdog.join();
}

/// It gives up on a pipe that nobody reads.
fn write_to_stderr(lines: &[LogLine]) {
    const FD: c_int = libc::STDERR_FILENO;
    if !is_standard_stream(FD) {
        return;
    }
    let text: String = lines.iter().map(|line| format!("ebb: {}\n", line.message.trim_end())).collect();
    // A pipe that is ready takes this much without waiting.
    for piece in text.as_bytes().chunks(libc::PIPE_BUF) {
        let mut stderr = libc::pollfd { fd: FD, events: libc::POLLOUT, revents: 0 };
        // SAFETY: it is given one descriptor.
        unsafe { libc::poll(&mut stderr, 1, PATIENCE.as_millis() as c_int) };
        if stderr.revents != libc::POLLOUT {
            return;
        }
        // SAFETY: the piece has that length.
        unsafe { libc::write(FD, piece.as_ptr().cast(), piece.len()) };
    }
}
