//! Contexts: all the per-thread state of the plugin, its allocator and its capsules.
//!
//! The plugin cannot learn that a host thread has exited: a destructor registered with libc would outlive
//! `dlclose`. So no state belongs to a host thread. A call borrows a context from a pool and gives it back,
//! and there are only as many as have been in use at once. A thread finds its context in a table keyed by the
//! thread pointer, which needs neither a pthread key nor memory from libc.

use super::arch::{self, FloatMode, hidden};
use super::process::{self, Refusal, User};
use super::sys::{Mapping, page_size};
use super::{Visit, heap, linker, locals, log};
use crate::lock;
use std::cell::{Cell, UnsafeCell};
use std::ffi::{c_int, c_uint, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use std::{iter, ptr};

/// The thread-locals of the plugin's own image, which are those of Rust's standard library.
#[repr(C, align(64))]
struct OwnLocals(UnsafeCell<[u8; 1024]>);

#[repr(C)]
pub struct Context {
    /// First, because mimalloc takes the context's address for its thread pointer.
    pub(super) shortcut: heap::Shortcut,
    pub(super) visit: Cell<Visit>,
    /// The storage that this context last used, by its id, and the locals that it has there.
    pub(super) recent_locals: Cell<(u64, *const locals::Locals)>,
    host_float_mode: Cell<FloatMode>,
    keys: [Cell<*mut c_void>; 16],
    index: usize,
    next: *const Context,
    lent: AtomicBool,
    own_locals: OwnLocals,
}

/// Every context, newest first. The list only grows until the plugin is unloaded.
static NEWEST: AtomicPtr<Context> = AtomicPtr::new(ptr::null_mut());

fn all() -> impl Iterator<Item = &'static Context> {
    // SAFETY: contexts stay mapped while the plugin has a user, and `next` never changes once listed.
    // Only `lent`, `index` and `next` are read without holding the loan.
    unsafe { iter::successors(NEWEST.load(Acquire).as_ref(), |context| context.next.as_ref()) }
}

pub(super) fn any_lent() -> bool {
    all().any(|context| context.lent.load(SeqCst))
}

/// # Safety
/// No thread may use the plugin again.
pub(super) unsafe fn unmap_all() {
    let mut next = NEWEST.swap(ptr::null_mut(), Acquire).cast_const();
    while !next.is_null() {
        let _page = Mapping { start: next as usize, len: page_size() };
        // SAFETY: the page is unmapped only at the end of this round.
        next = unsafe { (*next).next };
    }
}

/// The sole use of a context.
pub(super) struct Loan(&'static Context);

// SAFETY: a context's cells are touched only by the holder of its loan.
unsafe impl Send for Loan {}

impl Loan {
    fn of(context: &'static Context) -> Option<Self> {
        (!context.lent.load(Relaxed) && !context.lent.swap(true, SeqCst)).then(|| Self(context))
    }

    /// An idle context, or a new one.
    pub fn any() -> Option<Self> {
        all().find_map(Self::of).or_else(Self::create)
    }

    #[cold]
    fn create() -> Option<Self> {
        const { assert!(size_of::<Context>() <= 4096) };
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let page = Mapping::anonymous(0, page_size(), Mapping::READ_WRITE, 0).ok()?;
        let mut own_locals = [0; 1024];
        let (template, size) = linker::own_thread_locals();
        own_locals.get_mut(..size)?[..template.len()].copy_from_slice(template);
        let context = page.leak() as *mut Context;
        let mut next = NEWEST.load(Acquire);
        // SAFETY: the page is big enough, aligned, and nobody else's until the exchange succeeds.
        unsafe {
            context.write(Context {
                shortcut: heap::Shortcut::new(),
                visit: Cell::new(Visit::NONE),
                recent_locals: Cell::new((0, ptr::null())),
                host_float_mode: Cell::new(FloatMode::DEFAULT),
                keys: [const { Cell::new(ptr::null_mut()) }; 16],
                index: COUNT.fetch_add(1, Relaxed),
                next,
                lent: AtomicBool::new(true),
                own_locals: OwnLocals(UnsafeCell::new(own_locals)),
            });
            while let Err(newer) = NEWEST.compare_exchange(next, context, SeqCst, Acquire) {
                next = newer;
                (*context).next = next;
            }
            Some(Self(&*context))
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.lent.store(false, Release);
    }
}

/// One thread's entry in the table. `context` stays after the thread leaves, as a hint for its next call.
struct Seat {
    thread: AtomicUsize,
    context: AtomicPtr<Context>,
}

/// A thread sits in one of this many seats from the one that its pointer hashes to.
const ROW: usize = 16;
const HASH_BITS: u32 = 13;
static SEATS: [Seat; (1 << HASH_BITS) + ROW] =
    [const { Seat { thread: AtomicUsize::new(0), context: AtomicPtr::new(ptr::null_mut()) } }; _];

#[inline(always)]
fn row(thread: usize) -> &'static [Seat] {
    &SEATS[thread.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (usize::BITS - HASH_BITS)..][..ROW]
}

#[inline(always)]
fn own_seat() -> Option<&'static Seat> {
    let thread = arch::thread_pointer();
    row(thread).iter().find(|seat| seat.thread.load(Relaxed) == thread)
}

