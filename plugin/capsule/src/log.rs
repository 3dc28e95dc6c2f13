//! Where events wait until a calling thread hands them to the host.
//!
//! Host code must never run on a capsule's threads: its `malloc` would leave a glibc arena behind.

use ebb_guest::lock;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing::Level;

const CAPACITY: usize = 1024;
const LONGEST_MESSAGE: usize = 4096;

/// One event.
pub struct LogLine {
    /// How severe it is.
    pub level: Level,
    /// Its `tracing` target; `printed` for what the library wrote to its standard streams.
    pub target: &'static str,
    /// At most 4,096 bytes.
    pub message: String,
}

/// A queue of at most 1,024 events.
pub struct Log {
    level: Option<Level>,
    /// Spares `take` the lock when the queue is empty, as it nearly always is.
    has_lines: AtomicBool,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    lines: Vec<LogLine>,
    /// How many did not fit.
    dropped: usize,
}

impl Log {
    /// A log that keeps events up to this level of detail. `None` keeps nothing.
    pub fn new(level: Option<Level>) -> Self {
        Self { level, has_lines: AtomicBool::new(false), queue: Mutex::default() }
    }

    /// The most detailed level that is kept.
    pub fn level(&self) -> Option<Level> {
        self.level
    }

    pub(crate) fn keeps(&self, level: Level) -> bool {
        self.level >= Some(level)
    }

    pub(crate) fn push(&self, level: Level, target: &'static str, mut message: String) {
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let mut queue = lock(&self.queue);
        if queue.lines.len() < CAPACITY {
            queue.lines.push(LogLine { level, target, message });
        } else {
            queue.dropped += 1;
        }
        self.has_lines.store(true, Relaxed);
    }

    /// Takes what is waiting. If events were dropped, a last one says how many.
    #[inline]
    pub fn take(&self) -> Vec<LogLine> {
        if self.has_lines.load(Relaxed) { self.take_queue() } else { Vec::new() }
    }

    fn take_queue(&self) -> Vec<LogLine> {
        let mut queue = lock(&self.queue);
        self.has_lines.store(false, Relaxed);
        let Queue { mut lines, dropped } = std::mem::take(&mut *queue);
        if dropped != 0 {
            let message = format!("{dropped} log events were dropped");
            lines.push(LogLine { level: Level::WARN, target: module_path!(), message });
        }
        lines
    }
}
