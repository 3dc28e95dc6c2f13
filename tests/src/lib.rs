//! Support for black-box tests: where things are, how to compile a host, and how to run it.
//!
//! Nothing here skips. A missing tool or fixture panics with the command that provides it.
//!
//! ```no_run
//! use ebb_tests::{Build, Run, command};
//!
//! let host = Build::host("tests/unloading/cycles.c").compile();
//! command(host).arg("iris_leaves_nothing").succeeds();
//! ```

#![forbid(unsafe_code)]

mod build;
mod paths;
mod process;

pub use build::Build;
pub use paths::*;
pub use process::{Finished, Run, command, python};
