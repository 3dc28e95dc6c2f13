//! Starts threads that spend their lives in a capsule.

use crate::heap::{Activity, SubHeap};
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
        let locals = Locals::new();
        // The first library's threads work only for a call. Nothing is known of those of one that was added.
        let at_work = state.has_added_libraries().then(|| AtWork::begin(context));
        move |context: &Context, inbox: &Inbox| {
            let _at_work = at_work;
            let work = || {
                state.threads.scheduling.apply_to_this_thread();
                warm_up_heaps();
                inbox.wait_for_job()()
            };
            // SAFETY: the locals are this thread's alone, and it ends next.
            unsafe { live_in(context, &state, &sub_heap, &locals, work) }
        }
    };
    Worker::start(context, name, least_stack, sub_heap, &state.threads.home, main)
}

/// A thread's first block of each heap takes locks, which a fork could leave held. So that is over by the time that it
/// has its job.
fn warm_up_heaps() {
    drop(hint::black_box(Box::new(0u8)));
    with_current_scope(|scope| scope.map(|scope| scope.allocator.open_fast_path()));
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
