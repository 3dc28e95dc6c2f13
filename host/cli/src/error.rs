//! Why the command failed, and the exit status that says so.

use std::path::Path;
use std::{fmt, io};

use ebb_host::ErrorKind;

/// The result of anything that can end the command.
pub type Result<T> = std::result::Result<T, Failure>;

/// The exit statuses as `--help` lists them.
pub const EXIT_STATUSES: &str = "\
Exit status:
   0  success               5  no plugin or runtime  10  not supported
   1  a check failed        6  out of memory         11  an isolated engine crashed
   2  bad command line      7  file or download      70  a bug in Ebb
   3  bad input             8  timed out
   4  bad model             9  an operator failed";

/// What went wrong. Each number is an exit status that scripts rely on, so none is ever reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Cause {
    /// The command did its work, and the verdict is bad.
    CheckFailed = 1,
    Usage = 2,
    Input = 3,
    Model = 4,
    /// The plugin or ONNX Runtime is missing or unusable.
    Runtime = 5,
    OutOfMemory = 6,
    Io = 7,
    TimedOut = 8,
    RunFailed = 9,
    Unsupported = 10,
    Crashed = 11,
    Internal = 70,
}

impl Cause {
    /// The name in JSON output.
    pub fn key(self) -> &'static str {
        match self {
            Self::CheckFailed => "check_failed",
            Self::Usage => "usage",
            Self::Input => "input",
            Self::Model => "model",
            Self::Runtime => "runtime",
            Self::OutOfMemory => "out_of_memory",
            Self::Io => "io",
            Self::TimedOut => "timed_out",
            Self::RunFailed => "run_failed",
            Self::Unsupported => "unsupported",
            Self::Crashed => "crashed",
            Self::Internal => "internal",
        }
    }
}

/// A cause and a message for the user.
#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

impl Failure {
    pub fn new(cause: Cause, message: impl fmt::Display) -> Self {
        Self { cause, message: message.to_string() }
    }

    /// Bad input data.
    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(Cause::Input, message)
    }

    /// For `map_err`: "cannot `verb` `path`: reason".
    pub fn file<'a>(verb: &'a str, path: &'a Path) -> impl Fn(io::Error) -> Self + 'a {
        move |error| Self::new(Cause::Io, format!("cannot {verb} {}: {error}", path.display()))
    }

    /// Says where it happened, in front of the message.
    pub fn within(self, place: impl fmt::Display) -> Self {
        Self::new(self.cause, format!("{place}: {}", self.message))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(Cause::Io, error)
    }
}

impl From<ebb_host::Error> for Failure {
    fn from(error: ebb_host::Error) -> Self {
        let cause = match error.kind() {
            ErrorKind::InvalidArgument => Cause::Input,
            ErrorKind::InvalidModel => Cause::Model,
            ErrorKind::PluginUnavailable | ErrorKind::RuntimeUnavailable => Cause::Runtime,
            ErrorKind::OutOfMemory => Cause::OutOfMemory,
            ErrorKind::Io => Cause::Io,
            ErrorKind::TimedOut => Cause::TimedOut,
            ErrorKind::RunFailed | ErrorKind::Busy => Cause::RunFailed,
            ErrorKind::Unsupported => Cause::Unsupported,
            ErrorKind::Crashed => Cause::Crashed,
            _ => Cause::Internal,
        };
        Self::new(cause, error)
    }
}

/// Returns a [`Cause::Input`] failure with a formatted message.
#[macro_export]
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::error::Failure::input(format!($($message)*))) };
}
pub use refuse;
