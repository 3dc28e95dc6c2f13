//! Sends each `tracing` event to the log of the capsule that its thread is in. Other events are dropped.

use crate::scope::with_current_scope;
use ebb_guest::lock;
use std::fmt::{self, Write};
use std::sync::Mutex;
use tracing::field::Field;
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber, span};

struct Router;

/// A library has its own copy of `tracing`, so this is not the host's default. A program that has set one
/// keeps it, and gets the events itself.
pub fn install() {
    static IS_INSTALLED: Mutex<bool> = Mutex::new(false);
    let mut is_installed = lock(&IS_INSTALLED);
    if !*is_installed {
        let _ = tracing::subscriber::set_global_default(Router);
        *is_installed = true;
    }
}

impl Subscriber for Router {
    fn register_callsite(&self, _: &'static Metadata<'static>) -> Interest {
        Interest::sometimes()
    }

    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let level = *metadata.level();
        with_current_scope(|scope| {
            scope.is_some_and(|scope| scope.state.log.or_receiver(|log| log.keeps(level)))
        })
    }

    fn event(&self, event: &Event<'_>) {
        with_current_scope(|scope| {
            let Some(scope) = scope else { return };
            let mut message = String::new();
            event.record(&mut |_: &Field, value: &dyn fmt::Debug| {
                let _ = write!(message, "{value:?}");
            });
            let metadata = event.metadata();
            scope.state.log.or_receiver(|log| log.push(*metadata.level(), metadata.target(), message));
        });
    }

    // Spans are not used.
    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
