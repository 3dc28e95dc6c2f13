//! What a worker process is asked to do, and the lines of JSON that it answers with.

use ebb_cli::error::Cause;
use ebb_host::measure::{Figures, Leftover, Metric};
use serde::{Deserialize, Serialize};

/// Holds an [`Order`] as JSON, and turns `ebb leakcheck` into a worker.
pub const ORDER_VARIABLE: &str = "EBB_LEAKCHECK_WORKER";

/// Names the folder of the job that the workers share.
pub const FOLDER_VARIABLE: &str = "EBB_LEAKCHECK_FOLDER";

/// A worker gets the user's whole command line too.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Load the model once, and write down a job with its inputs. The process is then no longer fresh.
    Prepare,
    Measure(Subject),
}

impl Order {
    pub fn is_plain_runtime(&self) -> bool {
        matches!(self, Self::Measure(Subject::Plain | Subject::PlainTrimmed))
    }
}

/// What is loaded and unloaded. The names are part of the JSON report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Ebb,
    Plain,
    PlainTrimmed,
    DropIn,
    Library,
}

/// A step of a cycle. The names are part of the JSON report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Baseline,
    Open,
    Start,
    Load,
    Run,
    Call,
    Release,
    Shutdown,
    Unload,
}

impl Phase {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// A phase begins. It tells where a crash happened.
    Begin(Phase),
    /// The figures at the end of a phase, at a reading of [`clock`].
    Sample {
        phase: Phase,
        time: f64,
        values: [i64; Metric::ALL.len()],
    },
    /// The work is done, and this is left.
    Done(Vec<LeftoverReport>),
    Failed {
        cause: Cause,
        message: String,
    },
}

impl Message {
    pub fn sample(phase: Phase, figures: Figures) -> Self {
        Self::Sample { phase, time: clock(), values: std::array::from_fn(|i| figures[Metric::ALL[i]]) }
    }
}

/// The inverse of [`Message::sample`].
pub fn figures(values: [i64; Metric::ALL.len()]) -> Figures {
    let mut figures = Figures::default();
    for (&metric, value) in Metric::ALL.iter().zip(values) {
        figures[metric] = value;
    }
    figures
}

/// A [`Leftover`], as the JSON report gives it.
#[derive(Debug, Serialize, Deserialize)]
pub struct LeftoverReport {
    pub kind: String,
    pub description: String,
    pub bytes: Option<u64>,
    pub path: Option<String>,
    pub pinned_by: Vec<String>,
}

impl From<&Leftover> for LeftoverReport {
    fn from(leftover: &Leftover) -> Self {
        let (path, pins) = match leftover {
            Leftover::Library { path, pins, .. } => (Some(path), pins.as_slice()),
            Leftover::File { path, .. } => (Some(path), [].as_slice()),
            _ => (None, [].as_slice()),
        };
        Self {
            kind: leftover.kind().into(),
            description: leftover.to_string(),
            bytes: leftover.bytes(),
            path: path.map(|path| path.display().to_string()),
            pinned_by: pins.iter().map(|pin| pin.kind().into()).collect(),
        }
    }
}

/// Seconds on a clock that all processes share, which `Instant` does not promise.
pub fn clock() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a local, and this clock always exists.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}
