//! Where events wait until a calling thread hands them to the host.
//!
//! Host code must never run on a capsule's threads: its `malloc` would leave a glibc arena behind.

use ebb_guest::{Context, PerContext, lock, with_current_context};
use ebb_sys::arch;
use std::cell::RefCell;
use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use tracing::Level;

const CAPACITY: usize = 1024;
const LONGEST_MESSAGE: usize = 4096;
/// How many printed lines the last words quote.
const QUOTED_LINES: usize = 8;
/// The target of what the library prints.
pub const PRINTED: &str = "printed";

/// One event.
#[derive(Clone)]
pub struct LogLine {
    /// How severe it is.
    pub level: Level,
    /// Its `tracing` target; `printed` for what the library wrote to its standard streams, and its last words.
    pub target: &'static str,
    /// At most 4,096 bytes, the last words aside.
    pub message: String,
}

/// Hands one event to the host, on the host's own thread.
pub type Listener = dyn Fn(&Context, LogLine) + Send + Sync;

/// A queue of at most 1,024 events.
pub struct Log {
    level: Option<Level>,
    listener: Option<Weak<Listener>>,
    is_noise: fn(&str) -> bool,
    /// Spares `take` the lock when the queue is empty, as it nearly always is.
    has_lines: AtomicBool,
    queue: Mutex<Queue>,
}

/// The log that takes a thread's events in place of the capsule's.
static RECEIVER: PerContext<Receiver> = PerContext::new();
type Receiver = RefCell<Option<Arc<Log>>>;

/// Sends the thread's events to one log until it drops.
#[must_use]
pub struct Receiving<'a> {
    receiver: &'a Receiver,
    outer: Option<Arc<Log>>,
}

impl Drop for Receiving<'_> {
    fn drop(&mut self) {
        self.receiver.replace(self.outer.take());
    }
}

#[derive(Default)]
struct Queue {
    lines: Vec<LogLine>,
    /// How many did not fit.
    dropped: usize,
    /// What has been printed since the last newline.
    unfinished: Vec<u8>,
    /// The thread pointer of the thread that printed it.
    printer: usize,
    /// The last lines that were printed. They stay, since another thread may take the reason for an abort off the
    /// queue, and not live to deliver it.
    last_printed: Vec<String>,
}

impl Log {
    /// A log that keeps events up to this level of detail. `None` keeps only errors, for the last words.
    pub fn new(level: Option<Level>) -> Self {
        Self {
            level,
            listener: None,
            is_noise: |_| false,
            has_lines: AtomicBool::new(false),
            queue: Mutex::default(),
        }
    }

    /// If the library ends the process on a host's thread while `listener` lives, that is given the events that
    /// are waiting and then the reason. In any other case they go to stderr.
    pub fn with_listener(self, listener: &Arc<Listener>) -> Self {
        Self { listener: Some(Arc::downgrade(listener)), ..self }
    }

    /// Printed lines are warnings, except those that `is_noise` picks, which are detail.
    pub fn with_noise(self, is_noise: fn(&str) -> bool) -> Self {
        Self { is_noise, ..self }
    }

    /// Takes for noise what `other` does.
    pub fn with_noise_of(self, other: &Self) -> Self {
        self.with_noise(other.is_noise)
    }

