//! Both ends of an isolated engine, whose runtime is in a helper process.
//!
//! | Module | What |
//! |---|---|
//! | `wire` | Turning data into bytes and back, within a budget |
//! | `protocol` | What the two ends say to each other |
//! | `helper` | The other process: an ordinary [`Engine`](ebb_engine::Engine), and a loop that calls it |
//! | `host` | [`Isolated`], which the plugin's entries call as they would that engine |
//!
//! The helper trusts the host. The host trusts nothing of the helper's: it maps no memory that the helper has made, keeps
//! no pointer or length in memory that both can write, and never waits for it without a way to end it.

mod helper;
mod host;
#[cfg(any(test, feature = "fuzzing"))]
pub mod invariants;
mod protocol;
mod wire;

pub use helper::main as helper_main;
pub use host::{Adapter, Isolated, Value};
