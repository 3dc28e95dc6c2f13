//! Readers of input files. This file finds a file's format and decodes its text.

pub mod csv;
#[cfg(test)]
mod fuzz;
pub mod json;
pub mod npy;
pub mod proto;

use std::io::{self, Read};
use std::path::Path;

use crate::error::{Result, refuse};
use crate::units::format_size;

/// The most bytes in a binary file, or in one array of an archive. It is also protobuf's own limit.
pub const MAX_BINARY_BYTES: u64 = 2 << 30;
/// The most bytes in a text file. Parsing takes many times that.
pub const MAX_TEXT_BYTES: u64 = 64 << 20;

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
            _ if bytes.starts_with(b"PK\x03\x04") => Self::Npz,
            Some(format) => format,
            // The tags of a TensorProto's dimensions and of its type; no text starts with them.
            None if matches!(bytes, [0x08 | 0x10, ..]) => Self::Proto,
            None if matches!(first, Some(b'[' | b'{')) => Self::Json,
            None => Self::Csv,
        }
    }
}

/// Reads to the end, unless that is past `limit`. `size` is what the source says it has, or 0.
pub fn read_limited(source: impl Read, size: u64, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if size <= limit {
        bytes.try_reserve_exact(size as usize)?;
        source.take(limit + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, too_large(limit)));
    }
    Ok(bytes)
}

fn too_large(limit: u64) -> String {
    format!("it is larger than {}, the limit for its format", format_size(limit))
}

/// The content of a text file.
pub struct Text {
    pub content: String,
    /// The first line that was not valid Unicode, and was read as Latin-1.
    guessed_line: Option<usize>,
}

impl Text {
    /// Decodes UTF-8 or UTF-16. Anything else is read as Latin-1, which does no harm to numbers.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        if bytes.len() as u64 > MAX_TEXT_BYTES {
            refuse!("{}; save it as .npy", too_large(MAX_TEXT_BYTES));
        }
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            let (units, rest) = bytes.as_chunks();
            let units: Vec<u16> = units.iter().copied().map(unit).collect();
            String::from_utf16(&units).ok().filter(|_| rest.is_empty())
        };
        let (content, guessed_line) = match (bytes, str::from_utf8(bytes)) {
            ([0xff, 0xfe, ..] | [1..0x80, 0, ..], _) => (utf16(u16::from_le_bytes), None),
            ([0xfe, 0xff, ..] | [0, 1..0x80, ..], _) => (utf16(u16::from_be_bytes), None),
            (_, Ok(text)) => (Some(text.into()), None),
            (_, Err(error)) => {
                let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
                (Some(bytes.iter().copied().map(char::from).collect()), Some(line))
            }
        };
        let Some(content) = content else { refuse!("it starts like UTF-16 text, but is not valid as that") };
        match content.trim_start_matches('\u{feff}') {
            content if content.trim().is_empty() => refuse!("it is empty"),
            content => Ok(Self { content: content.into(), guessed_line }),
        }
    }

    /// Strings reach the model, so their encoding must not be a guess.
    pub fn require_unicode(&self) -> Result<()> {
        match self.guessed_line {
            Some(line) => refuse!("line {line} is neither UTF-8 nor UTF-16; save the file as UTF-8"),
            None => Ok(()),
        }
    }
}
