//! Reads a shared library. Every read is checked, and every walk is bounded.
//!
//! `object` gives the structs and the constants. Its readers go by sections, which a loader must not need.
#![forbid(unsafe_code)]

mod dynamic;
mod hash;
mod headers;
mod memory;
mod relocations;
mod tags;
mod versions;

pub use dynamic::{Dynamic, Symbol};
pub use hash::Name;
pub use headers::{FileHeader, HEAD_SIZE, Headers, ProgramHeader, Segment, identify};
pub use memory::{Memory, corrupt};
pub use relocations::{NO_SYMBOL, Rela};
pub use versions::Version;
