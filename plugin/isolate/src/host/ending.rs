//! Why a helper has ended, and how a caller is told.
#![forbid(unsafe_code)]

use super::watch::GRACE;
use crate::protocol::{Cause, Farewell};
use ebb_capsule::{Limit, Shortage};
use ebb_engine::{Error, Status, Stop, error};
use ebb_sys::child::{Exit, KILL, signal_name};

/// Why the host ends a helper.
#[derive(Clone, Copy)]
pub enum Verdict {
    /// It has closed a channel, which mostly means that it is dying anyway.
    Gone,
    /// It has not ended a call that was stopped.
    Disobedient,
    Unresponsive,
    Malformed,
    Overrun(Shortage),
}

pub struct Ending {
    pub verdict: Verdict,
    pub farewell: Option<Farewell>,
    pub exit: Exit,
    /// What it printed last.
    pub last_words: String,
}

/// What a call knows of its own part in an ending.
#[derive(Clone, Copy, Default)]
pub struct Witness {
    /// Why it had been stopped, if it had.
    pub stop: Option<Stop>,
    /// The thread of the helper's that was serving it.
    pub thread: Option<u32>,
    pub takes_memory: bool,
}

impl Ending {
    fn overrun(&self) -> Option<Shortage> {
        match (self.farewell, self.verdict) {
            (Some(Farewell { cause: Cause::Overrun(shortage), .. }), _)
            | (None, Verdict::Overrun(shortage)) => Some(shortage),
            _ => None,
        }
    }

    /// Whether the helper has crashed in that very call.
    pub fn is_fault_of(&self, witness: Witness) -> bool {
        let Some(Farewell { thread, cause }) = self.farewell else { return false };
        witness.thread == Some(thread) && matches!(cause, Cause::Signal { is_own_doing: true, .. })
    }

    /// A call that was stopped, or has passed a limit, gets the status that it would in process.
    pub fn error_for(&self, witness: Witness) -> Error {
        if let Some(stop) = witness.stop.filter(|_| matches!(self.verdict, Verdict::Disobedient)) {
            let stopped = Error::from(stop);
            return Error::new(
                stopped.status(),
                format!("{}; the runtime did not stop, so the engine's helper was ended", stopped.message()),
            );
        }
        let status = if self.overrun().is_some() && witness.takes_memory {
            Status::OutOfMemory
        } else {
            Status::Crashed
        };
        let after = if self.last_words.is_empty() { "" } else { "; its last words: " };
        Error::new(status, format!("the engine's helper {}{after}{}", self.describe(), self.last_words))
    }

    /// The rest of a sentence about the helper.
    fn describe(&self) -> String {
        if let Some(shortage) = self.overrun() {
            return format!("was ended, since {}", describe_overrun(shortage).message());
        }
        let signal = match (self.farewell, self.exit) {
            (Some(Farewell { cause: Cause::Signal { signal, .. }, .. }), _) | (_, Exit::Signal(signal)) => {
                Some(signal)
            }
            (_, Exit::Status(status)) => return format!("exited with status {status}"),
            (_, Exit::Unknown) => None,
        };
        match (signal, self.verdict) {
            (Some(signal), _) if signal != KILL => format!("died of signal {signal} ({})", signal_name(signal).unwrap_or("unusual")),
            (_, Verdict::Disobedient) => format!("was ended, since another call had not stopped after {} s", GRACE.as_secs()),
            (_, Verdict::Unresponsive) => "was ended, since it no longer answered".into(),
            (_, Verdict::Malformed) => "was ended, since what it sent made no sense".into(),
            (Some(_), _) => format!("died of signal {KILL} (SIGKILL), which the kernel also sends when memory runs out"),
            (None, _) => "died, most likely of SIGKILL; this process ignores SIGCHLD or collects every child, so that is not known".into(),
        }
    }
}

fn describe_overrun(shortage: Shortage) -> Error {
    let mebibytes = shortage.used >> 20;
    match shortage.limit {
        Limit::Account(limit) if shortage.request == 0 => error!(
            OutOfMemory,
            "it had {mebibytes} MiB, and the memory limits of its models add up to {limit} bytes"
        ),
        Limit::Capsule(limit) if shortage.request == 0 => {
            error!(OutOfMemory, "it had {mebibytes} MiB, and the engine's memory limit is {limit} bytes")
        }
        _ => shortage.into(),
    }
}
