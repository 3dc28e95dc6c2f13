//! The addresses of a snapshot. Its heap grows upward from the site's base, and all else goes below that.

use crate::error::{Error, Result};
use ebb_sys::memory::{HUGE_PAGE, Mapping, Protection};
use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub struct Site {
    pub base: usize,
    /// The lowest address that has been given out.
    floor: AtomicUsize,
}

impl Site {
    /// A little above a quarter of the address space. Programs, libraries, stacks and the kernel's own choices are far
    /// from there, so it is free in other processes too.
    pub fn at_random() -> Self {
        let on_first_stack = ebb_sys::process::high_address();
        let space = on_first_stack.next_power_of_two();
        let offset = ebb_sys::process::random() as usize % (space / 16);
        let base = (space / 4 + offset).next_multiple_of(HUGE_PAGE);
        Self { base, floor: base.into() }
    }

    /// The address for `len` bytes, below all that it has given before.
    pub fn take(&self, len: usize, align: usize) -> usize {
        let start = self.floor().saturating_sub(len) / align * align;
        self.floor.store(start, Relaxed);
        start
    }

    pub fn floor(&self) -> usize {
        self.floor.load(Relaxed)
    }
}

/// [`Mapping::fixed`], with errors that speak of a snapshot.
pub fn map(
    address: usize,
    len: usize,
    protection: Protection,
    file: Option<(&File, u64)>,
) -> Result<Mapping> {
    Mapping::fixed(address, len, protection, file).map_err(|cause| match cause.kind() {
        io::ErrorKind::AlreadyExists => Error::unusable(format!(
            "its address, {address:#x}, is taken; a process can have one engine of it at a time"
        )),
        io::ErrorKind::OutOfMemory => {
            Error::unusable(format!("the address space has no room for {len} bytes at {address:#x}"))
        }
        io::ErrorKind::PermissionDenied => Error::unusable("its file system does not let code be mapped"),
        _ => Error::while_trying("cannot map it")(cause),
    })
}
