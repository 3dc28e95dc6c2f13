//! The one error type of this crate.

use ebb_ffi::*;
use std::fmt;

/// The outcome of anything that can fail here.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. It owns its text, so it outlives the plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A bad option, or a tensor with the wrong name, type, shape or size.
    InvalidArgument,
    /// The engine has shut down, or the value or token belongs to another engine.
    InvalidHandle,
    /// No plugin was found, or the library is not one that this host can use.
    PluginUnavailable,
    /// No usable ONNX Runtime library was found.
    RuntimeUnavailable,
    /// The model is empty, corrupt or not accepted by the runtime.
    InvalidModel,
    /// A memory limit was reached, or the system refused memory.
    OutOfMemory,
    /// The call was stopped by its token or by shutdown.
    Cancelled,
    /// A file could not be opened, read or written.
    Io,
    /// This process is the child of a fork, and the engine had threads or a call was under way.
    Forked,
    /// The request needs a newer plugin or runtime.
    Unsupported,
    /// The run took longer than its timeout.
    TimedOut,
    /// The call came from a callback, an output is still borrowed, a submitted run has not ended, or the system
    /// refused a thread.
    Busy,
    /// An operator failed on these inputs, for example on an index that is out of range.
    RunFailed,
    /// A bug in Ebb, or a failure that only a newer host knows by name.
    Internal,
    /// An isolated engine's helper has died. The next call starts another, and handles stay valid.
    Crashed,
}

impl Error {
    /// An error of your own, for closures and helpers that return this type.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// The cause.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, for people.
    pub fn message(&self) -> &str {
        &self.message
    }

    pub(crate) fn argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn from_status(status: ebb_status, message: String) -> Self {
        let kind = match status {
            EBB_INVALID_ARGUMENT => ErrorKind::InvalidArgument,
            EBB_INVALID_HANDLE => ErrorKind::InvalidHandle,
            EBB_RUNTIME_UNAVAILABLE => ErrorKind::RuntimeUnavailable,
            EBB_INVALID_MODEL => ErrorKind::InvalidModel,
            EBB_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
            EBB_CANCELLED => ErrorKind::Cancelled,
            EBB_IO => ErrorKind::Io,
            EBB_FORKED => ErrorKind::Forked,
            EBB_UNSUPPORTED => ErrorKind::Unsupported,
            EBB_TIMED_OUT => ErrorKind::TimedOut,
            EBB_BUSY => ErrorKind::Busy,
            EBB_RUN_FAILED => ErrorKind::RunFailed,
            EBB_CRASHED => ErrorKind::Crashed,
            _ => ErrorKind::Internal,
        };
        if message.is_empty() {
            return Self::new(kind, format!("the plugin failed with status {status}"));
        }
        Self::new(kind, message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
