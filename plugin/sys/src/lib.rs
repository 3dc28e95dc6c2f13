//! The port layer: what Ebb asks of the kernel, the C library and the processor.
//!
//! A port to another system changes this crate and the capsule's `crt/`; no other code names libc. The
//! allocator is built on this crate, so nothing here allocates, except that Rust's standard library copies a
//! long path to open it.

pub mod arch;
pub mod as_child;
pub mod change_time;
pub mod child;
pub mod destructor;
pub mod dirent;
pub mod errno;
pub mod file;
pub mod linker;
pub mod locale;
pub mod memory;
pub mod own_image;
pub mod process;
pub mod shared_memory;
pub mod socket;
pub mod stack;
pub mod thread;
pub mod wake;
