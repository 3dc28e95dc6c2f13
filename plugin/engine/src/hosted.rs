//! A model that the host runs itself, through the runtime's own API. Ebb only counts and limits its memory.

use crate::engine::Engine;
use crate::error::Error;
use crate::usage::TrimOnDrop;
use ebb_capsule::{Purpose, Request, Shortage, Watcher};
use ebb_ffi::ebb_memory;
use ebb_guest::Context;
use ebb_ort::{Code, Refusals, Session};
use ebb_sys::arch::FloatMode;
use std::cell::Cell;
use std::sync::Arc;

/// A model that [`load_hosted`](crate::load_hosted) has loaded.
pub struct HostedModel {
    /// What the host is given.
    pub session: Session,
    /// Whether it came from the cache of prepared models.
    pub is_prepared: bool,
    pub(crate) code: Code,
    pub(crate) flushes_denormals: bool,
    /// After the session, so that it gives back what that has freed.
    pub(crate) usage: Arc<TrimOnDrop>,
    pub(crate) engine: Arc<Engine>,
}

/// The run's options are the host's, and may be shared with other runs. So it is stopped only by refusing it memory.
struct Run<'a> {
    refusals: Refusals<'a>,
    shortage: Cell<Option<Shortage>>,
}

impl Watcher for Run<'_> {
    fn short_of_memory(&self, shortage: Shortage) {
        self.shortage.set(self.shortage.get().or(Some(shortage)));
    }

    fn is_stopped(&self) -> bool {
        self.shortage.get().is_some()
    }

    fn refuses(&self, request: &Request) -> bool {
        self.refusals.refuses(request)
    }
}

impl HostedModel {
    /// What it uses.
    pub fn memory(&self) -> ebb_memory {
        self.usage.memory()
    }

    /// Charges `run` to the model. If memory was short, that is given too: it is the true cause if `run` has failed.
    #[inline]
    pub fn watch<R>(&self, context: &Context, run: impl FnOnce() -> R) -> (R, Option<Error>) {
        let watcher =
            Run { refusals: Refusals::new(&self.engine.runtime, self.code), shortage: Cell::new(None) };
        let account = Some(&self.usage.account);
        let run = || self.engine.capsule().charge(context, account, Purpose::Scratch, &watcher, run);
        // The runtime applies this setting only once to a caller's thread, which is in a load and so is undone.
        let answer = if self.flushes_denormals {
            context.in_standard_modes(|| {
                FloatMode::FLUSH_DENORMALS.install();
                run()
            })
        } else {
            run()
        };
        let shortage = watcher.shortage.get().inspect(|_| self.engine.trim());
        (answer, shortage.map(Error::from))
    }
}
