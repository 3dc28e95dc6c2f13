//! Runs whose arguments are given once.

mod binder;
mod future;
mod handle;
mod slot;
mod waker;

pub use binder::Binder;
pub use future::Finished;
pub use handle::Binding;
