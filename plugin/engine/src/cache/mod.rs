//! The cache of prepared models and snapshots. `docs/big-models.md` and `docs/snapshots.md` describe their formats.
//!
//! An entry is written in a temporary folder that its writer holds a lock on, and is then renamed into place.
//! No file of an entry is ever rewritten, so removing one does not disturb a process that has it mapped.
//!
//! | Term | Meaning |
//! |---|---|
//! | Stamp | A file's device, inode, size and times |
//! | Evidence, or a good stamp | A stamp on a file system where the kernel changes it with every write |
//! | To settle | To wait out the writes that a stamp could still miss |
//! | Proven | Hashed after it was settled, so that its evidence may stand for its digest |
//! | Sighting | What a manifest remembers of where its model was seen |
//!
//! To prepare a model is to scan it, settle and hash its files, scan it again, have the runtime save it, confirm
//! that the files are unchanged, and publish the entry once it has loaded.

mod format;
pub(crate) mod format_1;
pub(crate) mod identity;
mod listing;
mod location;
mod manifest;
pub(crate) mod snapshots;

pub(crate) use format::{Kind, SAVING_SETTINGS, WEIGHTS_FILE};
pub use listing::{Entry, entries};
pub(crate) use location::{Candidates, Draft, EntryLocation, create_cache, unwritable, use_again};
