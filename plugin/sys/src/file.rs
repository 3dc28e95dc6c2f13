//! Opening and reading files in the ways that the standard library does not offer.

use crate::errno::Errno;
use rustix::fs::{Access, FlockOperation, Mode, OFlags};
use std::ffi::c_int;
use std::fs::{File, Metadata};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

/// The longest path that the system takes, with its terminator.
pub const PATH_MAX: usize = libc::PATH_MAX as usize;

/// Opens for reading without ever waiting for the other end of a pipe.
pub fn open_for_reading(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

/// The same, for a file of an open folder. It must not be a link.
pub fn open_in(folder: &File, name: &str) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::NOFOLLOW;
    Ok(rustix::fs::openat(folder, name, flags, Mode::empty())?.into())
}

/// In a process that closed its standard streams, a lower number would be taken for one of them.
const LOWEST: c_int = 3;

/// The same open file, under a number that is no standard stream's.
pub fn above_standard_streams(fd: OwnedFd) -> io::Result<OwnedFd> {
    if fd.as_raw_fd() < LOWEST { duplicate(fd.as_raw_fd()).map(OwnedFd::from) } else { Ok(fd) }
}

/// A new descriptor for the same open file. `fd` may be any number: the kernel checks it.
pub fn duplicate(fd: c_int) -> io::Result<File> {
    // SAFETY: duplicating leaves `fd` as it is, whoever owns it.
    match unsafe { libc::fcntl(fd, libc::F_DUPFD_CLOEXEC, LOWEST) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so it has no other owner.
        copy => Ok(unsafe { File::from_raw_fd(copy) }),
    }
}

/// Fills `to` from `offset`. A file that ends too soon gives `ENODATA`.
pub fn read_exact_at(file: &File, mut offset: u64, mut to: &mut [MaybeUninit<u8>]) -> Result<(), Errno> {
    while !to.is_empty() {
        let (filled, _) = match rustix::io::pread(file, &mut *to, offset) {
            Err(Errno::INTR) => continue,
            outcome => outcome?,
        };
        let count = filled.len();
        if count == 0 {
            return Err(Errno::NODATA);
        }
        offset += count as u64;
        to = &mut to[count..];
    }
    Ok(())
}

/// Waits for the only lock on a file, which lasts until it is closed. The standard library has no locks on Android.
pub fn lock(file: &File) -> Result<(), Errno> {
    rustix::fs::flock(file, FlockOperation::LockExclusive)
}

/// Whether somebody holds [`lock`] on the file.
pub fn is_locked(file: File) -> bool {
    rustix::fs::flock(file, FlockOperation::NonBlockingLockShared) == Err(Errno::WOULDBLOCK)
}

/// Whether the process may write to `path`, and is meant to: root too is told no if the mode lets nobody.
pub fn is_writable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.permissions().readonly())
        && rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

/// Whether a file belongs to the process's user or to root.
pub fn has_trusted_owner(file: &Metadata) -> bool {
    [0, rustix::process::geteuid().as_raw()].contains(&file.uid())
}

/// Whether anyone but its owner may write to a file.
pub fn is_open_to_others(file: &Metadata) -> bool {
    file.mode() & crate::c_library::OTHERS_MAY_WRITE != 0
}
