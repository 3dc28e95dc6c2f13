//! Where `tracing` events wait until a calling thread hands them to the host.
//!
//! Host code must never run on a capsule's threads: its `malloc` would leave a glibc arena behind.

use super::context;
use crate::lock;
use std::fmt::{self, Write};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber, span};

const CAPACITY: usize = 1024;
const LONGEST_MESSAGE: usize = 4096;

pub struct Line {
    pub level: Level,
    pub target: &'static str,
    pub message: String,
}

pub struct Log {
    /// The most detailed level that is kept; `None` keeps nothing.
    pub level: Option<Level>,
    waiting: AtomicBool,
    /// The lines, and how many did not fit.
    queue: Mutex<(Vec<Line>, usize)>,
}

impl Log {
    pub fn new(level: Option<Level>) -> Self {
        Self { level, waiting: AtomicBool::new(false), queue: Mutex::default() }
    }

    fn push(&self, line: Line) {
        let (lines, dropped) = &mut *lock(&self.queue);
        if lines.len() < CAPACITY {
            lines.push(line);
        } else {
            *dropped += 1;
        }
        self.waiting.store(true, Relaxed);
    }

    /// Takes what is waiting.
    #[inline]
    pub fn take(&self) -> Vec<Line> {
        if !self.waiting.load(Relaxed) {
            return Vec::new();
        }
        let mut queue = lock(&self.queue);
        self.waiting.store(false, Relaxed);
        let (mut lines, dropped) = std::mem::take(&mut *queue);
        if dropped != 0 {
            let message = format!("{dropped} log events were dropped");
            lines.push(Line { level: Level::WARN, target: module_path!(), message });
        }
        lines
    }
}

/// Sends each event to the log of the capsule that its thread is inside.
struct Router;

pub(super) fn install() {
    // The plugin has its own copy of `tracing`, so this is not the host's default, and is set only here.
    let _ = tracing::subscriber::set_global_default(Router);
}

fn with_log<R>(work: impl FnOnce(&Log) -> R) -> Option<R> {
    context::current()?.visit.get().capsule().map(|capsule| work(&capsule.log))
}

impl Subscriber for Router {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        with_log(|log| log.level >= Some(*metadata.level())).unwrap_or(false)
    }

    fn event(&self, event: &Event<'_>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| _ = write!(message, "{value:?}"));
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let metadata = event.metadata();
        with_log(|log| log.push(Line { level: *metadata.level(), target: metadata.target(), message }));
    }

    // The plugin opens no spans.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
