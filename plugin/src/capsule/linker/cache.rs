//! Reads glibc's `ld.so.cache`.
//!
//! This file uses nothing else of the plugin, so that `tests/fuzz` can include it.
#![forbid(unsafe_code)]

use std::ffi::CStr;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// Each library's name and path, best first, for every architecture. Those that need a particular processor
/// are left out.
pub fn entries(file: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    // Before glibc 2.32 a table in the old format comes first.
    let old = number(file, 12).filter(|_| file.starts_with(OLD_MAGIC));
    let start = old.map_or(0, |count| (16 + 12 * count).next_multiple_of(8));
    let cache = file.get(start..).filter(|cache| cache.starts_with(MAGIC)).unwrap_or_default();
    let text =
        move |entry, at| Some(CStr::from_bytes_until_nul(cache.get(number(entry, at)?..)?).ok()?.to_bytes());
    (cache.get(48..).unwrap_or_default().chunks_exact(24))
        .take(number(cache, 20).unwrap_or(0))
        .filter(|entry| entry[16..] == [0; 8])
        .filter_map(move |entry| Some((text(entry, 4)?, text(entry, 8)?)))
}
