//! Saving a capsule in a file, and mapping it back in any process.
//!
//! A capsule that is to be saved is a *draft*. Its modules, its blocks and the files that it maps all lie at a *site*, a
//! random address that the snapshot keeps for good. So pointers within the capsule need no care, and the work is in those
//! that lead out of it:
//!
//! | What the library has | What it gets in a draft | At a restore |
//! |---|---|---|
//! | A function of libc's, the capsule's or the caller's | A *stub* at the site, which jumps through a table | The table is filled |
//! | A variable of libc's, or a thread-local | The usual | Those relocations are applied again |
//! | The C locale and the standard streams | The usual | The words that hold their addresses are written |
//! | A thread | None: it is *held* | It is started, and its id is written |
//! | A variable of the environment | Nothing | It must not be set |
//! | A descriptor, stream, mapping, locale, library or entropy | A *tie* is noted | There is no snapshot |
//!
//! The handlers that the library has registered for its exit are not saved. So it must need none of them to end its
//! threads, which holds for ONNX Runtime, whose threads end with their sessions and its environment.
//!
//! The rest of the crate meets this module in three traits: `Linking`, `Annex` and `Observer`.

mod build;
mod contents;
mod draft;
mod filling;
mod frozen;
mod image_file;
mod linking;
mod record;
mod restore;
mod site;
mod stubs;
mod units;

pub use build::Build;
pub use draft::Draft;
pub use restore::{Restored, restore};
