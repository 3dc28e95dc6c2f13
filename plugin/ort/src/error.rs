//! What the runtime's failures mean. Its codes are too coarse for that, so this is the one place that reads
//! its English.

use ort_sys::OrtErrorCode;
use std::fmt::Display;

/// Why a call failed.
#[derive(Debug)]
pub struct Error {
    /// For programs.
    pub kind: ErrorKind,
    /// For people.
    pub message: String,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// Something that the caller gave is wrong.
    InvalidArgument,
    /// A value of another runtime was given.
    ForeignValue,
    /// The request is sound, but this runtime or these wrappers cannot serve it.
    Unsupported,
    /// The system refused memory.
    OutOfMemory,
    /// The library cannot be linked, or is not a runtime that can be used.
    UnusableLibrary,
    /// A snapshot was made of other libraries, or by another build of Ebb.
    Outdated,
    /// Any other failure inside the runtime.
    Failed,
}

pub type Result<T> = std::result::Result<T, Error>;

/// `error!(Kind, "format", ...)`
macro_rules! error {
    ($kind:ident, $($text:tt)*) => {
        $crate::error::Error { kind: $crate::error::ErrorKind::$kind, message: format!($($text)*) }
    };
}

/// Returns `Err(error!(...))`.
macro_rules! bail {
    ($($all:tt)*) => { return Err($crate::error::error!($($all)*)) };
}
pub(crate) use {bail, error};

/// An output does not fit the caller's buffer. That is found inside an operator, whose failure has any code.
const BAD_BUFFER: [&str; 2] = ["output OrtValue provided", "OrtValue shape verification"];
/// An operator failed. If its code speaks of an invalid argument, that is the operator's and not the caller's.
const OPERATOR_FAILED: &str = "status code returned while running";
/// A tensor cannot be made, since the runtime is older than its element type.
const UNKNOWN_TYPE: &str = "not supported";

impl Error {
    /// The meaning of an `OrtStatus`.
    pub(crate) fn of_status(code: i32, message: &str) -> Self {
        let message = without_source_positions(message);
        let is_invalid =
            code == OrtErrorCode::ORT_INVALID_ARGUMENT as i32 && !message.contains(OPERATOR_FAILED);
        let is_bad_buffer = BAD_BUFFER.iter().any(|phrase| message.contains(phrase));
        let kind = if is_invalid || is_bad_buffer { ErrorKind::InvalidArgument } else { ErrorKind::Failed };
        Self { kind, message }
    }

    /// The meaning of a failure to make a value of `tensor`, which has been checked.
    pub(crate) fn while_making(self, tensor: impl Display) -> Self {
        if self.message.contains(UNKNOWN_TYPE) {
            return error!(Unsupported, "this ONNX Runtime does not support the element type of {tensor}");
        }
        self
    }

    /// Whether a load has failed, with this message, because nodes were left for the CPU and a setting forbids that.
    pub fn is_about_cpu_fallback(message: &str) -> bool {
        message.contains("fallback to CPU EP has been explicitly disabled")
    }

    /// Calls the file at `path` "the model", for a caller to whom the path means nothing.
    pub fn without_path(self, path: &str) -> Self {
        let message =
            self.message.replace(&format!("Load model from {path} failed:"), "").replace(path, "the model");
        Self { message: message.trim().into(), ..self }
    }
}

impl From<ebb_capsule::Error> for Error {
    fn from(error: ebb_capsule::Error) -> Self {
        let kind = match error.kind {
            ebb_capsule::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
            ebb_capsule::ErrorKind::Unusable => ErrorKind::UnusableLibrary,
            ebb_capsule::ErrorKind::Outdated => ErrorKind::Outdated,
        };
        Self { kind, message: error.message }
    }
}

/// Debian's runtime registers each of ONNX's operators twice from the same place, and prints a line for each.
pub fn repeats_a_schema(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("Schema error: Trying to register schema") else { return false };
    rest.split_once(", but it is already registered").is_some_and(|(first, place)| first.ends_with(place))
}

/// Drops the source positions and C++ signatures that the runtime puts in front of a cause. They can be
/// longer than all the room that a caller has for the message.
fn without_source_positions(message: &str) -> String {
    let mut kept = String::new();
    let mut rest = message.trim_end();
    while let Some(suffix) = [".cc:", ".h:", ".cpp:"].iter().filter_map(|suffix| rest.find(suffix)).min() {
        let path = rest[..suffix].rfind(' ').map_or(0, |space| space + 1);
        // Only a position with a whole path has a signature after it.
        let Some(cause) = after_signature(&rest[suffix..]).filter(|_| rest[path..].starts_with('/')) else {
            break;
        };
        kept += &rest[..path];
        rest = cause;
    }
    kept + rest
}

/// What follows the first signature in `text`. That ends with its parameters, perhaps `const`, and perhaps the
/// arguments of a template.
fn after_signature(text: &str) -> Option<&str> {
    let parameters = &text[text.find('(')?..];
    let mut depth = 0;
    for (position, letter) in parameters.char_indices() {
        match letter {
            '(' | '[' | '<' => depth += 1,
            ')' | ']' | '>' => depth -= 1,
            ' ' if depth <= 0 => {
                let rest = parameters[position + 1..].trim_start_matches("const ");
                let after_template =
                    rest.strip_prefix("[with ").and_then(|arguments| arguments.split_once("] "));
                return Some(after_template.map_or(rest, |(_, beyond)| beyond));
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn positions_and_signatures_go_and_the_cause_stays() {
        for (raw, plain) in [
            ("Failed: /src/a.cc:12 void f(int, std::pair<a, b>) const x was false. ", "Failed: x was false."),
            ("/src/a.h:1 T g() [with T = int] bad /src/b.cpp:2 int h() value", "bad value"),
            ("a.cc:12 Resolve (twice) failed", "a.cc:12 Resolve (twice) failed"),
        ] {
            assert_eq!(without_source_positions(raw), plain);
        }
    }

    #[test]
    fn only_the_callers_own_mistakes_are_invalid_arguments() {
        let invalid = OrtErrorCode::ORT_INVALID_ARGUMENT as i32;
        let kind = |code, message| Error::of_status(code, message).kind;
        assert_eq!(kind(invalid, "Invalid input name: x"), ErrorKind::InvalidArgument);
        assert_eq!(kind(invalid, "Non-zero status code returned while running Gather"), ErrorKind::Failed);
        assert_eq!(kind(1, "while running: OrtValue shape verification failed"), ErrorKind::InvalidArgument);
        assert_eq!(kind(1, "anything else"), ErrorKind::Failed);
    }
}
