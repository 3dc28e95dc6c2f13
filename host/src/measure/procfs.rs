//! Reads files and folders of `/proc` through buffers on the stack, because `opendir` and `BufReader` allocate.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};

/// Holds the longest line of `/proc/self/maps` that has a path of at most `PATH_MAX`. Longer lines are cut.
const LINE: usize = 4096 + 256;

/// Opens a file for reading.
pub fn open(path: &CStr) -> io::Result<File> {
    // SAFETY: the path is NUL-terminated.
    own(unsafe { libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) })
}

/// Creates a file in memory, which adds neither a mapping nor resident pages to the process.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    // SAFETY: the name is NUL-terminated.
    own(unsafe { libc::memfd_create(name.as_ptr(), libc::MFD_CLOEXEC) })
}

fn own(new_descriptor: i32) -> io::Result<File> {
    if new_descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: both callers have just opened it, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(new_descriptor) })
}

/// Formats a short path into `buffer`.
pub fn path<'a>(buffer: &'a mut [u8; 64], text: std::fmt::Arguments<'_>) -> &'a CStr {
    let mut rest = &mut buffer[..];
    write!(rest, "{text}\0").expect("paths under /proc/self are short");
    CStr::from_bytes_until_nul(buffer).expect("a NUL was just written")
}

/// The start of a small file.
pub fn head<'a>(path: &CStr, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let length = open(path)?.read(buffer)?;
    Ok(&buffer[..length])
}

/// Where a symbolic link points.
pub fn link<'a>(path: &CStr, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    // SAFETY: the path is NUL-terminated, and the length is the buffer's.
    let length = unsafe { libc::readlink(path.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len()) };
    usize::try_from(length).map(|length| &buffer[..length]).map_err(|_| io::Error::last_os_error())
}

/// Shows `visit` each line, without its newline.
pub fn lines(mut source: impl Read, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = [0; LINE];
    let (mut held, mut cut) = (0, false);
    loop {
        let count = source.read(&mut buffer[held..])?;
        if count == 0 {
            return if held > 0 && !cut { visit(&buffer[..held]) } else { Ok(()) };
        }
        held += count;
        let mut start = 0;
        while let Some(length) = buffer[start..held].iter().position(|&byte| byte == b'\n') {
            if !std::mem::take(&mut cut) {
                visit(&buffer[start..start + length])?;
            }
            start += length + 1;
        }
        buffer.copy_within(start..held, 0);
        held -= start;
        if held == LINE {
            if !std::mem::replace(&mut cut, true) {
                visit(&buffer)?;
            }
            held = 0;
        }
    }
}

/// Shows `visit` each entry of a folder whose name is a number.
pub fn numbers(folder: &File, mut visit: impl FnMut(i32) -> io::Result<()>) -> io::Result<()> {
    const LENGTH_AT: usize = std::mem::offset_of!(libc::dirent64, d_reclen);
    const NAME_AT: usize = std::mem::offset_of!(libc::dirent64, d_name);
    let mut buffer = [0u8; 1024];
    loop {
        // SAFETY: the length is the buffer's.
        let filled = unsafe {
            libc::syscall(libc::SYS_getdents64, folder.as_raw_fd(), buffer.as_mut_ptr(), buffer.len())
        };
        let mut rest = match usize::try_from(filled) {
            Ok(0) => return Ok(()),
            Ok(filled) => &buffer[..filled],
            Err(_) => return Err(io::Error::last_os_error()),
        };
        while !rest.is_empty() {
            let (entry, next) =
                rest.split_at(u16::from_ne_bytes([rest[LENGTH_AT], rest[LENGTH_AT + 1]]).into());
            let name = entry[NAME_AT..].split(|&byte| byte == 0).next();
            if let Some(number) = name.and_then(|name| number(name, 10)) {
                visit(number as i32)?;
            }
            rest = next;
        }
    }
}

/// The words of a line.
pub fn words(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// Parses a whole word as a number.
pub fn number(word: &[u8], radix: u32) -> Option<u64> {
    u64::from_str_radix(str::from_utf8(word).ok()?, radix).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_any_length_are_seen_once() {
        let mut seed = 1u64;
        for _ in 0..200 {
            let lengths: Vec<usize> = std::iter::repeat_with(|| {
                seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
                [0, 80, LINE - 2, 2 * LINE - 2][(seed >> 62) as usize] + (seed >> 32) as usize % 4
            })
            .take(8)
            .collect();
            let text: String = lengths.iter().map(|&length| "x".repeat(length) + "\n").collect();
            let mut seen = Vec::new();
            lines(text.as_bytes(), |line| {
                seen.push(line.len());
                Ok(())
            })
            .unwrap();
            assert_eq!(seen, lengths.iter().map(|&length| length.min(LINE)).collect::<Vec<_>>());
        }
    }
}
