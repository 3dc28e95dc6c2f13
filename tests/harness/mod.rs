//! The Rust half of the harness: how cases are declared and found, and how a driver runs a C or C++ host.

mod generated;
mod hosts;
mod runner;

use std::path::Path;
use std::process::Command;

use ebb_tests::Run;

pub use generated::generated;
pub use hosts::{engine_host, run_in_scratch, scenario, source};
pub(crate) use runner::case;
pub use runner::{Case, run, show};

/// Whether to run the long form of the cases that otherwise take a sample.
pub fn exhaustive() -> bool {
    std::env::var_os("EBB_TEST_ALL").is_some()
}

/// What `readelf` prints about a file.
pub fn readelf(flag: &str, file: &Path) -> String {
    Command::new("readelf").env("LC_ALL", "C").args(["--wide", flag]).arg(file).succeeds()
}
