//! The one error type, and the one place where a failure gets its status.
//!
//! The layers below have errors of their own, which know nothing of the ABI. Each is turned into a status here,
//! once. Afterwards only its message may change.

use ebb_capsule::{Limit, Shortage};
use ebb_ffi::*;
use ebb_guest::Refusal;
use std::fmt::Display;
use std::io;

/// The ABI's statuses for a failure. `ebb.h` says what each means.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(i32)]
#[expect(missing_docs)]
pub enum Status {
    InvalidArgument = EBB_INVALID_ARGUMENT,
    InvalidHandle = EBB_INVALID_HANDLE,
    RuntimeUnavailable = EBB_RUNTIME_UNAVAILABLE,
    InvalidModel = EBB_INVALID_MODEL,
    OutOfMemory = EBB_OUT_OF_MEMORY,
    Cancelled = EBB_CANCELLED,
    Io = EBB_IO,
    Forked = EBB_FORKED,
    Unsupported = EBB_UNSUPPORTED,
    TimedOut = EBB_TIMED_OUT,
    Busy = EBB_BUSY,
    Internal = EBB_INTERNAL,
    RunFailed = EBB_RUN_FAILED,
    Pending = EBB_PENDING,
    Crashed = EBB_CRASHED,
}

impl Status {
    /// The status and the message for a call that could not begin. There may be no memory to format one.
    pub fn of_refusal(refusal: Refusal) -> (Self, &'static str) {
        match refusal {
            Refusal::Forked => (
                Self::Forked,
                "this process was forked during a call of Ebb's, so no engine from before works here; start a new one",
            ),
            Refusal::Unloaded => {
                (Self::InvalidHandle, "the process is exiting, and the plugin has already been torn down")
            }
            Refusal::InCallback => {
                (Self::Busy, "a callback may call nothing of Ebb's but cancel, submit and poll")
            }
            Refusal::TooManyThreads => (Self::Busy, "too many threads are inside Ebb at once"),
            Refusal::OutOfMemory => {
                (Self::OutOfMemory, "the system refused the memory that the plugin itself needs")
            }
        }
    }

    fn of_io(kind: io::ErrorKind) -> Self {
        if kind == io::ErrorKind::OutOfMemory { Self::OutOfMemory } else { Self::Io }
    }
}

/// A status for programs, and a message for people.
#[derive(Clone, Debug)]
pub struct Error {
    status: Status,
    message: String,
}

/// What every fallible function of the engine gives.
pub type Result<T> = std::result::Result<T, Error>;

/// `error!(Status, "format", ...)`
#[macro_export]
macro_rules! error {
    ($status:ident, $($text:tt)*) => { $crate::Error::new($crate::Status::$status, format!($($text)*)) };
}

/// Returns `Err(error!(...))`.
#[macro_export]
macro_rules! bail {
    ($($all:tt)*) => { return Err($crate::error!($($all)*)) };
}

/// What the runtime was doing when it failed, where that tells whose fault it is.
#[derive(Clone, Copy)]
pub(crate) enum During<'a> {
    Start,
    SettingOptions,
    AddingProvider,
    /// With the path under which the runtime knows the model.
    Load(&'a str),
    MakingValue,
    WritingProfile,
}

impl Error {
    /// For a failure that Ebb finds itself.
    pub fn new(status: Status, message: String) -> Self {
        Self { status, message }
    }

    /// A failed system call. `doing` reads like "cannot open x".
    pub fn io(doing: impl Display, cause: io::Error) -> Self {
        Self::new(Status::of_io(cause.kind()), format!("{doing}: {cause}"))
    }

