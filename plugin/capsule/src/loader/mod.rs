//! The private linker. The system linker never hears of what it loads, so nothing can pin those libraries,
//! and they cannot clash with the host's.
//!
//! A symbol is looked for in the private modules in breadth-first order. One that they lack is bound as the
//! `Binder` says: to a replacement, or to the host's libc.

mod elf;
mod graph;
mod image;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod ld_cache;
mod module;
mod placement;
mod relocate;
mod search;
mod search_path;

pub use elf::Symbol;
pub use image::{Image, Images, Linking};
pub use module::Module;
pub use placement::{Anywhere, Candidate, Placement};
pub use relocate::{Binder, Binding, Relocator, TlsIndex};
pub use search::{default_folders, library_path, system_libraries};
