//! Memory that two processes can map: files that have no name, and go with their last descriptor or mapping.
#![forbid(unsafe_code)]

use crate::errno::Errno;
use crate::memory::Mapping;
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io::{self, Write};

/// A file of `len` zeros. Whoever holds it cannot change its size, so no access to a mapping of it can fault.
///
/// Its pages are taken now. The kernel ends some process sooner than refuse them, so `len` must be within reason.
pub fn create(len: usize) -> io::Result<File> {
    /// On many kernels a signal undoes the whole of a call.
    const STEP: usize = 1 << 20;
    let file = create_empty(len)?;
    for start in (0..len).step_by(STEP) {
        retry_on_intr(|| {
            fallocate(&file, FallocateFlags::empty(), start as u64, STEP.min(len - start) as u64)
        })?;
    }
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// A file of these bytes, which nobody can change.
pub fn copy_of(bytes: &[u8]) -> io::Result<File> {
    let mut file = create_empty(bytes.len())?;
    file.write_all(bytes)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE | SealFlags::SEAL)?;
    Ok(file)
}

/// One that may grow to `len`.
fn create_empty(len: usize) -> io::Result<File> {
    // The kernel would answer with SIGXFSZ, which ends the process.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| len as u64 > limit) {
        return Err(Errno::FBIG.into());
    }
    let file = memfd_create(c"ebb", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    Ok(crate::file::above_standard_streams(file)?.into())
}

/// Maps the first `len` bytes of such a file.
pub fn map(file: &File, len: usize) -> io::Result<Mapping> {
    Mapping::shared(file, len)
}
