//! Prints the plugin's and the runtime's log on stderr.

use std::fmt::Debug;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::console::{note, printable};

/// How the runtime's errors start when it also fails the call with them. The command prints that failure.
const ALSO_RETURNED: [&str; 3] = [
    "Non-zero status code returned while running",
    "Exception during initialization",
    "Exception during loading",
];

/// The hashes of the first warnings. `prepare` and `leakcheck` load a model again and again.
static WARNED: [AtomicU64; 32] = [const { AtomicU64::new(0) }; _];

/// Shows warnings and errors, and one more level for each `-v`. Only `-vv` shows repetitions.
pub fn install(verbosity: u8) {
    let level = [LevelFilter::WARN, LevelFilter::INFO, LevelFilter::DEBUG][usize::from(verbosity.min(2))];
    tracing::subscriber::set_global_default(Printer(level)).expect("main installs it once");
}

/// Whether the user has been told this already, or is about to be.
fn is_repetition(level: Level, message: &str) -> bool {
    match level {
        Level::ERROR => ALSO_RETURNED.iter().any(|start| message.starts_with(start)),
        Level::WARN => {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(message);
            for slot in &WARNED {
                match slot.compare_exchange(0, hash, Relaxed, Relaxed) {
                    Ok(_) => return false,
                    Err(earlier) if earlier == hash => return true,
                    Err(_) => {}
                }
            }
            false
        }
        _ => false,
    }
}

/// Keeps no state for a thread or a span, so that it does not show in what the command measures.
struct Printer(LevelFilter);

impl Subscriber for Printer {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.0
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.0)
    }

    fn event(&self, event: &Event<'_>) {
        let source = event.metadata().target();
        let level = *event.metadata().level();
        event.record(&mut |_: &Field, message: &dyn Debug| {
            let message = format!("{message:?}");
            if self.0 == LevelFilter::DEBUG || !is_repetition(level, &message) {
                note(format_args!("{source}: {}: {}", level.as_str().to_lowercase(), printable(&message)));
            }
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
