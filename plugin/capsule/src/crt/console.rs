//! The library's `stdout` and `stderr`.

use crate::error::{Error, Result};
use crate::log::Log;
use std::sync::Arc;
use std::{io, ptr};

/// Whether a library that may print can have libc's own `name`.
pub fn is_replaced_only_to_silence(name: &str) -> bool {
    let plain = name.strip_prefix("__").and_then(|name| name.strip_suffix("_chk")).unwrap_or(name);
    matches!(
        plain,
        "stdout" | "stderr" | "write" | "writev" | "puts" | "putchar" | "putchar_unlocked" | "perror"
    ) || matches!(plain, "putwc" | "fputwc" | "printf" | "vprintf" | "dprintf" | "vdprintf")
}

/// The stream that the library knows as `stdout` and `stderr`. What is written to it becomes log events.
pub struct Console {
    /// Boxed, since the library is given the variable's address.
    stream: Box<*mut libc::FILE>,
    /// What the stream writes to, where libc can make such a stream. Elsewhere the functions that write are replaced.
    _sink: Arc<dyn Send + Sync>,
}

// SAFETY: libc locks a stream for each use, and it may be closed on any thread.
unsafe impl Send for Console {}
// SAFETY: the variable is never changed, and libc locks the stream for each use.
unsafe impl Sync for Console {}

impl Console {
    pub fn open(log: &Arc<Log>) -> Result<Self> {
        let log = log.clone();
        let sink = Arc::new(move |text: &[u8]| log.or_receiver(|log| log.print(text)));
        // SAFETY: the stream is closed on drop, while the sink is still held.
        let stream = unsafe { ebb_sys::stream::open(&*sink) };
        if stream.is_null() {
            return Err(Error::while_trying("cannot create a stream")(io::Error::last_os_error()));
        }
        Ok(Self { stream: Box::new(stream), _sink: sink })
    }

    /// The address of the stream.
    pub fn address(&self) -> usize {
        self.stream.addr()
    }

    /// The address of a `FILE *` variable.
    pub fn variable(&self) -> *const () {
        ptr::from_ref(&*self.stream).cast()
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        // SAFETY: the stream is open, and the library that used it has stopped or never started.
        unsafe { ebb_sys::stream::close(*self.stream) };
    }
}
