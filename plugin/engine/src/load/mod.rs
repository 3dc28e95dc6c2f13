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
pub use model::load;
pub use options::{Dimension, LoadOptions};
pub use progress::{Progress, Stage};
