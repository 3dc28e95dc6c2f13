//! The C runtime that the library sees: the capsule's own versions of the libc functions that would leave
//! something in the process. `safe.txt` lists the functions that need none. Only here is libc named.
//!
//! Each replacement has the C signature and the contract of the function that it is named after, and its
//! `SAFETY` comments rely on the library keeping that contract. None may panic, since there are C++ frames
//! above it. A thread that is in no capsule, such as one that another library started, mostly gets libc's own.

mod failing;
mod glibc;
mod imports;
mod posix;
mod table;

pub use glibc::Console;
pub use imports::Imports;
pub use posix::malloc::{allocate_refusable, free};
