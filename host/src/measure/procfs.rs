//! Reads files and folders of `/proc` through buffers on the stack, because `opendir` and `BufReader` allocate.

use std::ffi::CStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;

use rustix::fs::{MemfdFlags, Mode, OFlags, RawDir};

/// Holds the longest line of `/proc/self/maps` that has a path of at most `PATH_MAX`. Longer lines are cut.
const LINE: usize = libc::PATH_MAX as usize + 256;

/// Opens a file for reading.
pub fn open(path: &CStr) -> io::Result<File> {
    Ok(rustix::fs::open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?.into())
}

/// Creates a file in memory, which adds neither a mapping nor resident pages to the process.
pub fn memory_file(name: &CStr) -> io::Result<File> {
    Ok(rustix::fs::memfd_create(name, MemfdFlags::CLOEXEC)?.into())
}

/// Room for a short path.
pub struct PathBuffer([u8; 64]);

impl Default for PathBuffer {
    fn default() -> Self {
        Self([0; _])
    }
}

impl PathBuffer {
    pub fn format(&mut self, text: std::fmt::Arguments<'_>) -> &CStr {
        write!(&mut self.0[..], "{text}\0").expect("paths under /proc/self are short");
        CStr::from_bytes_until_nul(&self.0).expect("a NUL was just written")
    }
}

/// The start of a small file.
pub fn head<'a>(path: &CStr, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let length = open(path)?.read(buffer)?;
    Ok(&buffer[..length])
}

/// Where a symbolic link points.
pub fn link<'a>(path: &CStr, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let length = rustix::fs::readlinkat_raw(rustix::fs::CWD, path, &mut *buffer)?;
    Ok(&buffer[..length])
}

/// Shows `visit` each line, without its newline.
pub fn lines(mut source: impl Read, mut visit: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = [0; LINE];
    let mut held = 0;
    // Whether the buffer starts with the rest of a long line, whose start `visit` has already seen.
    let mut in_long_line = false;
    loop {
        let count = source.read(&mut buffer[held..])?;
        if count == 0 {
            return if held > 0 && !in_long_line { visit(&buffer[..held]) } else { Ok(()) };
        }
        held += count;
        let mut start = 0;
        while let Some(length) = buffer[start..held].iter().position(|&byte| byte == b'\n') {
            if !in_long_line {
                visit(&buffer[start..start + length])?;
            }
            in_long_line = false;
            start += length + 1;
        }
        buffer.copy_within(start..held, 0);
        held -= start;
        if held == LINE {
            if !in_long_line {
                visit(&buffer)?;
            }
            in_long_line = true;
            held = 0;
        }
    }
}

/// Shows `visit` each entry of a folder whose name is a number.
pub fn numbers(folder: &File, mut visit: impl FnMut(i32) -> io::Result<()>) -> io::Result<()> {
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(folder, &mut buffer);
    while let Some(entry) = entries.next() {
        if let Some(number) = number(entry?.file_name().to_bytes(), 10) {
            visit(number as i32)?;
        }
    }
    Ok(())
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
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Short lines, and those that end near the end of the buffer.
    fn line_length() -> impl Strategy<Value = usize> {
        prop_oneof![0..4usize, 80..84usize, LINE - 2..LINE + 2, 2 * LINE - 2..2 * LINE + 2]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 200,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn lines_of_any_length_are_seen_once(lengths in vec(line_length(), 8)) {
            let text: String = lengths.iter().map(|&length| "x".repeat(length) + "\n").collect();
            let mut seen = Vec::new();
            lines(text.as_bytes(), |line| {
                seen.push(line.len());
                Ok(())
            })?;
            prop_assert_eq!(seen, lengths.iter().map(|&length| length.min(LINE)).collect::<Vec<_>>());
        }
    }

    #[test]
    fn a_folder_that_outgrows_the_buffer_is_listed_in_full() {
        let folder = ebb_tests::scratch("host-numbered-files");
        for name in (0..300).map(|number| number.to_string()).chain(["other".into()]) {
            File::create(folder.join(name)).unwrap();
        }
        let mut seen = Vec::new();
        numbers(&File::open(folder).unwrap(), |number| {
            seen.push(number);
            Ok(())
        })
        .unwrap();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..300));
    }
}