/// The calling thread's context, if it is inside the plugin. Not to be kept past the call.
#[inline(always)]
pub(super) fn current<'a>() -> Option<&'a Context> {
    // SAFETY: a thread that has a seat holds the loan of the context in it.
    own_seat().map(|seat| unsafe { &*seat.context.load(Relaxed) })
}

#[inline(always)]
pub(super) fn expect<'a>() -> &'a Context {
    current().expect("plugin code runs only inside `context::call`")
}

/// False on a thread that Ebb did not bring, which must not allocate.
pub fn is_inside() -> bool {
    own_seat().is_some()
}

/// A small number that no other thread inside the plugin has at this moment.
pub fn index() -> usize {
    expect().index
}

/// A thread's place in the table, with its loan.
pub(super) struct Seated {
    seat: &'static Seat,
    loan: Loan,
}

impl Seated {
    /// Seats the calling thread with the context that `lend` gives, which is told the seat's last one.
    #[inline]
    pub fn new(lend: impl FnOnce(Option<&'static Context>) -> Option<Loan>) -> Result<Self, Refusal> {
        let thread = arch::thread_pointer();
        let take = |seat: &&Seat| seat.thread.compare_exchange(0, thread, Acquire, Relaxed).is_ok();
        let seat = row(thread).iter().find(take).ok_or(Refusal::TooManyThreads)?;
        // SAFETY: the hint is null or a listed context.
        let Some(loan) = lend(unsafe { seat.context.load(Relaxed).as_ref() }) else {
            seat.thread.store(0, Release);
            return Err(Refusal::OutOfMemory);
        };
        seat.context.store(ptr::from_ref(loan.0).cast_mut(), Relaxed);
        Ok(Self { seat, loan })
    }
}

impl Drop for Seated {
    fn drop(&mut self) {
        self.seat.thread.store(0, Release);
    }
}

/// Defers `pthread_cancel`, whose unwinding cannot pass the private frames and would lose the call's state.
struct Uncancellable(c_int);

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, old: *mut c_int) -> c_int;
}

impl Uncancellable {
    #[inline]
    fn new() -> Self {
        const DISABLE: c_int = 1;
        let mut old = DISABLE;
        // SAFETY: changes only this thread's state, which `drop` puts back.
        unsafe { pthread_setcancelstate(DISABLE, &mut old) };
        Self(old)
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: a deferred request acts only at the host's next cancellation point.
        unsafe { pthread_setcancelstate(self.0, ptr::null_mut()) };
    }
}

