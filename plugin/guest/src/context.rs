//! Contexts: all the per-thread state of the library, its allocator and the layers above.
//!
//! The library cannot learn that a host thread has exited: a destructor registered with libc would outlive
//! `dlclose`. So no state belongs to a host thread. A call borrows a context from a pool and gives it back,
//! and there are only as many as have been in use at once.

use crate::in_use::InUse;
use crate::thread_table::{ThreadSlot, ThreadTable};
use crate::users::Refusal;
use ebb_sys::arch::{self, FloatMode};
use ebb_sys::locale::Locale;
use ebb_sys::memory::{Mapping, page_size};
use ebb_sys::own_image;
use ebb_sys::stack::Switch;
use std::cell::Cell;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicUsize};
use std::{iter, ptr};

/// How many pthread keys the library itself can make.
pub(crate) const KEYS: usize = 16;

/// The state of a thread that is inside the library. A reference to one is proof of being there.
#[repr(C)]
pub struct Context {
    /// mimalloc takes the context's address for its thread pointer, and keeps two words there.
    allocator_slots: [Cell<usize>; 2],
    scope: Cell<*const ()>,
    /// Whether the thread that has it is one of the library's own.
    is_on_own_thread: Cell<bool>,
    /// What the thread had before it was given the standard modes, if it was.
    host_modes: Cell<Option<Modes>>,
    /// The way to another stack. Callbacks take it back to the host's.
    pub switch: Switch,
    /// The values of the pthread keys that mimalloc and Rust's standard library make.
    pub(crate) keys: [Cell<*mut c_void>; KEYS],
    /// The library's own thread-locals, which follow the context in its mapping.
    pub(crate) thread_locals: *mut u8,
    // Only the fields from here on are read by threads that have not borrowed the context.
    index: usize,
    older: *const Context,
    in_use: InUse,
    mapping: Mapping,
}

impl Context {
    /// A small number that no other context has.
    #[inline]
    pub(crate) fn index(&self) -> usize {
        self.index
    }

    /// The innermost scope of a capsule that the thread is in, or null.
    #[inline(always)]
    pub fn scope(&self) -> *const () {
        self.scope.get()
    }

    /// Changes what [`scope`](Self::scope) gives.
    ///
    /// # Safety
    /// Only the capsule may call this, since it trusts the pointer. It is null again before the call ends.
    #[inline(always)]
    pub unsafe fn set_scope(&self, scope: *const ()) {
        self.scope.set(scope);
    }

    /// Whether the thread is the host's, in a call, and not one of the library's own.
    pub fn is_on_host_thread(&self) -> bool {
        !self.is_on_own_thread.get()
    }

    /// Runs `work` with the default floating-point mode and the C locale, and then puts the thread's own back.
    #[inline]
    pub fn in_standard_modes<R>(&self, work: impl FnOnce() -> R) -> R {
        struct Restore<'a> {
            context: &'a Context,
            outer: Option<Modes>,
        }

        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                if let Some(modes) = self.context.host_modes.replace(self.outer) {
                    // SAFETY: the host left this locale in use by this thread, so it has not freed it.
                    unsafe { modes.install() };
                }
            }
        }

        // SAFETY: the C locale is never freed.
        let before = unsafe { Modes::standard().install() };
        let _restore = Restore { context: self, outer: self.host_modes.replace(Some(before)) };
        work()
    }

    /// Runs a callback of the host, with the stack, floating-point mode and locale that the host had when it called.
    pub fn call_back<R>(&self, callback: impl FnOnce() -> R) -> R {
        let Some(host) = self.host_modes.get() else { return callback() };
        // SAFETY: the host's locale is in use by this thread, as far as the host knows, so it has not freed it.
        let ours = unsafe { host.install() };
        let answer = self.switch.back(callback);
        // SAFETY: this locale is the C locale or the capsule's, which the host cannot have freed.
        let left = unsafe { ours.install() };
        // The callback may have changed the thread's locale, and freed the one before.
        self.host_modes.set(Some(Modes { locale: left.locale, ..host }));
        answer
    }
}

