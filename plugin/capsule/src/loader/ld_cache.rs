//! Reads glibc's `ld.so.cache`.
#![forbid(unsafe_code)]

use std::ffi::CStr;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const COUNT_OFFSET: usize = 20;
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;
// Offsets in an entry. The first two hold the offsets of strings, counted from the header.
const NAME_OFFSET: usize = 4;
const PATH_OFFSET: usize = 8;
const HARDWARE_OFFSET: usize = 16;

// Before glibc 2.32 a table in an older format comes first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const OLD_COUNT_OFFSET: usize = 12;
const OLD_HEADER_SIZE: usize = 16;
const OLD_ENTRY_SIZE: usize = 12;

pub struct Entry<'a> {
    pub path: &'a [u8],
    pub needs_particular_processor: bool,
}

fn number(bytes: &[u8], offset: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?) as usize)
}

/// The libraries, best first, of every architecture, whose names begin with `prefix`. To match a whole name, end that
/// with its NUL.
pub fn entries<'a>(file: &'a [u8], prefix: &[u8]) -> impl Iterator<Item = Entry<'a>> {
    let old_count = number(file, OLD_COUNT_OFFSET).filter(|_| file.starts_with(OLD_MAGIC));
    let start = old_count.map_or(0, |count| (OLD_HEADER_SIZE + OLD_ENTRY_SIZE * count).next_multiple_of(8));
    let cache = file.get(start..).filter(|cache| cache.starts_with(MAGIC)).unwrap_or_default();
    let text_from = move |entry: &[u8], field: usize| cache.get(number(entry, field)?..);
    (cache.get(HEADER_SIZE..).unwrap_or_default().chunks_exact(ENTRY_SIZE))
        .take(number(cache, COUNT_OFFSET).unwrap_or(0))
        .filter(move |entry| text_from(entry, NAME_OFFSET).is_some_and(|name| name.starts_with(prefix)))
        .filter_map(move |entry| {
            Some(Entry {
                path: CStr::from_bytes_until_nul(text_from(entry, PATH_OFFSET)?).ok()?.to_bytes(),
                needs_particular_processor: entry[HARDWARE_OFFSET..] != [0; 8],
            })
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_systems_cache_lists_libc_with_or_without_an_old_table_in_front() {
        let file = std::fs::read(ebb_sys::linker::CACHE_FILE.unwrap()).unwrap();
        let current = &file[file.windows(MAGIC.len()).position(|window| window == MAGIC).unwrap()..];
        let old_table = [OLD_MAGIC, &[0], &1u32.to_le_bytes(), &[0; OLD_ENTRY_SIZE + 4]].concat();
        for file in [current, &[&old_table, current].concat()] {
            let lists_libc = |prefix| entries(file, prefix).any(|entry| entry.path.ends_with(b"/libc.so.6"));
            assert!(lists_libc(b"libc.so.6\0") && lists_libc(b"libc.so"));
            assert!(!lists_libc(b"libc.so\0") && !lists_libc(b"libm"));
        }
        assert_eq!(entries(&current[1..], b"").count(), 0);
    }
}
