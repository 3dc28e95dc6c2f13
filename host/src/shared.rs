//! What all handles of one engine share: the way to call it, under the rules of its [`Lifecycle`].

use crate::library::Library;
use crate::lifecycle::{Lifecycle, Shutdown};
use crate::{ErrorKind, Result, raw};
use ebb_ffi::{EBB_INVALID_HANDLE, EBB_OK, ebb_api, ebb_engine, ebb_error, ebb_status};
use std::sync::Arc;

pub struct Shared {
    pub id: ebb_engine,
    /// Callable only while `lifecycle` counts a call.
    api: ebb_api,
    lifecycle: Lifecycle<Arc<Library>>,
}

impl Shared {
    pub fn new(library: Arc<Library>, id: ebb_engine) -> Self {
        Self { id, api: library.api, lifecycle: Lifecycle::new(library) }
    }

    /// Makes a call of the ABI, with the library held open.
    #[inline]
    pub fn call(&self, call: impl FnOnce(&ebb_api, *mut ebb_error) -> ebb_status) -> Result<()> {
        self.lifecycle.call(|| raw::checked(|error| call(&self.api, error)))
    }

    /// Like `call`, but a handle that is gone is no error. Unless there is one, this allocates nothing.
    pub fn call_unless_gone(&self, call: impl FnOnce(&ebb_api, *mut ebb_error) -> ebb_status) -> Result<()> {
        let call = |error| match call(&self.api, error) {
            EBB_INVALID_HANDLE => EBB_OK,
            status => status,
        };
        self.lifecycle.call_if_open(|| raw::checked(call)).unwrap_or(Ok(()))
    }

    /// Makes a call that fills in a handle or a report.
    #[inline]
    pub fn get<T: Default>(
        &self,
        call: impl FnOnce(&ebb_api, &mut T, *mut ebb_error) -> ebb_status,
    ) -> Result<T> {
        let mut answer = T::default();
        self.call(|api, error| call(api, &mut answer, error))?;
        Ok(answer)
    }

    /// Releases a handle, and ignores a failure: after shutdown there is nothing to release, and a handle that
    /// is dropped inside a callback goes with its engine.
    #[inline]
    pub fn release(&self, call: impl FnOnce(&ebb_api, *mut ebb_error) -> ebb_status) {
        let _ = self.call(call);
    }

    /// Gets a report that points into the engine, and runs `copy` on it while shutdown is held off. `call`
    /// may be made more than once, and `copy` must not call the plugin.
    pub fn get_copy<R: Default, T>(
        &self,
        call: impl Fn(&ebb_api, &mut R, *mut ebb_error) -> ebb_status,
        copy: impl FnOnce(&R) -> T,
    ) -> Result<T> {
        self.lifecycle.copy(|| self.get(&call), copy)
    }

    /// Gets a report that points into the engine, with a guard that defers shutdown. `call` may be made more
    /// than once.
    #[inline]
    pub fn get_view<R: Default>(
        &self,
        call: impl Fn(&ebb_api, &mut R, *mut ebb_error) -> ebb_status,
    ) -> Result<(R, ViewGuard<'_>)> {
        self.lifecycle.begin_view(|| self.get(&call).map(drop))?;
        let guard = ViewGuard(self);
        Ok((self.get(&call)?, guard))
    }

    pub fn shut_down(&self) -> Result<Shutdown> {
        self.lifecycle.shut_down(|| {
            // SAFETY: the lifecycle holds the library open, and no reference into the engine exists or can be
            // made.
            raw::checked(|error| unsafe { (self.api.shutdown)(self.id, error) })
        })
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.lifecycle.forget_views();
        match self.shut_down() {
            // Locks that other threads held at the fork are held for good, so the child must not call
            // `dlclose`.
            Err(error) if error.kind() == ErrorKind::Forked => self.lifecycle.leak_library(),
            Err(error) => tracing::warn!(target: "ebb", "an engine was dropped but stays loaded: {error}"),
            Ok(_) => {}
        }
    }
}

/// Defers shutdown while a reference points into the engine.
#[must_use]
pub struct ViewGuard<'a>(&'a Shared);

impl Drop for ViewGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        let must_shut_down = self.0.lifecycle.end_view();
        if must_shut_down {
            // If this is refused, the last handle tries again.
            let _ = self.0.shut_down();
        }
    }
}

/// A [`ViewGuard`] that borrows nothing.
pub struct Hold(Arc<Shared>);

impl Hold {
    pub fn new(shared: &Arc<Shared>) -> Result<Self> {
        // SAFETY: the report lives for the call.
        let ask =
            || shared.get(|api, memory, error| unsafe { (api.engine_memory)(shared.id, memory, error) });
        shared.lifecycle.begin_view(|| ask().map(drop))?;
        Ok(Self(shared.clone()))
    }

    pub fn shared(&self) -> &Shared {
        &self.0
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        drop(ViewGuard(&self.0));
    }
}
