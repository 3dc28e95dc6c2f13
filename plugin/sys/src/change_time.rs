//! A file's change time as a witness of its content: where the kernel keeps it, and the writes that it misses.

use crate::c_library;
use rustix::fs::{AtFlags, SeekFrom, StatxAttributes, StatxFlags};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// Whether `file`, on `device`, is on a file system where the kernel alone sets the change time, and moves it for
/// each `write` and for each first store to a clean page of a mapping.
///
/// The others do not. An image has the times that its builder chose, a FUSE or network server reports what it
/// likes, and tmpfs has no clean pages.
pub fn is_kept_for(file: &File, device: u64) -> bool {
    const EXT4: u32 = 0xef53;
    const XFS: u32 = 0x5846_5342;
    const BTRFS: u32 = 0x9123_683e;
    const F2FS: u32 = 0xf2f5_2010;
    const OVERLAY: u32 = 0x794c_7630;
    /// What a loop device shows is a file, which anyone who may write it can edit between mounts.
    const LOOP_MAJOR: u32 = 7;
    match rustix::fs::fstatfs(file).map(|system| system.f_type as u32) {
        Ok(EXT4 | XFS | BTRFS | F2FS) => rustix::fs::major(device) != LOOP_MAJOR,
        Ok(OVERLAY) => c_library::MAY_MAP_EXTENTS && has_disk_layer(file),
        _ => false,
    }
}

/// An overlay does not say what is under it, but it hands these two questions to the layer that has the file.
/// tmpfs, squashfs, FUSE and NFS map no extents, and erofs and SMB have no such attribute.
fn has_disk_layer(file: &File) -> bool {
    let status = rustix::fs::statx(file, c"", AtFlags::EMPTY_PATH, StatxFlags::empty());
    status.is_ok_and(|status| status.stx_attributes_mask.contains(StatxAttributes::NODUMP))
        && count_extents(file, 0).is_ok()
}

/// Sends the dirty pages of part of a file to its disk, which shortens [`finish_writes`].
pub fn start_writing_back(file: &File, offset: u64, len: u64) {
    const SYNC_FILE_RANGE_WRITE: u32 = 2;
    // SAFETY: the call takes no memory.
    unsafe { c_library::sync_file_range(file.as_raw_fd(), offset as _, len as _, SYNC_FILE_RANGE_WRITE) };
}

/// Ends the writes that could go on without moving the change time again: a `write` that is under way, which moved
/// it as it began, and stores through a mapping to pages that are dirty already.
pub fn finish_writes(file: &File) -> io::Result<()> {
    /// Writes the dirty pages back, which protects them in every mapping. Unlike `fsync`, it reaches the lower
    /// layers of an overlay.
    const FIEMAP_FLAG_SYNC: u32 = 1;
    // This waits for the lock that a `write` holds, except on XFS, where each read does. It then fails, as there
    // is no data so far out, and so leaves the position of a caller's descriptor alone.
    let _ = rustix::fs::seek(file, SeekFrom::Data(i64::MAX as u64));
    if c_library::MAY_MAP_EXTENTS { count_extents(file, FIEMAP_FLAG_SYNC) } else { file.sync_data() }
}

/// Asks how many extents the file's first byte has, only to see whether that can be asked.
fn count_extents(file: &File, flags: u32) -> io::Result<()> {
    /// `struct fiemap`, with no room for extents.
    #[repr(C)]
    #[derive(Default)]
    struct Request {
        start: u64,
        length: u64,
        flags: u32,
        mapped_extents: u32,
        extent_count: u32,
        reserved: u32,
    }
    const FS_IOC_FIEMAP: libc::Ioctl = libc::_IOWR::<Request>(b'f' as u32, 11);
    let mut request = Request { length: 1, flags, ..Request::default() };
    // SAFETY: with an `extent_count` of 0, the kernel writes only the request itself.
    match unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP, &raw mut request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