    /// For `map_err`, after a call of the runtime.
    pub(crate) fn of_runtime(during: During) -> impl Fn(ebb_ort::Error) -> Self {
        use ebb_ort::ErrorKind::{Failed, InvalidArgument, OutOfMemory};
        move |error| match (during, error.kind) {
            (During::Start, kind) if kind != OutOfMemory => {
                Self::new(Status::RuntimeUnavailable, error.message)
            }
            (During::SettingOptions, _) | (During::MakingValue, Failed) => {
                Self::new(Status::InvalidArgument, error.message)
            }
            (During::Load(path), Failed | InvalidArgument) => {
                Self::new(Status::InvalidModel, error.without_path(path).message)
            }
            (During::AddingProvider, Failed) => Self::new(Status::RuntimeUnavailable, error.message),
            (During::WritingProfile, _) => Self::new(Status::Io, error.message),
            _ => error.into(),
        }
    }

    /// For programs.
    pub fn status(&self) -> Status {
        self.status
    }

    /// For people.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// Puts what the error is about in front of its message.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl From<ebb_ort::Error> for Error {
    fn from(error: ebb_ort::Error) -> Self {
        use ebb_ort::ErrorKind;
        let status = match error.kind {
            ErrorKind::InvalidArgument => Status::InvalidArgument,
            ErrorKind::ForeignValue => Status::InvalidHandle,
            ErrorKind::Unsupported => Status::Unsupported,
            ErrorKind::OutOfMemory => Status::OutOfMemory,
            ErrorKind::UnusableLibrary | ErrorKind::Outdated => Status::RuntimeUnavailable,
            ErrorKind::Failed => Status::RunFailed,
        };
        Self::new(status, error.message)
    }
}

impl From<ebb_capsule::Error> for Error {
    fn from(error: ebb_capsule::Error) -> Self {
        ebb_ort::Error::from(error).into()
    }
}

impl From<ebb_weights::Error> for Error {
    fn from(error: ebb_weights::Error) -> Self {
        use ebb_weights::ErrorKind;
        let status = match error.kind {
            ErrorKind::Io(kind) => Status::of_io(kind),
            ErrorKind::InvalidModel => Status::InvalidModel,
            ErrorKind::InvalidRegion => Status::InvalidArgument,
        };
        Self::new(status, error.message)
    }
}

impl From<Shortage> for Error {
    fn from(shortage: Shortage) -> Self {
        let size = |bytes: usize| match bytes >> 20 {
            0 => format!("{bytes} bytes"),
            mebibytes => format!("{bytes} bytes ({mebibytes} MiB)"),
        };
        let used = size(shortage.used);
        let request = size(shortage.request);
        let over = |whose: &str, limit: usize| {
            format!(
                "the {whose}'s memory limit is {}, with {used} in use and a request for {request} more",
                size(limit)
            )
        };
        let message = match shortage.limit {
            Limit::Account(limit) => over("model", limit),
            Limit::Capsule(limit) => over("engine", limit),
            Limit::System => {
                format!("out of memory: with {used} in use, a request for {request} more was refused")
            }
        };
        Self::new(Status::OutOfMemory, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ebb_ort::ErrorKind::{Failed, InvalidArgument, OutOfMemory, Unsupported};

    #[test]
    fn whose_fault_a_failure_is_depends_on_the_step() {
        let load = During::Load("/served/model");
        for (during, kind, status) in [
            (During::Start, Failed, Status::RuntimeUnavailable),
            (During::Start, OutOfMemory, Status::OutOfMemory),
            (During::SettingOptions, Failed, Status::InvalidArgument),
            (load, Failed, Status::InvalidModel),
            (load, InvalidArgument, Status::InvalidModel),
            (During::MakingValue, Failed, Status::InvalidArgument),
            (During::MakingValue, Unsupported, Status::Unsupported),
            (During::WritingProfile, Failed, Status::Io),
        ] {
            assert_eq!(
                Error::of_runtime(during)(ebb_ort::Error { kind, message: String::new() }).status(),
                status
            );
        }
        let message = "Load model from /served/model failed: /served/model is odd".into();
        assert_eq!(
            Error::of_runtime(load)(ebb_ort::Error { kind: Failed, message }).message(),
            "the model is odd"
        );
    }
}
