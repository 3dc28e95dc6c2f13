//! Runs a [`Lifecycle`] against a stand-in for the plugin, in the interleavings of a few threads.
//!
//! The library's code and the engine's memory are cells, so loom fails a use that is not ordered before their
//! end.

use super::{Lifecycle, Shutdown};
use crate::{Error, ErrorKind, Result};
use loom::cell::Cell;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread;
use std::rc::Rc;

/// Whether something is still mapped.
type Mapped = Rc<Cell<bool>>;

struct Library(Mapped);

impl Drop for Library {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

struct Engine {
    lifecycle: Lifecycle<Library>,
    code: Mapped,
    memory: Mapped,
    /// The plugin's check of the handle. It is relaxed, so that it lends the lifecycle no ordering.
    is_live: AtomicBool,
}

impl Engine {
    fn enter(&self) -> Result<()> {
        assert!(self.code.get(), "a call ran in a closed library");
        if self.is_live.load(Relaxed) { Ok(()) } else { Err(Error::new(ErrorKind::InvalidHandle, "stale")) }
    }

    fn call(&self) -> Result<()> {
        self.lifecycle.call(|| self.enter())
    }

    fn shut_down(&self) -> Result<Shutdown> {
        self.lifecycle.shut_down(|| {
            assert!(self.code.get(), "a shutdown ran in a closed library");
            if !self.is_live.swap(false, Relaxed) {
                return Err(Error::new(ErrorKind::InvalidHandle, "stale"));
            }
            self.memory.set(false);
            Ok(())
        })
    }

    fn shut_down_from_a_callback(&self) -> Result<Shutdown> {
        self.lifecycle.shut_down(|| Err(Error::new(ErrorKind::Busy, "in a callback")))
    }

    fn read_through_a_view(&self) -> Result<()> {
        self.lifecycle.begin_view(|| self.call())?;
        assert!(self.memory.get(), "a view read freed memory");
        if self.lifecycle.end_view() {
            self.shut_down()?;
        }
        Ok(())
    }

    fn copy_a_report(&self) -> Result<()> {
        self.lifecycle.copy(|| self.call(), |()| assert!(self.memory.get(), "a copy read freed memory"))
    }

    fn is_gone(&self) -> bool {
        !self.code.get() && !self.memory.get()
    }
}

/// Runs each of `threads` on a thread of its own, and then `check`.
fn model(threads: &'static [fn(&Engine)], check: fn(&Engine)) {
    let mut builder = loom::model::Builder::new();
    // Without a bound, loom could let a thread that retries spin for ever. LOOM_MAX_PREEMPTIONS raises it.
    builder.preemption_bound.get_or_insert(2);
    builder.check(move || {
        let code = Rc::new(Cell::new(true));
        let engine = Rc::new(Engine {
            lifecycle: Lifecycle::new(Library(code.clone())),
            code,
            memory: Rc::new(Cell::new(true)),
            is_live: AtomicBool::new(true),
        });
        let spawn = |&work: &fn(&Engine)| {
            let engine = engine.clone();
            thread::spawn(move || work(&engine))
        };
        let handles: Vec<_> = threads.iter().map(spawn).collect();
        for handle in handles {
            handle.join().unwrap();
        }
        check(&engine);
    });
}

fn assert_gone(engine: &Engine) {
    assert!(engine.is_gone());
    assert_eq!(engine.call().unwrap_err().kind(), ErrorKind::InvalidHandle);
}

fn assert_done_or_stale(outcome: Result<()>) {
    assert!(matches!(outcome.map_err(|error| error.kind()), Ok(()) | Err(ErrorKind::InvalidHandle)));
}

fn shut_down_fully(engine: &Engine) {
    assert_eq!(engine.shut_down(), Ok(Shutdown::Done));
    assert!(engine.is_gone());
}

fn shut_down_or_defer(engine: &Engine) {
    engine.shut_down().unwrap();
}

#[test]
fn the_library_outlasts_every_call() {
    model(&[shut_down_fully, |engine| assert_done_or_stale(engine.call())], assert_gone);
}

#[test]
fn the_memory_outlasts_every_view_and_a_deferred_shutdown_happens() {
    model(&[shut_down_or_defer, |engine| assert_done_or_stale(engine.read_through_a_view())], assert_gone);
}

#[test]
fn the_memory_outlasts_every_copy() {
    model(&[shut_down_fully, |engine| assert_done_or_stale(engine.copy_a_report())], assert_gone);
}

#[test]
fn neither_of_two_shutdowns_returns_early() {
    model(&[shut_down_fully, shut_down_fully], assert_gone);
}

#[test]
fn a_refused_shutdown_fails_no_call_copy_or_view() {
    fn refused(engine: &Engine) {
        let outcome = engine.shut_down_from_a_callback().map_err(|error| error.kind());
        assert!(matches!(outcome, Err(ErrorKind::Busy) | Ok(Shutdown::Deferred)));
    }
    fn use_it(engine: &Engine) {
        engine.call().unwrap();
        engine.copy_a_report().unwrap();
        engine.read_through_a_view().unwrap();
    }
    model(&[refused, use_it], |engine| assert!(engine.is_gone() || engine.read_through_a_view().is_ok()));
}

#[test]
fn a_refused_shutdown_does_not_unblock_views_during_another() {
    fn refused(engine: &Engine) {
        // It may also find the engine gone, or a view that defers it.
        if let Err(error) = engine.shut_down_from_a_callback() {
            assert_eq!(error.kind(), ErrorKind::Busy);
        }
    }
    model(
        &[refused, shut_down_or_defer, |engine| assert_done_or_stale(engine.read_through_a_view())],
        assert_gone,
    );
}
