//! The plugin's and the runtime's logs, as `tracing` events.

use crate::*;
use std::fmt::Debug;
use std::sync::{Arc, Mutex};
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Metadata, Subscriber, span};

type Line = (&'static str, Level, String);

struct Listener<F>(F);

impl<F: Fn(Line) + 'static> Subscriber for Listener<F> {
    fn event(&self, event: &Event<'_>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn Debug| message = format!("{value:?}"));
        self.0((event.metadata().target(), *event.metadata().level(), message));
    }
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

/// The events of a load that the runtime warns of. `then` follows each.
fn listen(options: EngineOptions, then: fn()) -> Vec<Line> {
    let lines = Arc::new(Mutex::new(Vec::new()));
    let heard = lines.clone();
    let listener = Listener(move |line| {
        heard.lock().unwrap().push(line);
        then();
    });
    let path = small_model("unused");
    tracing::subscriber::with_default(listener, || {
        plugin().start_with(&options).unwrap().load(path).map(drop).unwrap()
    });
    lines.lock().unwrap().clone()
}

/// One test, since `tracing` caches its interest in an event for the whole process.
#[test]
fn events_have_their_source_and_level() {
    // With a single subscriber, a thread that has none could cache "no interest" for everybody.
    let _second = tracing::Dispatch::new(Listener(drop));
    let is_warning = |(target, level, message): &Line| {
        (*target, *level) == ("onnxruntime", Level::WARN) && message.contains("spare")
    };
    let all = listen(engine_options(), || {});
    assert!(all.iter().any(is_warning), "{all:?}");
    assert!(all.iter().any(|(target, level, _)| *target == "ebb" && *level >= Level::INFO), "{all:?}");

    let warnings =
        listen(engine_options().log_level(Level::WARN), || panic!("a subscriber's panic stops nothing"));
    assert!(
        warnings.iter().any(is_warning) && warnings.iter().all(|line| line.1 <= Level::WARN),
        "{warnings:?}"
    );
    assert_eq!(listen(engine_options().log_level(LevelFilter::OFF), || {}), []);
}
