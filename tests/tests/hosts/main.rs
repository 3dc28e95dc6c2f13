//! The plugin in C, C++ and Python hosts, each a fresh process. The hosts are in `tests/c/hosts`.

mod bad_input;
mod cycle;
mod image;
mod lifecycle;
mod linker;
mod neighbours;
mod runtimes;
mod system;

use std::process::Command;

use ebb_tests::{Build, Run, command};

fn source(file: &str) -> String {
    format!("tests/c/hosts/{file}")
}

/// One case of the C host `name`.
fn case(name: &str, case: &str) -> Command {
    let mut host = command(Build::host(source(&format!("{name}.c"))).compile());
    host.arg(case);
    host
}

/// What `readelf` prints about a file.
fn readelf(flag: &str, file: &std::path::Path) -> String {
    Command::new("readelf").env("LC_ALL", "C").args(["--wide", flag]).arg(file).succeeds()
}
