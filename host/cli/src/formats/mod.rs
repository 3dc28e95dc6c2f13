//! Readers of input files. This file finds a file's format.

pub mod csv;
pub mod json;
mod limits;
mod names;
pub mod npy;
pub mod npz;
pub mod proto;
#[cfg(test)]
mod tests;
mod text;

use std::path::Path;

pub use limits::{MAX_BINARY_BYTES, MAX_TEXT_BYTES, read_limited};
pub use names::Names;
pub use text::Text;

/// How a zip file starts.
pub const ZIP_SIGNATURE: [u8; 4] = *b"PK\x03\x04";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Npy,
    Npz,
    Proto,
    Json,
    Csv,
}

impl Format {
    /// The format that a file's name claims.
    pub fn of_name(path: &Path) -> Option<Self> {
        Some(match path.extension()?.to_str()?.to_lowercase().as_str() {
            "npy" => Self::Npy,
            "npz" => Self::Npz,
            "pb" => Self::Proto,
            "json" | "jsonl" | "ndjson" => Self::Json,
            "csv" | "tsv" => Self::Csv,
            _ => return None,
        })
    }

    /// Trusts a signature most, then the name, then the first character.
    pub fn detect(claimed: Option<Self>, bytes: &[u8]) -> Self {
        let first = bytes.iter().find(|byte| byte.is_ascii_graphic());
        match claimed {
            _ if bytes.starts_with(npy::MAGIC) => Self::Npy,
            _ if bytes.starts_with(&ZIP_SIGNATURE) => Self::Npz,
            Some(format) => format,
            None if proto::starts_like_a_tensor(bytes) => Self::Proto,
            None if matches!(first, Some(b'[' | b'{')) => Self::Json,
            None => Self::Csv,
        }
    }
}
