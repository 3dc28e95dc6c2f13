//! Scopes: what a thread is doing in a capsule.
//!
//! The library's calls of `malloc` or `open` do not say which capsule they come from. Their replacements find the
//! innermost scope through the thread's context. A scope lives in the stack frame of a function that runs a
//! closure, so scopes always end in the reverse of the order in which they began.

use crate::heap::{Activity, Allocator, SubHeap};
use crate::locals::Locals;
use crate::state::State;
use crate::vfs::Vfs;
use ebb_guest::{Context, with_current_context};
use std::ptr;
use std::sync::Arc;

/// Proof that the thread is in a capsule, and so may call its library.
#[repr(C)]
pub struct Scope<'a> {
    pub(crate) allocator: Allocator<'a>,
    pub(crate) state: &'a Arc<State>,
    pub(crate) locals: &'a Locals,
    pub(crate) vfs: Option<&'a Vfs<'a>>,
}

/// Gives `work` the calling thread's innermost scope, if it is in a capsule.
#[inline(always)]
pub fn with_current_scope<R>(work: impl FnOnce(Option<&Scope>) -> R) -> R {
    with_current_context(|context| match context {
        Some(context) => with_innermost(context, work),
        None => work(None),
    })
}

#[inline(always)]
fn with_innermost<R>(context: &Context, work: impl FnOnce(Option<&Scope>) -> R) -> R {
    // SAFETY: the pointer is null, or `Scope::run` set it further up this thread's stack and resets it before
    // the scope goes. The reference cannot leave `work`.
    work(unsafe { context.scope().cast::<Scope>().as_ref() })
}

/// Runs `work` in the innermost scope if that is of this capsule, and otherwise in a new, unwatched one.
#[inline]
pub fn enter<R>(context: &Context, state: &Arc<State>, work: impl FnOnce(&Scope) -> R) -> R {
    with_innermost(context, |innermost| match innermost {
        Some(scope) if scope.is_of(state) => work(scope),
        _ => enter_new(context, state, state.heap.base(), Activity::Unwatched, work),
    })
}

/// Runs `work` in a new scope.
#[inline]
pub fn enter_new<R>(
    context: &Context,
    state: &Arc<State>,
    sub_heap: &Arc<SubHeap>,
    activity: Activity,
    work: impl FnOnce(&Scope) -> R,
) -> R {
    with_innermost(context, |innermost| {
        // Within one capsule a thread keeps its served files and its thread-locals, which on a worker are the
        // worker's own and not its context's.
        let outer = innermost.filter(|scope| scope.is_of(state));
        let locals = outer.map_or_else(|| state.locals.of_context(context), |outer| outer.locals);
        let mut scope = Scope::new(context, state, locals, sub_heap, activity);
        scope.vfs = outer.and_then(|outer| outer.vfs);
        scope.run(work)
    })
}

impl<'a> Scope<'a> {
    #[inline]
    pub(crate) fn new(
        context: &'a Context,
        state: &'a Arc<State>,
        locals: &'a Locals,
        sub_heap: &'a Arc<SubHeap>,
        activity: Activity<'a>,
    ) -> Self {
        Self { allocator: Allocator::new(context, &state.heap, sub_heap, activity), state, locals, vfs: None }
    }

    #[inline]
    pub(crate) fn is_of(&self, state: &State) -> bool {
        ptr::eq(&**self.state, state)
    }

    /// Makes this the innermost scope while `work` runs.
    #[inline]
    pub(crate) fn run<R>(&self, work: impl FnOnce(&Scope) -> R) -> R {
        struct Restore<'a> {
            context: &'a Context,
            outer: *const (),
        }

        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                // SAFETY: the outer scope, if there is one, is still further up the stack.
                unsafe { self.context.set_scope(self.outer) };
            }
        }

        let context = self.allocator.context();
        with_innermost(context, |outer| {
            if let Some(outer) = outer {
                outer.allocator.flush();
            }
        });
        let _restore = Restore { context, outer: context.scope() };
        // SAFETY: `self` outlives this frame, and `_restore` takes it out of the context even after a panic.
        unsafe { context.set_scope(ptr::from_ref(self).cast()) };
        work(self)
    }

    /// Runs `work` in a scope like this one, in which the library can see the files of `vfs`.
    pub(crate) fn serving<R>(&self, vfs: &Vfs, work: impl FnOnce() -> R) -> R {
        let allocator = self.allocator.another();
        Scope { allocator, state: self.state, locals: self.locals, vfs: Some(vfs) }.run(|_| work())
    }
}
