//! Reads a directory as `readdir` does, in memory that the caller provides.

use crate::errno::{self, Errno};
use rustix::fs::{FileType, RawDir};
use std::ffi::{CStr, c_int, c_void};
use std::marker::PhantomPinned;
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::pin::Pin;
use std::{io, ptr};

/// An open directory, and the entry that was read last.
pub struct Directory {
    /// Made by the first read. It borrows the next two fields, which is why the directory has to be pinned.
    reader: Option<RawDir<'static, BorrowedFd<'static>>>,
    fd: OwnedFd,
    buffer: [MaybeUninit<u8>; 4096],
    entry: LongEntry,
    _pinned: PhantomPinned,
}

/// An entry whose name may run on past its field, as names on NTFS and CIFS do.
#[repr(C)]
struct LongEntry {
    dirent: libc::dirent64,
    _more_name: [u8; 768],
}

impl Directory {
    /// Opens the directory at `path`.
    pub fn open(path: &CStr) -> Result<Self, Errno> {
        // SAFETY: `path` is a C string.
        match unsafe { libc::open(path.as_ptr(), libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC) } {
            ..0 => Err(errno::of(&io::Error::last_os_error())),
            // SAFETY: the descriptor is new, so it has no other owner.
            fd => Ok(Self::new(unsafe { OwnedFd::from_raw_fd(fd) })),
        }
    }

    /// Takes over `fd` if it is a directory's, and otherwise leaves it open.
    ///
    /// # Safety
    /// `fd` is negative, or the caller's to give away.
    pub unsafe fn adopt(fd: c_int) -> Result<Self, Errno> {
        if fd < 0 {
            return Err(Errno::BADF);
        }
        // SAFETY: the caller owns `fd`, so it stays open during the call.
        let status = rustix::fs::fstat(unsafe { BorrowedFd::borrow_raw(fd) })?;
        if FileType::from_raw_mode(status.st_mode) != FileType::Directory {
            return Err(Errno::NOTDIR);
        }
        // SAFETY: the caller gives it away.
        Ok(Self::new(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    fn new(fd: OwnedFd) -> Self {
        // SAFETY: the struct is integers and bytes.
        let entry = unsafe { mem::zeroed() };
        Self { reader: None, fd, buffer: [MaybeUninit::uninit(); _], entry, _pinned: PhantomPinned }
    }

    /// The descriptor, which stays this directory's.
    pub fn descriptor(&self) -> c_int {
        self.fd.as_raw_fd()
    }

    /// The next entry as a `struct dirent`, which the read after it overwrites. Null at the end.
    pub fn read(self: Pin<&mut Self>) -> Result<*const c_void, Errno> {
        // SAFETY: nothing is moved out of the directory.
        let this = unsafe { self.get_unchecked_mut() };
        let reader = this.reader.get_or_insert_with(|| {
            // SAFETY: the descriptor is closed only after the reader has dropped.
            let fd = unsafe { BorrowedFd::borrow_raw(this.fd.as_raw_fd()) };
            // SAFETY: the buffer is pinned, outlives the reader, and is used by nothing else.
            RawDir::new(fd, unsafe { &mut *ptr::from_mut(&mut this.buffer[..]) })
        });
        let found = match reader.next() {
            // A directory that has been removed is at its end.
            None | Some(Err(Errno::NOENT)) => return Ok(ptr::null()),
            Some(found) => found?,
        };
        let name = found.file_name().to_bytes_with_nul();
        const NAME_OFFSET: usize = mem::offset_of!(libc::dirent64, d_name);
        if NAME_OFFSET + name.len() > size_of::<LongEntry>() {
            return Err(Errno::NAMETOOLONG);
        }
        // SAFETY: the name fits between its field's start and the entry's end, and any bytes are valid there.
        unsafe { (&raw mut this.entry).cast::<u8>().add(NAME_OFFSET).copy_from(name.as_ptr(), name.len()) };
        this.entry.dirent.d_ino = found.ino();
        this.entry.dirent.d_off = found.next_entry_cookie() as i64;
        this.entry.dirent.d_reclen =
            (NAME_OFFSET + name.len()).next_multiple_of(align_of::<LongEntry>()) as u16;
        this.entry.dirent.d_type = match found.file_type() {
            FileType::Unknown => libc::DT_UNKNOWN,
            // The `DT_` numbers are the type bits of a mode, as `IFTODT` has it.
            known => (known.as_raw_mode() >> 12) as u8,
        };
        Ok((&raw const this.entry).cast())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;
    use std::os::unix::ffi::OsStringExt;

    #[test]
    fn gives_the_names_and_types_that_libc_does() {
        // It is too large for one buffer.
        let path = c"/usr/bin";
        let mut directory = std::pin::pin!(Directory::open(path).unwrap());
        let mut found = BTreeMap::new();
        loop {
            let entry = directory.as_mut().read().unwrap().cast::<libc::dirent64>();
            // SAFETY: it is null or the directory's entry, which is used before the next read.
            let Some(entry) = (unsafe { entry.as_ref() }) else { break };
            // SAFETY: the name was copied with its terminator.
            let name = unsafe { CStr::from_ptr(entry.d_name.as_ptr()) };
            found.insert(name.to_bytes().to_vec(), entry.d_type == libc::DT_LNK);
        }
        found.retain(|name, _| name != b"." && name != b"..");
        let listed = std::fs::read_dir(path.to_str().unwrap()).unwrap().flatten();
        let expected: BTreeMap<_, _> = listed
            .map(|entry| (entry.file_name().into_vec(), entry.file_type().unwrap().is_symlink()))
            .collect();
        assert!(expected.len() > 200);
        assert_eq!(found, expected);
    }
}
