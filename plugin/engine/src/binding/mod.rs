//! Bindings: runs whose arguments are checked once, and that are made on the caller's thread or submitted.
//!
//! | Module | What |
//! |---|---|
//! | `request` | What any engine is given for one, and what it must do with that |
//! | `bound` | That, for an engine in this process |
//! | `mailbox` | What `submit` and `poll` touch, which takes no lock |
//! | `handle` | What ties those to the engine's [crew](crate::crew) |

mod bound;
mod handle;
mod mailbox;
mod request;

pub use bound::Runs;
pub use handle::Binding;
pub use mailbox::Mailbox;
pub use request::{Arguments, BindRequest, BoundModel, Feedback};
