//! Loading a model: by sharing one that the engine has, else from the prepared cache, else as a skeleton, else as a plain load would.

mod attempt;
mod hosted;
mod model;
mod options;
mod prepared;
mod progress;
mod providers;
mod recipe;
mod session_options;
mod sharing;
mod signature;

pub use hosted::{HostedLoad, load_hosted};
pub(crate) use model::head_of;
pub use model::load;
pub(crate) use options::DATA_FOLDER;
pub use options::{Dimension, LoadOptions};
pub use progress::{Progress, Stage};
pub(crate) use sharing::{needs_own_load, offer};
pub(crate) use signature::warn_of_ignored_sizes;