/// The settings of a thread that change what code computes.
#[derive(Clone, Copy)]
struct Modes {
    float: FloatMode,
    locale: Locale,
}

impl Modes {
    /// What a process starts with.
    #[inline]
    pub fn standard() -> Self {
        Self { float: FloatMode::DEFAULT, locale: Locale::c() }
    }

    /// Makes these the calling thread's, and gives those before.
    ///
    /// # Safety
    /// The locale is not freed while the thread has it.
    #[inline]
    pub unsafe fn install(self) -> Self {
        // SAFETY: the caller keeps the locale alive.
        Self { float: self.float.install(), locale: unsafe { self.locale.install() } }
    }
}

/// The head of the list of all contexts, which only grows until the library is unloaded.
static NEWEST: AtomicPtr<Context> = AtomicPtr::new(ptr::null_mut());

const ROW: usize = 16;
type Threads = ThreadTable<Context, { (1 << 13) + ROW }, ROW>;

/// The context of each thread that is inside. A pthread key would not do: from key 32 on, setting one calls
/// libc's `calloc`.
#[cfg(not(test))]
static THREADS: Threads = Threads::new();
#[cfg(test)]
loom::lazy_static! { static ref THREADS: Threads = Threads::new(); }

/// Gives `work` the calling thread's context, if it is inside the library.
#[inline(always)]
pub fn with_current_context<R>(work: impl FnOnce(Option<&Context>) -> R) -> R {
    let slot = THREADS.find(arch::thread_pointer());
    // SAFETY: a thread holds a slot only through an `Attached` further up its stack, which has borrowed the
    // slot's context; nothing asks in the moment before `Attached::new` has set it. The reference cannot leave
    // `work`.
    work(slot.map(|slot| unsafe { &*slot.value() }))
}

/// The sole use of a context. Its holder must be counted as a user, or the context could be unmapped.
pub(crate) struct ContextGuard(&'static Context);

// SAFETY: a context's cells are touched only through its guard, and `InUse` orders one holder after another.
unsafe impl Send for ContextGuard {}

impl ContextGuard {
    #[inline]
    fn try_borrow(context: &'static Context) -> Option<Self> {
        if context.in_use.try_take() { Some(Self(context)) } else { None }
    }

    /// Borrows each idle context in turn.
    fn each_idle() -> impl Iterator<Item = Self> {
        // SAFETY: listed contexts stay mapped while there is a user, and `older` never changes once listed.
        let listed = |context: *const Context| unsafe { context.as_ref() };
        iter::successors(listed(NEWEST.load(Acquire)), move |context| listed(context.older))
            .filter_map(Self::try_borrow)
    }

    /// An idle context, or a new one.
    pub fn any() -> Option<Self> {
        Self::each_idle().next().or_else(Self::create)
    }

    /// This runs before the allocator has started, so a context is a mapping of its own.
    #[cold]
    fn create() -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let locals = own_image::thread_locals();
        let locals_offset = size_of::<Context>().next_multiple_of(locals.align);
        let mapping = Mapping::anonymous((locals_offset + locals.size).next_multiple_of(page_size())).ok()?;
        let thread_locals = mapping.at(locals_offset);
        // SAFETY: the mapping is new, and has room there for the thread-locals, which begin with the template.
        unsafe { thread_locals.copy_from_nonoverlapping(locals.template.as_ptr(), locals.template.len()) };

        let place = mapping.at(0).cast::<Context>();
        let mut older = NEWEST.load(Acquire);
        let context = Context {
            allocator_slots: Default::default(),
            scope: Cell::new(ptr::null()),
            is_on_own_thread: Cell::new(false),
            host_modes: Cell::new(None),
            switch: Switch::default(),
            keys: Default::default(),
            thread_locals,
            index: COUNT.fetch_add(1, Relaxed),
            older,
            in_use: InUse::taken(),
            mapping,
        };
        // SAFETY: the mapping starts with room for a context, and is aligned to a page.
        unsafe { place.write(context) };
        while let Err(newest) = NEWEST.compare_exchange(older, place, AcqRel, Acquire) {
            older = newest;
            // SAFETY: no other thread can reach the context until the exchange succeeds.
            unsafe { (*place).older = older };
        }
        // SAFETY: the context is initialized, and is unmapped only when there is no user.
        Some(Self(unsafe { &*place }))
    }
}

