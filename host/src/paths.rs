//! Paths that are made without `realloc`, for the code that runs at every load of the plugin.
//!
//! glibc puts what `realloc` trims off into the thread's cache. Those pieces have sizes that nobody asks for
//! again, so with the standard library's `join` and `current_exe` they pile up to tens of KiB, still in use.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const LONGEST: usize = libc::PATH_MAX as usize;

pub fn join(folder: &Path, name: impl AsRef<Path>) -> PathBuf {
    let name = name.as_ref();
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + 1 + name.as_os_str().len());
    path.extend([folder, name]);
    path
}

pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    if path.is_absolute() {
        return Ok(path.to_owned());
    }
    let mut buffer = [0u8; LONGEST];
    // SAFETY: the length is the buffer's.
    if unsafe { libc::getcwd(buffer.as_mut_ptr().cast(), LONGEST) }.is_null() {
        return Err(io::Error::last_os_error());
    }
    let folder = CStr::from_bytes_until_nul(&buffer).map_err(io::Error::other)?;
    Ok(join(OsStr::from_bytes(folder.to_bytes()).as_ref(), path.strip_prefix(".").unwrap_or(path)))
}

pub fn read_link(link: &CStr) -> io::Result<PathBuf> {
    let mut buffer = [0u8; LONGEST];
    let length = rustix::fs::readlinkat_raw(rustix::fs::CWD, link, &mut buffer[..])?;
    Ok(OsStr::from_bytes(&buffer[..length]).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_equal_the_standard_ones() {
        for path in ["/a/b.so", "b.so", "./b.so", "../a/b.so"] {
            assert_eq!(absolute(path.as_ref()).unwrap(), std::path::absolute(path).unwrap());
        }
        assert_eq!(read_link(c"/proc/self/exe").unwrap(), std::env::current_exe().unwrap());
        assert_eq!(read_link(c"/").unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}
