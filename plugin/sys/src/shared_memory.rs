//! Memory that two processes can map: files that have no name, and go with their last descriptor or mapping.
#![forbid(unsafe_code)]

use crate::errno::Errno;
use crate::memory::Mapping;
use rustix::fs::{FallocateFlags, MemfdFlags, SealFlags, fallocate, fcntl_add_seals, memfd_create};
use rustix::io::retry_on_intr;
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;

/// A file of `len` zeros. Whoever holds it cannot change its size, so no access to a mapping of it can fault.
pub fn create(len: usize) -> io::Result<File> {
    // The kernel would answer with SIGXFSZ, which ends the process.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| len as u64 > limit) {
        return Err(Errno::FBIG.into());
    }
    // The kernel would go on taking pages until it had to end some process.
    let system = rustix::system::sysinfo();
    if len as u64 / u64::from(system.mem_unit) > system.totalram + system.totalswap {
        return Err(Errno::NOMEM.into());
    }
    let file = crate::file::above_standard_streams(memfd_create(
        c"ebb",
        MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING,
    )?)?;
    if len != 0 {
        // The pages are taken now, when a lack of them is an error and not a signal.
        retry_on_intr(|| fallocate(&file, FallocateFlags::empty(), 0, len as u64))?;
    }
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file.into())
}

/// Maps the first `len` bytes of such a file.
pub fn map(file: &File, len: usize) -> io::Result<Mapping> {
    Mapping::shared(file, len)
}
