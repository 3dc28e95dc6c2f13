//! One helper's process, from outside: what it prints, and its end.
#![forbid(unsafe_code)]

use super::ending::{Ending, Verdict};
use super::keeper::{Keeper, Process};
use crate::protocol::Farewell;
use ebb_engine::{Log, LogLine, repeats_a_schema};
use ebb_guest::lock;
use ebb_sys::child::Exit;
use ebb_sys::socket::{Drain, Socket};
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use tracing::Level;

/// How the helper's capsule starts each line that it writes as the runtime ends the process.
const OWN_LINE: &str = "ebb: ";
/// How the last of those goes on.
const FATAL: &str = "fatal: ";

pub struct Life {
    pub process: Arc<Process>,
    pub control: Socket,
    /// Its standard output and error.
    pub output: Drain,
    /// While this is open, waiting for `output` does not spin, even if the helper has closed it.
    _output_writer: OwnedFd,
    /// Only for splitting that into lines. The lock keeps them in order.
    printed: Mutex<Log>,
    /// The engine's.
    pub log: Arc<Log>,
    verdict: OnceLock<Verdict>,
    ending: OnceLock<Ending>,
}

impl Life {
    pub fn begin(keeper: &Keeper, log: Arc<Log>) -> io::Result<Self> {
        let (output, their_output) = Drain::pipe()?;
        let (control, their_control) = Socket::pair()?;
        Ok(Self {
            process: keeper.start(their_output.try_clone()?, their_control.0)?,
            _output_writer: their_output,
            control,
            output,
            printed: Mutex::new(Log::new(Some(Level::DEBUG)).with_noise(repeats_a_schema)),
            log,
            verdict: OnceLock::new(),
            ending: OnceLock::new(),
        })
    }

    /// Moves what it has printed to the log, but for its last words. It stops after as much as a pipe holds.
    pub fn log_output(&self) {
        let printed = lock(&self.printed);
        let mut room = [0; 2048];
        for _ in 0..32 {
            match self.output.read(&mut room) {
                [] => break,
                text => printed.print(text),
            }
        }
        for line in printed.take() {
            let message = line.message.strip_prefix(OWN_LINE).unwrap_or(&line.message);
            if !message.starts_with(FATAL) {
                self.log.add(LogLine { message: message.into(), ..line });
            }
        }
    }

    /// Whether it has ended, or is being ended.
    pub fn is_over(&self) -> bool {
        self.verdict.get().is_some() || self.process.has_ended()
    }

    /// Ends it, unless it has ended. The first verdict stands.
    pub fn end(&self, verdict: Verdict) -> &Ending {
        let verdict = *self.verdict.get_or_init(|| verdict);
        self.ending.get_or_init(|| {
            let exit = self.kill();
            self.log_output();
            let mut words = [[0; _]; _];
            let is_whole = self.control.receive(words.as_flattened_mut()) == Ok(Some(size_of_val(&words)));
            Ending {
                verdict,
                farewell: Farewell::from_words(words).filter(|_| is_whole),
                exit,
                last_words: self.last_words(),
            }
        })
    }

    /// It also ends when the control socket does, which is all that is left to a host that has changed its user.
    fn kill(&self) -> Exit {
        self.process.kill();
        self.control.hang_up();
        self.process.wait(Duration::MAX).unwrap_or(Exit::Unknown)
    }

    fn last_words(&self) -> String {
        let lines = lock(&self.printed).last_printed();
        let fatal = lines.iter().find_map(|line| line.strip_prefix(OWN_LINE)?.strip_prefix(FATAL));
        fatal.map_or_else(|| lines[lines.len().saturating_sub(2)..].join(" "), String::from)
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        self.kill();
    }
}