/// Runs one call from the host: lends it a context, and the default floating-point mode.
#[inline]
pub fn call<R>(allow_in_callback: bool, work: impl FnOnce() -> R) -> Result<R, Refusal> {
    let _uncancellable = Uncancellable::new();
    let _user = User::new()?;
    if own_seat().is_some() {
        return if allow_in_callback { Ok(work()) } else { Err(Refusal::InCallback) };
    }
    let seated = Seated::new(|last| last.and_then(Loan::of).or_else(Loan::any))?;
    if !READY.load(Acquire) {
        prepare()?;
    }
    let host = FloatMode::DEFAULT.install();
    seated.loan.0.host_float_mode.set(host);
    let answer = work();
    host.install();
    Ok(answer)
}

/// Runs a callback of the host, in the host's floating-point mode.
pub fn call_back<R>(callback: impl FnOnce() -> R) -> R {
    let ours = expect().host_float_mode.get().install();
    let answer = callback();
    ours.install();
    answer
}

static READY: AtomicBool = AtomicBool::new(false);

/// The first call's set-up. Doing none at `dlopen` means that a failure can be reported, and retried.
#[cold]
fn prepare() -> Result<(), Refusal> {
    static PREPARING: Mutex<()> = Mutex::new(());
    let _alone = lock(&PREPARING);
    if !READY.load(Acquire) {
        if !(heap::allocator::start() && arch::adopt_own_thread_locals()) {
            return Err(Refusal::OutOfMemory);
        }
        process::watch_forks();
        // The default hook prints. The message reaches the caller through `ebb_error` instead.
        std::panic::set_hook(Box::new(|_| ()));
        log::install();
        READY.store(true, Release);
    }
    Ok(())
}

/// Runs `work` as this thread's context, and then as each idle one.
pub(super) fn as_each_idle(work: impl Fn()) {
    work();
    let Some(seat) = own_seat() else { return };
    for loan in all().filter_map(Loan::of) {
        let own = seat.context.swap(ptr::from_ref(loan.0).cast_mut(), Relaxed);
        work();
        seat.context.store(own, Relaxed);
    }
}

// What follows stands in for libc inside the plugin's own image; see `WRAPPED` in build.rs. No destructor is
// kept, since a context never exits and its memory goes with the allocator's.

extern "C" fn context_pointer() -> *const Context {
    current().map_or(ptr::null(), ptr::from_ref)
}

/// The address of the byte at `offset` in the plugin's thread-locals.
pub(super) extern "C" fn own_local(offset: usize) -> *mut u8 {
    expect().own_locals.0.get().cast::<u8>().wrapping_add(offset)
}

extern "C" fn tls_get_addr(index: &[usize; 2]) -> *mut u8 {
    own_local(index[1])
}

extern "C" fn key_create(key: &mut c_uint, _destructor: *const c_void) -> c_int {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    *key = NEXT.fetch_add(1, Relaxed);
    if (*key as usize) < expect().keys.len() { 0 } else { libc::EAGAIN }
}

extern "C" fn get_specific(key: c_uint) -> *mut c_void {
    current().and_then(|context| context.keys.get(key as usize)).map_or(ptr::null_mut(), Cell::get)
}

extern "C" fn set_specific(key: c_uint, value: *mut c_void) -> c_int {
    expect().keys.get(key as usize).map(|slot| slot.set(value)).map_or(libc::EINVAL, |()| 0)
}

pub(super) extern "C" fn succeed() -> c_int {
    0
}

hidden! {
    "ebb_context" => context_pointer,
    "__wrap___tls_get_addr" => tls_get_addr,
    "__wrap_pthread_key_create" => key_create,
    "__wrap_pthread_key_delete" => succeed,
    "__wrap_pthread_getspecific" => get_specific,
    "__wrap_pthread_setspecific" => set_specific,
    "__wrap___cxa_thread_atexit_impl" => succeed,
}
