//! Snapshots as entries of a cache: finding a model's, checking it, and writing one. What the image holds is the
//! capsule's business.
//!
//! An entry is named for its recipe and the model's own content. All else that it depends on is listed in it. If any of
//! that has changed, a new snapshot takes the place of the old.

mod lines;
mod open;
mod state;
mod write;

pub use open::{Miss, Opened, check_folder, open};
pub(super) use state::state_of;
pub use write::{Made, files_of_entry, write};
