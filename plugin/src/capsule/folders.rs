//! Directory streams on the plugin's heap, for the private code and for the plugin's own.
//!
//! libc's take 32 KiB each from the host's heap. Two at once can move its break, and it never moves back.

use super::arch::hidden;
use super::context;
use super::sys::set_errno;
use std::ffi::{c_char, c_int};
use std::{io, mem, ptr};

#[repr(C)]
pub struct Stream {
    fd: c_int,
    next: usize,
    end: usize,
    /// Records from the kernel, which have the layout of `struct dirent64`. A caller may copy a whole struct
    /// from a short last record, so the kernel is never given the last part.
    records: [u8; 4096 + size_of::<libc::dirent64>()],
}

pub extern "C" fn from_descriptor(fd: c_int) -> *mut Stream {
    // SAFETY: `status` is plain data, which the call fills in.
    let is_folder = unsafe {
        let mut status: libc::stat = mem::zeroed();
        libc::fstat(fd, &mut status) == 0 && status.st_mode & libc::S_IFMT == libc::S_IFDIR
    };
    if !is_folder || !context::is_inside() {
        set_errno(libc::ENOTDIR);
        return ptr::null_mut();
    }
    Box::into_raw(Box::new(Stream { fd, next: 0, end: 0, records: [0; _] }))
}

pub unsafe extern "C" fn open(path: *const c_char) -> *mut Stream {
    // SAFETY: the caller passes a C string, and the descriptor is closed if no stream takes it.
    unsafe {
        let fd = libc::open(path, libc::O_RDONLY | libc::O_DIRECTORY | libc::O_CLOEXEC);
        let stream = if fd < 0 { ptr::null_mut() } else { from_descriptor(fd) };
        if fd >= 0 && stream.is_null() {
            libc::close(fd);
        }
        stream
    }
}

pub extern "C" fn read(stream: &mut Stream) -> *const u8 {
    if stream.next == stream.end {
        // SAFETY: the kernel writes at most the 4,096 bytes that it is given.
        let got =
            unsafe { libc::syscall(libc::SYS_getdents64, stream.fd, stream.records.as_mut_ptr(), 4096) };
        if got < 0 && io::Error::last_os_error().kind() == io::ErrorKind::NotFound {
            // A folder that has been removed is at its end, which callers tell by an errno of 0.
            set_errno(0);
        }
        if got <= 0 {
            return ptr::null();
        }
        (stream.next, stream.end) = (0, got as usize);
    }
    let record = &stream.records[stream.next..];
    let length_at = mem::offset_of!(libc::dirent64, d_reclen);
    stream.next += usize::from(u16::from_ne_bytes([record[length_at], record[length_at + 1]]));
    record.as_ptr()
}

pub extern "C" fn descriptor(stream: &Stream) -> c_int {
    stream.fd
}

pub extern "C" fn close(stream: Option<Box<Stream>>) -> c_int {
    // SAFETY: the stream owns its descriptor.
    stream.map_or(-1, |stream| unsafe { libc::close(stream.fd) })
}

hidden! {
    "__wrap_opendir" => open,
    "__wrap_fdopendir" => from_descriptor,
    "__wrap_readdir64" => read,
    "__wrap_dirfd" => descriptor,
    "__wrap_closedir" => close,
}
