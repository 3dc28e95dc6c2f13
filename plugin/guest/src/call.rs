//! The library's life: each call from the host, the set-up that the first one does, and unloading.

use crate::context::{self, Attached, Context, with_current_context};
use crate::owner::{OWNER, Ownership};
use crate::sync::lock;
use crate::users::{Refusal, USERS};
use crate::{allocator, thread_locals};
use ebb_sys::own_image;
use ebb_sys::thread::Uncancellable;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Runs one call from the host, with a context, the default floating-point mode and the C locale. It is refused
/// on a thread that is inside a call already, which is one that runs a callback.
#[inline]
pub fn call<R>(work: impl FnOnce(&Context) -> R) -> Result<R, Refusal> {
    enter(Nesting::Refused, work)
}

/// Like [`call`], but inside another call it runs with that one's context.
#[inline]
pub fn call_or_nest<R>(work: impl FnOnce(&Context) -> R) -> Result<R, Refusal> {
    enter(Nesting::Allowed, work)
}

/// Runs a call of a library that stands in for another, and so must leave the thread as that one would find it:
/// with its own floating-point mode and locale, and open to cancellation. It nests. In the child of a fork it goes on
/// with the parent's state. If another thread was in a call at the fork, it may then wait for ever for that one's locks.
#[inline]
pub fn call_as_is<R>(work: impl FnOnce(&Context) -> R) -> Result<R, Refusal> {
    if !OWNER.is_ours() {
        inherit();
    }
    with_current_context(|outer| {
        if let Some(outer) = outer {
            return Ok(work(outer));
        }
        let _user = USERS.enter(&OWNER)?;
        Ok(work(attach()?.context()))
    })
}

#[cold]
fn inherit() {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _alone = lock(&ONE_AT_A_TIME);
    if !OWNER.is_ours() {
        if IS_SET_UP.load(Acquire) {
            // SAFETY: no thread of this process has got past the lock since the fork.
            unsafe { context::forget_other_threads() };
        }
        OWNER.claim();
    }
}

/// Runs a call that gets no context, wherever the thread has been interrupted. This is async-signal-safe, and
/// `work` must be too: it may not allocate, use a thread-local or wait for a lock.
pub fn call_without_context<R>(work: impl FnOnce() -> R) -> Result<R, Refusal> {
    let _user = USERS.enter(&OWNER)?;
    Ok(work())
}

/// Runs `work` with the thread's context. It is for destructors, which can take no context and return no error.
///
/// # Panics
/// If the thread is outside any call, and a new one is refused.
#[inline]
pub fn in_context<R>(work: impl FnOnce(&Context) -> R) -> R {
    with_current_context(|context| match context {
        Some(context) => work(context),
        None => in_new_call(work),
    })
}

#[cold]
#[inline(never)]
fn in_new_call<R>(work: impl FnOnce(&Context) -> R) -> R {
    call(work).expect("a call outside any other was refused")
}

#[derive(PartialEq)]
enum Nesting {
    Allowed,
    Refused,
}

#[inline]
fn enter<R>(nesting: Nesting, work: impl FnOnce(&Context) -> R) -> Result<R, Refusal> {
    // The unwinding of `pthread_cancel` cannot pass privately linked frames, and would lose the call's state.
    let _uncancellable = Uncancellable::begin();
    let _user = USERS.enter(&OWNER)?;
    with_current_context(|outer| {
        if let Some(outer) = outer {
            return if nesting == Nesting::Allowed { Ok(work(outer)) } else { Err(Refusal::InCallback) };
        }
        let attached = attach()?;
        let context = attached.context();
        Ok(context.in_standard_modes(|| work(context)))
    })
}

#[inline]
fn attach() -> Result<Attached, Refusal> {
    let attached = Attached::any()?;
    if !IS_SET_UP.load(Acquire) {
        set_up(attached.context())?;
    }
    Ok(attached)
}

static IS_SET_UP: AtomicBool = AtomicBool::new(false);

/// Nothing is done at `dlopen`, where a failure could be neither reported nor tried again.
#[cold]
fn set_up(context: &Context) -> Result<(), Refusal> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    // The thread has a context and the allocator has not started, so nothing may allocate until it has.
    let _alone = lock(&ONE_AT_A_TIME);
    if IS_SET_UP.load(Acquire) {
        return Ok(());
    }
    // SAFETY: the lock lets one thread in at a time.
    if !unsafe { allocator::start(context) } {
        return Err(Refusal::OutOfMemory);
    }
    // SAFETY: no call has got past this point yet, and `install!` forbids thread-locals outside one meanwhile.
    if !unsafe { thread_locals::redirect_descriptors() } {
        return Err(Refusal::OutOfMemory);
    }
    OWNER.watch_forks();
    // The default hook prints, which a guest must not. A library has its own copy of the hook.
    if !own_image::is_main_program() {
        std::panic::set_hook(Box::new(|_| ()));
    }
    IS_SET_UP.store(true, Release);
    Ok(())
}

/// Unmaps the allocator and the contexts, and refuses every later call.
///
/// As a destructor this also runs at `exit`, when other threads may still be in a call. So it does nothing
/// while there is a call under way, a [`Thread`](crate::Thread), a [`SmallHeap`](crate::heap::SmallHeap) or a
/// [`SelfReference`](crate::SelfReference).
///
/// # Safety
/// Nothing that a call allocated is used again outside a call.
pub unsafe extern "C" fn unload() {
    if USERS.close() {
        // SAFETY: there is no user, and every later one is refused before it touches either.
        unsafe {
            context::unmap_all();
            allocator::unmap_all();
        }
    }
}
