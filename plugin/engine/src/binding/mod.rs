//! Bindings: runs whose arguments are checked once, and that are made on the caller's thread or submitted.
//!
//! | Module | What |
//! |---|---|
//! | `bound` | The arguments, and one run of them |
//! | `mailbox` | What `submit` and `poll` touch, which takes no lock |
//! | `handle` | What ties the two to the engine's [crew](crate::crew) |

mod bound;
mod handle;
mod mailbox;

pub use bound::{Arguments, BindRequest, Feedback};
pub use handle::Binding;
pub use mailbox::Mailbox;
