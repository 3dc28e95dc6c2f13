//! Builds and runs the C and C++ hosts, and finds the cases that they declare without compiling them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ebb_tests::{Build, Run, command, root, scratch};

use super::{exhaustive, generated, show};

/// The path of a file that is named from `tests/`.
pub fn source(file: &str) -> PathBuf {
    root().join("tests").join(file)
}

/// The command that runs one `SCENARIO` of a host on `harness.h`.
pub fn scenario(file: &str, name: &str) -> Command {
    let mut host = command(Build::host(source(file)).compile());
    host.arg(name);
    host
}

/// Compiles a host on `engine.hpp`.
pub fn engine_host(file: &str) -> PathBuf {
    // Unoptimized, they compile in half the time. Exported, their stand-ins for libc's functions take effect.
    Build::host(source(file)).flag("-O0").flag("-rdynamic").compile()
}

/// Runs a host in an empty folder, which stays only if the host fails, and returns its standard output.
#[track_caller]
pub fn run_in_scratch(host: &mut Command, folder: &str, limit: Duration) -> String {
    let folder = scratch(folder);
    let finished = host.current_dir(&folder).finishes_within(limit);
    assert!(
        finished.status.success(),
        "{host:?}\n{}\n--- stdout\n{}--- stderr\n{}",
        finished.status,
        finished.stdout,
        finished.stderr
    );
    fs::remove_dir_all(folder).unwrap();
    finished.stdout
}

/// A source file that declares cases.
pub struct Host {
    /// The folder that it is in.
    pub subject: String,
    pub cases: Vec<String>,
    file: String,
    uses_engine_layer: bool,
}

impl Host {
    /// Reads every C and C++ file in the folders of `tests/`.
    pub fn find_all() -> Vec<Self> {
        let folders = entries(&source("")).filter(|path| path.is_dir());
        let files = folders.flat_map(|folder| entries(&folder));
        let sources = files.filter(|file| file.extension().is_some_and(|end| end == "c" || end == "cpp"));
        sources.map(|file| Self::read(&file)).filter(|host| !host.cases.is_empty()).collect()
    }

    fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let file = path.strip_prefix(source("")).unwrap();
        let mut cases: Vec<String> = text.lines().filter_map(declared_case).map(String::from).collect();
        cases.sort();
        Self {
            subject: file.parent().unwrap().display().to_string(),
            cases,
            file: file.display().to_string(),
            uses_engine_layer: text.contains("ENGINE_CASE(") || text.contains("#include \"engine.hpp\""),
        }
    }

    pub fn run_case(&self, name: &str) {
        let program = if self.uses_engine_layer {
            engine_host(&self.file)
        } else {
            Build::host(source(&self.file)).compile()
        };
        self.check_none_is_hidden(&program);
        let mut host = command(program);
        if self.uses_engine_layer {
            host.env("EBB_GENERATED", generated("small"));
        }
        show(&run_in_scratch(host.arg(name), &format!("{}/{name}", self.subject), self.time_limit()));
    }

    /// It only turns a hang into a failure.
    fn time_limit(&self) -> Duration {
        let seconds = if exhaustive() {
            3600
        } else if self.uses_engine_layer {
            180
        } else {
            480
        };
        Duration::from_secs(seconds)
    }

    /// A case that the compiler saw and the scan did not would never run.
    fn check_none_is_hidden(&self, program: &Path) {
        let listing = command(program).arg("--list").succeeds();
        let mut compiled: Vec<&str> = listing.lines().collect();
        compiled.sort();
        assert_eq!(
            compiled, self.cases,
            "each case of {} must be declared at the start of a line",
            self.file
        );
    }
}

fn declared_case(line: &str) -> Option<&str> {
    let rest = line.strip_prefix("CASE(").or_else(|| line.strip_prefix("ENGINE_CASE("))?;
    rest.split(')').next()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}
