//! Why a model's bytes could not be read or understood.

use std::{fmt, io};

/// Why a model's bytes could not be read or understood.
#[derive(Debug)]
pub struct Error {
    /// For programs.
    pub kind: ErrorKind,
    /// For people. It calls the model "it".
    pub message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// A system call failed.
    Io(io::ErrorKind),
    /// The bytes are not a model that can be loaded.
    InvalidModel,
    /// The caller's offset and length do not lie in the file.
    InvalidRegion,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// `doing` reads like "cannot open it".
    pub(crate) fn io(doing: impl fmt::Display, cause: io::Error) -> Self {
        Self { kind: ErrorKind::Io(cause.kind()), message: format!("{doing}: {cause}") }
    }

    pub(crate) fn invalid_model(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::InvalidModel, message: message.into() }
    }

    /// Puts what the error is about in front of its message.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}
