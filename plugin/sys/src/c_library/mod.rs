//! The C library and its linker, where glibc and Android's Bionic differ. Each has one folder, and they both define the
//! same names with the same signatures. The rest of the crate builds on them.
//!
//! | Module | What it defines |
//! |---|---|
//! | The folder's own | `errno`, the functions that one of the two lacks, and what the system lets a process do |
//! | `linker` | Which libraries are parts of libc, where the system linker looks, and what it tells of a handle |
//! | `package` | Libraries that lie inside another file |
//! | `stream` | What stands in for a library's `stdout` and `stderr` |
//! | `locale` | A thread's own locale |
//! | `destructor` | Whether a destructor is running for `dlclose` or for `exit` |

#[cfg_attr(target_env = "gnu", path = "glibc/mod.rs")]
#[cfg_attr(target_os = "android", path = "bionic/mod.rs")]
mod native;

pub use native::*;

use std::fs::File;
use std::io;
use std::ops::Range;

/// A library that lies inside another file.
pub struct PackageEntry {
    pub package: File,
    /// Its bytes there, or why they cannot be mapped.
    pub place: io::Result<Range<u64>>,
}
