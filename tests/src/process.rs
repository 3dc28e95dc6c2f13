//! Runs a host in a fresh process, with a time limit, and shows its output when it fails.

use std::ffi::OsStr;
use std::io::Read;
use std::process::{Command, ExitStatus, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::{fixture, fixtures, iris, plugin, runtime};

/// Far above any test's time on a busy machine: it only turns a hang into a failure.
const DEFAULT_LIMIT: Duration = Duration::from_secs(480);

/// A command with the variables that the C harness reads: `EBB_PLUGIN`, `EBB_RUNTIME`, `EBB_FIXTURES` and
/// `EBB_IRIS`. Anything that could flatter a measurement is removed from its environment.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env("EBB_PLUGIN", plugin())
        .env("EBB_RUNTIME", runtime())
        .env("EBB_FIXTURES", fixtures())
        .env("EBB_IRIS", iris())
        .env("ORT_DISABLE_TELEMETRY", "1");
    if crate::is_isolated() {
        command.env("EBB_TEST_ISOLATED", "1");
    }
    let of_libc =
        ["GLIBC_TUNABLES", "MALLOC_ARENA_MAX", "MALLOC_TRIM_THRESHOLD_", "LD_PRELOAD", "LD_LIBRARY_PATH"];
    let of_drop_in = ["EBB_WEIGHTS", "EBB_CACHE_DIR", "EBB_MEMORY_LIMIT", "EBB_MEMORY_REPORT"];
    for name in of_libc.into_iter().chain(of_drop_in) {
        command.env_remove(name);
    }
    command
}

/// Like [`command`], for the Python that has `onnxruntime`, `onnx` and `numpy`.
pub fn python() -> Command {
    let mut command = command(fixture("venv/bin/python"));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// What a process left when it ended.
#[derive(Debug)]
pub struct Finished {
    /// How it ended.
    pub status: ExitStatus,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

/// Ways to run a [`Command`] to its end. Each panics if the process cannot start or hangs.
pub trait Run {
    /// Runs it, however it ends, for at most `limit`.
    fn finishes_within(&mut self, limit: Duration) -> Finished;

    /// Runs it, however it ends.
    fn finishes(&mut self) -> Finished {
        self.finishes_within(DEFAULT_LIMIT)
    }

    /// Runs it, requires exit status 0, and returns its standard output.
    fn succeeds(&mut self) -> String;
}

impl Run for Command {
    #[track_caller]
    fn finishes_within(&mut self, limit: Duration) -> Finished {
        let spawned = self.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let stdout = drain(child.stdout.take().expect("piped"));
        let stderr = drain(child.stderr.take().expect("piped"));
        let deadline = Instant::now() + limit;
        let status = loop {
            if let Some(status) = child.try_wait().expect("cannot wait for the child") {
                break status;
            }
            if Instant::now() > deadline {
                child.kill().and_then(|()| child.wait()).expect("cannot end the child");
                // A grandchild may still hold the pipe, so waiting for its end could hang too.
                thread::sleep(Duration::from_millis(200));
                let said = if stderr.is_finished() { collect(stderr) } else { String::new() };
                panic!("{self:?}\nwas still running after {limit:?}\n--- stderr\n{said}");
            }
            thread::sleep(Duration::from_millis(5));
        };
        Finished { status, stdout: collect(stdout), stderr: collect(stderr) }
    }

    #[track_caller]
    fn succeeds(&mut self) -> String {
        let Finished { status, stdout, stderr } = self.finishes();
        assert!(status.success(), "{self:?}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}");
        stdout
    }
}

fn drain(mut pipe: impl Read + Send + 'static) -> JoinHandle<Vec<u8>> {
    thread::spawn(move || {
        let mut bytes = Vec::new();
        pipe.read_to_end(&mut bytes).expect("cannot read the child's output");
        bytes
    })
}

fn collect(reader: JoinHandle<Vec<u8>>) -> String {
    String::from_utf8_lossy(&reader.join().expect("the reader panicked")).into_owned()
}
