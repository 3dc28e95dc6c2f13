//! The port layer: what Ebb asks of the kernel, the C library and the processor.
//!
//! A port to another system changes this crate and the capsule's `crt/`; no other code names libc. What differs between
//! processors is in `arch`, and what differs between C libraries in `c_library`.
//!
//! The allocator is built on this crate, so nothing here allocates, but for what finds, opens or reads a file and what prints.

pub mod arch;
pub mod as_child;
mod c_library;
pub mod change_time;
pub mod child;
pub mod dirent;
pub mod errno;
pub mod file;
pub mod library_file;
pub mod linker;
pub mod memory;
pub mod own_image;
pub mod packed_relocations;
pub mod process;
pub mod shared_memory;
pub mod socket;
pub mod stack;
pub mod thread;
pub mod wake;

pub use c_library::{destructor, locale, stream};
