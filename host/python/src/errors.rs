//! Turns the host crate's errors into the exceptions of `ebb._errors`.

use ebb_host::{Error, ErrorKind};
use pyo3::prelude::*;

/// For `?` on the host crate's results.
pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    #[inline]
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, error.kind(), error.message()))
    }
}

#[cold]
pub fn exception(py: Python<'_>, kind: ErrorKind, message: &str) -> PyErr {
    let class = match kind {
        ErrorKind::InvalidArgument => "InvalidArgument",
        ErrorKind::InvalidHandle | ErrorKind::Forked => "Gone",
        ErrorKind::PluginUnavailable | ErrorKind::RuntimeUnavailable => "RuntimeUnavailable",
        ErrorKind::InvalidModel => "InvalidModel",
        ErrorKind::OutOfMemory => "OutOfMemory",
        ErrorKind::Cancelled => "Cancelled",
        ErrorKind::Unsupported => "Unsupported",
        ErrorKind::TimedOut => "TimedOut",
        ErrorKind::RunFailed => "RunFailed",
        ErrorKind::Crashed => "Crashed",
        _ => "Fail",
    };
    raised(py, class, message)
}

/// An exception of the class of this name.
#[cold]
pub fn raised(py: Python<'_>, class: &str, message: &str) -> PyErr {
    let made = py.import("ebb._errors").and_then(|errors| errors.call_method1(class, (message,)));
    made.map_or_else(|error| error, PyErr::from_value)
}
