//! Loading a model: from the prepared cache, else as a skeleton, else as a plain load would.

mod attempt;
mod hosted;
mod model;
mod options;
mod prepared;
mod progress;
mod recipe;
mod session_options;
mod signature;

pub use hosted::{HostedLoad, load_hosted};
pub use model::load;
pub use options::{Dimension, LoadOptions, Setting};
pub use progress::{Progress, Stage};
