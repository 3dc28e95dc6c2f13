//! A submitted run as a future.

use super::handle::Binding;
use crate::Result;
use std::pin::Pin;
use std::task::{Context, Poll};

/// The end of a submitted run, from [`Binding::run_async`] or [`Binding::finished`]. It works on any executor.
///
/// Dropping it does not stop the run. The first that has to wait starts an ordinary thread to wake tasks, which lasts
/// as long as the binding, and whose stack and arena glibc then keeps for later threads. To do without that, have your
/// executor watch [`Binding::descriptor`] in place of using futures. If the binding is dropped under a lock that a
/// wake is waiting for, the drop takes half a second, and the thread ends a little later.
#[derive(Debug)]
#[must_use]
pub struct Finished<'a> {
    binding: &'a mut Binding,
    /// Why the run could not be submitted.
    refusal: Option<crate::Error>,
}

impl Binding {
    /// Submits a run now, and gives its end.
    pub fn run_async(&mut self) -> Finished<'_> {
        Finished { refusal: self.submit().err(), binding: self }
    }

    /// The end of the run that was submitted last.
    pub fn finished(&mut self) -> Finished<'_> {
        Finished { refusal: None, binding: self }
    }
}

impl Future for Finished<'_> {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        if let Some(refusal) = self.refusal.take() {
            return Poll::Ready(Err(refusal));
        }
        let outcome = self.binding.poll();
        if outcome.is_pending() {
            self.binding.watcher()?.wake_when_ended(context.waker());
        }
        outcome
    }
}