    /// Takes the calling thread's events, whichever capsule it enters. So each user of one can have a log of its own.
    pub fn receive<'a>(self: &Arc<Self>, context: &'a Context) -> Receiving<'a> {
        let receiver = RECEIVER.get_or_default(context);
        Receiving { receiver, outer: receiver.replace(Some(self.clone())) }
    }

    /// Gives `work` the log that is receiving the calling thread's events, or else this one.
    pub fn or_receiver<R>(&self, work: impl FnOnce(&Self) -> R) -> R {
        let receiver = with_current_context(|context| RECEIVER.get(context?)?.borrow().clone());
        work(receiver.as_deref().unwrap_or(self))
    }

    /// The most detailed level that was asked for.
    pub fn level(&self) -> Option<Level> {
        self.level
    }

    pub(crate) fn listener(&self) -> Option<Arc<Listener>> {
        self.listener.as_ref()?.upgrade()
    }

    /// Whether it keeps events of this level.
    pub fn keeps(&self, level: Level) -> bool {
        level <= self.level.unwrap_or(Level::ERROR)
    }

    /// Adds an event of a thread that is in no capsule, if this log or the one that is receiving keeps it.
    pub fn add(&self, LogLine { level, target, message }: LogLine) {
        self.or_receiver(|log| {
            if log.keeps(level) {
                log.push(level, target, message);
            }
        });
    }

    pub(crate) fn push(&self, level: Level, target: &'static str, message: String) {
        let mut queue = lock(&self.queue);
        queue.push(LogLine { level, target, message: shortened(message) });
        self.has_lines.store(true, Relaxed);
    }

    /// Adds what the library prints. Pieces of a line make one event, unless another thread prints in between.
    pub fn print(&self, text: &[u8]) {
        let mut queue = lock(&self.queue);
        if queue.printer != arch::thread_pointer() {
            self.end_line(&mut queue);
            queue.printer = arch::thread_pointer();
        }
        for piece in text.split_inclusive(|&byte| byte == b'\n') {
            let room = LONGEST_MESSAGE - queue.unfinished.len();
            queue.unfinished.extend(piece.iter().take(room));
            if piece.ends_with(b"\n") {
                self.end_line(&mut queue);
            }
        }
        self.has_lines.store(true, Relaxed);
    }

    fn end_line(&self, queue: &mut Queue) {
        let message =
            shortened(String::from_utf8_lossy(mem::take(&mut queue.unfinished).trim_ascii()).into());
        if message.is_empty() {
            return;
        }
        let level = if (self.is_noise)(&message) { Level::DEBUG } else { Level::WARN };
        if level == Level::WARN {
            queue.remember_printed(&message);
        }
        if self.keeps(level) {
            queue.push(LogLine { level, target: PRINTED, message });
        }
    }

    /// The last few lines that were printed, noise aside.
    pub fn last_printed(&self) -> Vec<String> {
        let mut queue = lock(&self.queue);
        self.end_line(&mut queue);
        queue.last_printed.clone()
    }

    /// Whether `line` is among the last that were printed.
    pub(crate) fn has_just_printed(&self, line: &str) -> bool {
        lock(&self.queue).last_printed.iter().any(|printed| printed == line)
    }

    /// Takes what is waiting. If events were dropped, a last one says how many.
    #[inline]
    pub fn take(&self) -> Vec<LogLine> {
        if self.has_lines.load(Relaxed) { self.take_queue() } else { Vec::new() }
    }

    fn take_queue(&self) -> Vec<LogLine> {
        let mut queue = lock(&self.queue);
        self.end_line(&mut queue);
        self.has_lines.store(false, Relaxed);
        let mut lines = mem::take(&mut queue.lines);
        let dropped = mem::take(&mut queue.dropped);
        if dropped != 0 {
            let message = format!("{dropped} log events were dropped");
            lines.push(LogLine { level: Level::WARN, target: module_path!(), message });
        }
        lines
    }

    /// Takes what is waiting, and adds an error that says why the process ends and quotes what was printed last.
    pub(crate) fn last_words(&self, reason: &str) -> Vec<LogLine> {
        let mut lines = self.take_queue();
        let quoted = lock(&self.queue).last_printed.clone();
        lines.retain(|line| !quoted.contains(&line.message));
        let after = if quoted.is_empty() { "" } else { ", after printing: " };
        let message = format!("fatal: {reason}{after}{}", quoted.join(" "));
        lines.push(LogLine { level: Level::ERROR, target: PRINTED, message });
        lines
    }
}

impl Queue {
    fn remember_printed(&mut self, message: &str) {
        self.last_printed.retain(|line| line != message);
        if self.last_printed.len() == QUOTED_LINES {
            self.last_printed.remove(0);
        }
        self.last_printed.push(message.into());
    }

    fn push(&mut self, line: LogLine) {
        if self.lines.len() < CAPACITY {
            self.lines.push(line);
        } else {
            self.dropped += 1;
        }
    }
}

fn shortened(mut message: String) -> String {
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    message
}
