//! The drop-in, as programs that are written against ONNX Runtime see it. Plain ONNX Runtime is the reference.

pub mod api;
pub mod finding;
pub mod unloading;
pub mod variables;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ebb_tests::{Build, Finished, Need, Run, command, drop_in, runtime, scratch};

use crate::harness::{generated, source};

const HEADERS: &[Need] = &[Need::Conda];

/// The library that a client opens.
#[derive(Clone, Copy, Debug)]
enum Library {
    Plain,
    DropIn,
}

/// One scenario of one of the programs on `client.hpp`.
struct Client {
    command: Command,
    folder: PathBuf,
}

impl Client {
    fn new(library: Library, file: &str, scenario: &str) -> Self {
        Self::on(&runtime(), library, file, scenario)
    }

    fn on(runtime: &Path, library: Library, file: &str, scenario: &str) -> Self {
        let program = Build::host(source("drop_in").join(file)).flag("-O0").flag("-rdynamic").compile();
        // Several cases run the same scenario.
        let folder = scratch(&format!("drop_in/{scenario}-{:?}", std::thread::current().id()));
        let mut command = command(program);
        command.arg(scenario).current_dir(&folder).env("EBB_RUNTIME", runtime);
        command.env("EBB_GENERATED", generated("small")).env("CLIENT_MODELS", generated("drop_in"));
        match library {
            Library::Plain => command.env("CLIENT_LIBRARY", runtime),
            // It must see to that itself.
            Library::DropIn => command.env("CLIENT_LIBRARY", drop_in()).env_remove("ORT_DISABLE_TELEMETRY"),
        };
        Self { command, folder }
    }

    fn with(mut self, change: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        change(&mut self.command);
        self
    }

    #[track_caller]
    fn succeeds(&mut self) -> Finished {
        let finished = self.command.finishes_within(Duration::from_secs(600));
        let Finished { status, stdout, stderr } = &finished;
        assert!(status.success(), "{:?}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}", self.command);
        finished
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            std::fs::remove_dir_all(&self.folder).unwrap();
        }
    }
}

/// Requires that a client succeeds on both libraries and prints the same, which it returns.
#[track_caller]
fn as_on_plain(client: impl Fn(Library) -> Client) -> String {
    let plain = client(Library::Plain).succeeds().stdout;
    let ours = client(Library::DropIn).succeeds();
    assert!(!ours.stderr.contains("ebb:"), "{}", ours.stderr);
    assert_eq!(plain.lines().zip(ours.stdout.lines()).find(|(plain, ours)| plain != ours), None);
    assert_eq!(plain.len(), ours.stdout.len());
    plain
}
