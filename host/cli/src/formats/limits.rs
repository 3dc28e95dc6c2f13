//! How large a file may be.

use std::io::{self, Read};

use crate::units::format_size;

/// The most bytes in a binary file, or in one array of an archive. It is also protobuf's own limit.
pub const MAX_BINARY_BYTES: u64 = 2 << 30;
/// The most bytes in a text file.
pub const MAX_TEXT_BYTES: u64 = 64 << 20;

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

pub fn too_large(limit: u64) -> String {
    format!("it is larger than {}, the limit for its format", format_size(limit))
}
