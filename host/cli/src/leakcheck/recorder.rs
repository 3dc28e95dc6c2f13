//! The worker's side of a measurement. Between the baseline and the last unload, nothing here allocates.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::Duration;

use ebb_cli::error::Result;
use ebb_host::measure::{Figures, Snapshot};

use super::protocol::{LeftoverReport, Message, Phase};

/// Sends messages to the supervising process.
pub struct Recorder {
    pipe: File,
    first_cycle: bool,
}

impl Recorder {
    /// Takes standard output for messages, and sends what a library prints there to standard error.
    pub fn attach() -> io::Result<Self> {
        let pipe = io::stdout().as_fd().try_clone_to_owned()?.into();
        // SAFETY: it takes only numbers, and descriptor 1 stays open.
        if unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } < 0 {
            return Err(io::Error::last_os_error());
        }
        // The worker must not outlive its supervisor.
        // SAFETY: this option takes only a signal's number.
        if unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) } < 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { pipe, first_cycle: true })
    }

    /// Takes the baseline, repeats `cycle`, and names what is left.
    pub fn measure(
        &mut self,
        cycles: u32,
        pause: Duration,
        mut cycle: impl FnMut(&Self) -> Result<()>,
    ) -> Result<Vec<LeftoverReport>> {
        super::setup_heap::close();
        let before = Snapshot::take()?;
        self.send_small(&Message::sample(Phase::Baseline, before.figures()))?;
        std::thread::sleep(pause);
        for _ in 0..cycles {
            cycle(self)?;
            std::thread::sleep(pause);
            self.send_small(&Message::sample(Phase::Unload, Figures::now()?))?;
            self.first_cycle = false;
        }
        Ok(Snapshot::take()?.since(&before)?.leftovers.iter().map(LeftoverReport::from).collect())
    }

    /// Does one phase of a cycle. The first cycle is measured after each; the others only at their end.
    pub fn phase<T>(&self, phase: Phase, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.send_small(&Message::Begin(phase))?;
        let outcome = work()?;
        if self.first_cycle && phase != Phase::Unload {
            self.send_small(&Message::sample(phase, Figures::now()?))?;
        }
        Ok(outcome)
    }

    /// Sends the last message.
    pub fn finish(mut self, outcome: Result<Vec<LeftoverReport>>) -> io::Result<()> {
        let message = match outcome {
            Ok(leftovers) => Message::Done(leftovers),
            Err(failure) => Message::Failed { cause: failure.cause, message: failure.message },
        };
        self.pipe.write_all((serde_json::to_string(&message)? + "\n").as_bytes())
    }

    /// Sends a message of a fixed size, through a buffer on the stack.
    fn send_small(&self, message: &Message) -> io::Result<()> {
        let mut line = io::Cursor::new([0; 512]);
        serde_json::to_writer(&mut line, message)?;
        line.write_all(b"\n")?;
        (&self.pipe).write_all(&line.get_ref()[..line.position() as usize])
    }
}
