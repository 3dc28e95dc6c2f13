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
    /// It has ended by itself, or is no longer needed.
    Gone,
    /// A channel has broken, though it lives.
    CutOff,
    /// It is sending what the host has no room for, and would go on with a call that has returned.
    TooMuch,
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
    /// Whether the verdict is its own.
    pub has_judged: bool,
    /// Whether no other load, run or copy was under way.
    pub was_alone: bool,
}

/// Whether a call is why the helper has died.
#[derive(Clone, Copy, PartialEq)]
pub enum Blame {
    Certain,
    /// Nothing else was under way, but it happened on a worker, say.
    Possible,
    No,
}

impl Ending {
    fn overrun(&self) -> Option<Shortage> {
        match (self.farewell, self.verdict) {
            (Some(Farewell { cause: Cause::Overrun(shortage), .. }), _)
            | (None, Verdict::Overrun(shortage)) => Some(shortage),
            _ => None,
        }
    }

    pub fn blame(&self, witness: Witness) -> Blame {
        let is_from_inside = match (self.farewell, self.verdict) {
            (Some(Farewell { cause: Cause::Signal { is_own_doing, .. }, caller }), _) => {
                if is_own_doing && caller.is_some() && caller == witness.thread {
                    return Blame::Certain;
                }
                is_own_doing
            }
            (Some(_), _) | (None, Verdict::Overrun(_)) => true,
            // An `exit` or a stack overflow leaves no farewell. Nor does a kill from outside.
            (None, Verdict::Gone) => ![Exit::Signal(KILL), Exit::Unknown].contains(&self.exit),
            (None, Verdict::Unresponsive) => witness.has_judged,
            (None, _) => false,
        };
        if is_from_inside && witness.was_alone { Blame::Possible } else { Blame::No }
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
        let culprit = self.farewell.and_then(|farewell| farewell.caller);
        let may_be_own = witness.takes_memory && (culprit.is_none() || culprit == witness.thread);
        let is_over_limit = self.overrun().is_some() && may_be_own;
        let status = if is_over_limit || matches!(self.verdict, Verdict::TooMuch) && witness.has_judged {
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
            (_, Exit::Status(status)) if matches!(self.verdict, Verdict::Gone) => {
                return format!("exited with status {status}");
            }
            _ => None,
        };
        match (signal, self.verdict) {
            (Some(signal), _) if signal != KILL => format!("died of signal {signal} ({})", signal_name(signal).unwrap_or("unusual")),
            (_, Verdict::Disobedient) => format!("was ended, since another call had not stopped after {} s", GRACE.as_secs()),
            (_, Verdict::Unresponsive) => "was ended, since it no longer answered".into(),
            (_, Verdict::CutOff) => "was ended, since a channel to it had broken".into(),
            (_, Verdict::TooMuch) => "was ended, since this process had no room for what it sent".into(),
            (_, Verdict::Malformed) => "was ended, since what it sent made no sense".into(),
            (Some(_), _) => format!("died of signal {KILL} (SIGKILL), which the kernel also sends when memory runs out"),
            (None, _) => "died, most likely of SIGKILL or a stack overflow; this process ignores SIGCHLD or collects every child, so that is not known".into(),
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
