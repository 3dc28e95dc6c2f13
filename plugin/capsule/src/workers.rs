//! Starts threads that spend their lives in a capsule.
//!
//! A thread's first block of a heap, and its first of each size, may take locks of the allocator's, which a fork would
//! leave held in the child. So before a worker takes its job, it has all that it will need until a call gives it work.

use crate::heap::{Activity, Caller, SubHeap};
use crate::loader::Image;
use crate::locals::Locals;
use crate::scope::{Scope, with_current_scope};
use crate::state::State;
use crate::threads::{Inbox, Worker};
use ebb_guest::{AtWork, Context};
use std::ffi::CStr;
use std::sync::Arc;
use std::{hint, io};

/// What a worker of the library's is called.
pub const NAME: &CStr = c"ebb-worker";

/// Starts a thread that waits for a job. It and its memory are charged to `sub_heap`.
pub fn start(
    context: &Context,
    state: &Arc<State>,
    sub_heap: &Arc<SubHeap>,
    name: &CStr,
    least_stack: usize,
) -> io::Result<Worker> {
    let main = {
        let state = state.clone();
        let sub_heap = sub_heap.clone();
        // Only the first image's workers sleep while no call is under way. A thread may start before there is one.
        let locals = Locals::ready_for(state.images.iter().take(1).flat_map(Image::modules));
        // The first library's threads work only for a call. Nothing is known of those of one that was added.
        let at_work = state.has_added_libraries().then(|| AtWork::begin(context));
        move |context: &Context, inbox: &Inbox| {
            let _at_work = at_work;
            let work = || {
                state.threads.scheduling.apply_to_this_thread();
                with_warm_heaps(state.profile.idle_blocks, || inbox.wait_for_job()())
            };
            // SAFETY: the locals are this thread's alone, and it ends next.
            unsafe { live_in(context, &state, &sub_heap, &locals, work) }
        }
    };
    Worker::start(context, name, least_stack, sub_heap, &state.threads.home, main)
}

/// Uses the plugin's heap and the capsule's once. A block of each of `sizes` is held while `work` runs, so that this
/// thread has a page with room for the next one, at least until a call has given it work.
fn with_warm_heaps<R>(sizes: &[usize], work: impl FnOnce() -> R) -> R {
    drop(hint::black_box(Box::new(0u8)));
    with_current_scope(|scope| {
        let allocator = &scope.expect("a worker lives in a scope").allocator;
        allocator.open_fast_path();
        let blocks: Vec<_> =
            sizes.iter().map(|&size| allocator.allocate(size, 1, Caller::Prepared)).collect();
        let result = work();
        for block in blocks.into_iter().filter(|block| !block.is_null()) {
            // SAFETY: the block is live, and nothing else knows of it.
            unsafe { allocator.free(block) };
        }
        result
    })
}

/// Runs `work` in a new scope that has `locals`, and then their destructors.
///
/// # Safety
/// The locals are new. The thread has come to its end after `work`, as far as the library can tell.
pub unsafe fn live_in<R>(
    context: &Context,
    state: &Arc<State>,
    sub_heap: &Arc<SubHeap>,
    locals: &Locals,
    work: impl FnOnce() -> R,
) -> R {
    Scope::new(context, state, locals, sub_heap, Activity::Unwatched).run(|_| {
        let result = work();
        // SAFETY: these are this thread's locals, it is still in their capsule, and it ends next.
        unsafe { locals.run_destructors(&state.locals) };
        result
    })
}

/// A new worker without a job, for the account of `scope`.
pub fn start_in(scope: &Scope, least_stack: usize) -> io::Result<Worker> {
    scope.state.threads.reap();
    start(scope.allocator.context(), scope.state, scope.allocator.sub_heap(), NAME, least_stack)
}

/// Starts up to `count` spare workers, tells `work` how many there are, and then ends those that are left.
pub fn with_spares<R>(scope: &Scope, count: usize, work: impl FnOnce(usize) -> R) -> R {
    let threads = &scope.state.threads;
    let mut started = 0;
    while started < count {
        match start_in(scope, 0) {
            Ok(worker) => threads.add_spare(worker),
            Err(cause) => {
                tracing::warn!("going on with {started} of {count} worker threads: {cause}");
                break;
            }
        }
        started += 1;
    }
    let answer = work(started);
    while let Some(mut unused) = threads.take_spare(scope.allocator.sub_heap()) {
        unused.join();
    }
    answer
}
