//! Support for black-box tests: where things are, how to compile a host, and how to run it.
//!
//! A missing tool or fixture panics with the command that provides it. A case may skip only if one of its
//! [`Need`]s is missing.
//!
//! ```no_run
//! use ebb_tests::{Build, Run, command};
//!
//! let host = Build::host("tests/unloading/cycles.c").compile();
//! command(host).arg("iris_leaves_nothing").succeeds();
//! ```

#![forbid(unsafe_code)]

mod build;
mod mode;
mod needs;
mod paths;
mod process;

pub use build::Build;
pub use mode::{is_isolated, set_isolated};
pub use needs::Need;
pub use paths::*;
pub use process::{Finished, Run, command, python};