impl Drop for ContextGuard {
    #[inline]
    fn drop(&mut self) {
        self.0.in_use.release();
    }
}

/// A context that the calling thread can find through the table. It must stay on that thread's stack.
pub(crate) struct Attached {
    slot: &'static ThreadSlot<Context>,
    guard: ContextGuard,
    _this_thread_only: PhantomData<*const ()>,
}

impl Attached {
    /// Attaches an idle context. The slot's last one comes first, as it is likely to be this thread's last too.
    #[inline]
    pub fn any() -> Result<Self, Refusal> {
        let slot = THREADS.occupy(arch::thread_pointer()).ok_or(Refusal::TooManyThreads)?;
        // Until `new`, the slot's value is not this thread's. So nothing here may allocate or use a thread-local.
        // SAFETY: a slot's value is null or a listed context.
        let last = unsafe { slot.value().as_ref() };
        match last.and_then(ContextGuard::try_borrow).or_else(ContextGuard::any) {
            Some(guard) => Ok(Self::new(slot, guard, false)),
            None => {
                slot.vacate();
                Err(Refusal::OutOfMemory)
            }
        }
    }

    /// Attaches this context to a new thread of the library's own, waiting for a slot if need be.
    pub fn to(guard: ContextGuard) -> Self {
        // A thread inherits its creator's floating-point mode, but starts in the process's locale.
        // SAFETY: the C locale is never freed.
        unsafe { Locale::c().install() };
        loop {
            match THREADS.occupy(arch::thread_pointer()) {
                Some(slot) => return Self::new(slot, guard, true),
                None => std::thread::yield_now(),
            }
        }
    }

    #[inline]
    fn new(slot: &'static ThreadSlot<Context>, guard: ContextGuard, is_on_own_thread: bool) -> Self {
        guard.0.is_on_own_thread.set(is_on_own_thread);
        slot.set_value(guard.0);
        Self { slot, guard, _this_thread_only: PhantomData }
    }

    #[inline]
    pub fn context(&self) -> &Context {
        self.guard.0
    }
}

impl Drop for Attached {
    #[inline]
    fn drop(&mut self) {
        self.slot.vacate();
    }
}

/// Runs `work` with the thread's own context, and then with each of `others` that is idle in its place. `work`
/// must not panic.
///
/// # Safety
/// Each of `others` is null or the address of a context.
pub(crate) unsafe fn as_each_idle(own: &Context, others: &[*const Context], work: impl Fn()) {
    work();
    let slot = THREADS.find(arch::thread_pointer()).expect("a thread that has a context has a slot");
    // SAFETY: contexts stay mapped while there is a user.
    let others = others.iter().filter_map(|other| unsafe { other.as_ref() });
    for idle in others.filter_map(ContextGuard::try_borrow) {
        slot.set_value(idle.0);
        work();
        slot.set_value(own);
    }
}

/// For the child of a fork, whose new threads may get the thread pointers of those that it did not inherit. Their
/// contexts stay borrowed.
///
/// # Safety
/// No other thread of this process is inside the library.
pub(crate) unsafe fn forget_other_threads() {
    THREADS.vacate_all_but(arch::thread_pointer());
}

/// # Safety
/// No thread uses a context, now or later.
pub(crate) unsafe fn unmap_all() {
    let mut next = NEWEST.swap(ptr::null_mut(), Acquire).cast_const();
    while !next.is_null() {
        // SAFETY: the context was listed, so it is initialized, and it is moved out once.
        let context = unsafe { next.read() };
        next = context.older;
        drop(context.mapping);
    }
}
