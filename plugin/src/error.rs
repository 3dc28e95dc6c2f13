//! The one error type: a status of the ABI and a message for people.

use ebb_ffi::{EBB_IO, EBB_OUT_OF_MEMORY, ebb_status};
use std::fmt::Display;
use std::io;

#[derive(Clone, Debug)]
pub struct Error {
    pub status: ebb_status,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Error>;

/// `error!(EBB_IO, "format", ...)`
macro_rules! error {
    ($status:ident, $($text:tt)*) => {
        $crate::error::Error { status: ebb_ffi::$status, message: format!($($text)*) }
    };
}

/// Returns `Err(error!(...))`.
macro_rules! bail {
    ($($all:tt)*) => { return Err($crate::error::error!($($all)*)) };
}
pub(crate) use {bail, error};

impl Error {
    /// A failed system call; `doing` reads like "cannot open x".
    pub fn io(doing: impl Display, cause: io::Error) -> Self {
        let status = if cause.kind() == io::ErrorKind::OutOfMemory { EBB_OUT_OF_MEMORY } else { EBB_IO };
        Self { status, message: format!("{doing}: {cause}") }
    }

    /// Puts what the error is about in front of its message.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}
