//! Prints the plugin's and the runtime's log on stderr.

use std::fmt::Debug;

use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::console::{note, printable};

/// Shows warnings and errors, and one more level for each `-v`.
pub fn install(verbosity: u8) {
    let level = [LevelFilter::WARN, LevelFilter::INFO, LevelFilter::DEBUG][usize::from(verbosity.min(2))];
    tracing::subscriber::set_global_default(Printer(level)).expect("main installs it once");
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
        let level = event.metadata().level().as_str().to_lowercase();
        event.record(&mut |_: &Field, message: &dyn Debug| {
            note(format_args!("{source}: {level}: {}", printable(&format!("{message:?}"))));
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
