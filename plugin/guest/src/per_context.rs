//! What `thread_local!` would be if it belonged to contexts instead of threads, and could be part of an object.

use crate::context::Context;
use once_cell::race::OnceBox;
use std::convert::Infallible;

const BLOCK: usize = 32;

/// One value for each context that asks for one. Finding it takes no lock.
pub struct PerContext<T> {
    /// By the context's index.
    values: [OnceBox<T>; BLOCK],
    /// For the indices from `BLOCK` on.
    rest: OnceBox<Self>,
}

// SAFETY: a value is lent only to the holder of its context, and for no longer than it holds that. So values
// pass from thread to thread, and are never shared.
unsafe impl<T: Send> Sync for PerContext<T> {}

impl<T> Default for PerContext<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> PerContext<T> {
    /// One that has no value yet.
    pub const fn new() -> Self {
        Self { values: [const { OnceBox::new() }; _], rest: OnceBox::new() }
    }

    /// The context's value, if it has one.
    #[inline]
    pub fn get<'a>(&'a self, context: &'a Context) -> Option<&'a T> {
        let block = (0..context.index() / BLOCK).try_fold(self, |block, _| block.rest.get())?;
        block.values[context.index() % BLOCK].get()
    }

    /// The context's value, which starts as the default.
    #[inline]
    pub fn get_or_default<'a>(&'a self, context: &'a Context) -> &'a T
    where
        T: Default,
    {
        let Ok(value) = self.get_or_try_init(context, || Ok::<_, Infallible>(T::default()));
        value
    }

    /// The context's value, which `make` gives the first time.
    #[inline]
    pub fn get_or_try_init<'a, E>(
        &'a self,
        context: &'a Context,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<&'a T, E> {
        let mut block = self;
        for _ in 0..context.index() / BLOCK {
            block = block.rest.get_or_init(Box::default);
        }
        block.values[context.index() % BLOCK].get_or_try_init(|| make().map(Box::new))
    }
}
