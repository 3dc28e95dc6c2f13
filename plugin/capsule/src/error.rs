//! Why a capsule or an account could not be opened.

use std::{fmt, io};

/// Why a capsule or an account could not be opened.
#[derive(Debug)]
pub struct Error {
    /// For programs.
    pub kind: ErrorKind,
    /// For people. It calls the library "it".
    pub message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The system refused memory or address space.
    OutOfMemory,
    /// The library, or one that it needs, cannot be read or linked.
    Unusable,
    /// A snapshot was made of other libraries, or by another build of this one.
    Outdated,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn unusable(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unusable, message: message.into() }
    }

    pub(crate) fn outdated(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Outdated, message: message.into() }
    }

    /// For `map_err`, after a system call. `doing` reads like "cannot open it".
    pub(crate) fn while_trying(doing: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| {
            let is_memory = cause.kind() == io::ErrorKind::OutOfMemory;
            let kind = if is_memory { ErrorKind::OutOfMemory } else { ErrorKind::Unusable };
            Self { kind, message: format!("{doing}: {cause}") }
        }
    }

    /// Puts what the error is about in front of its message.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
