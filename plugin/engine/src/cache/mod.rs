//! The cache of prepared models. `docs/big-models.md` describes the format.
//!
//! An entry is written in a temporary folder that its writer holds a lock on, and is then renamed into place.
//! No file of an entry is ever rewritten, so removing one does not disturb a process that has it mapped.

mod format;
pub(crate) mod format_1;
pub(crate) mod identity;
mod listing;
mod location;
mod manifest;

pub(crate) use format::{SAVING_SETTINGS, WEIGHTS_FILE};
pub use listing::{Entry, entries};
pub(crate) use location::{Candidates, Draft, EntryLocation, unwritable};
