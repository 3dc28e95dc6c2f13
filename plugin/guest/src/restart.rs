//! Starting again in the child of a fork that was made while a call was under way.
//!
//! Such a child can trust none of the library's state, since a thread that it does not have was changing that. But all
//! of it is reached from the library's variables. So they are put back as they were at `dlopen`, and the library is
//! new again. What the parent had mapped stays, unused.
//!
//! `pthread_atfork` cannot do this job. A handler can be running on another thread as `dlclose` unmaps it, and one
//! that takes locks can deadlock with the host's.

use crate::context::with_current_context;
use crate::owner::{OWNER, Owner, Ownership};
use crate::users::{Refusal, USERS, Users};
use ebb_sys::own_image::{self, Variables};
use ebb_sys::process::is_first_thread;
use std::cell::UnsafeCell;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

/// The most bytes of initialized variables that a library may have. Ebb's has about 4 KiB.
const ROOM: usize = 64 << 10;

struct Restart {
    /// The initialized variables, as the system linker left them.
    first_values: UnsafeCell<[u8; ROOM]>,
    has_first_values: AtomicBool,
    /// A lock that a fork cannot leave held: the pid of the process in which a thread has it.
    holder: AtomicU32,
    has_happened: AtomicBool,
}

// SAFETY: `first_values` is written once, before the flag that its readers look at is set.
unsafe impl Sync for Restart {}

static RESTART: Restart = Restart {
    first_values: UnsafeCell::new([0; _]),
    has_first_values: AtomicBool::new(false),
    holder: AtomicU32::new(0),
    has_happened: AtomicBool::new(false),
};

/// Lets [`restart_if_forked`] work in this library.
///
/// # Safety
/// The library has no other constructor that changes its variables. Outside a call, nothing uses a variable, or
/// relies on what one holds.
#[macro_export]
macro_rules! restartable {
    (unsafe) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static GUEST_REMEMBER: unsafe extern "C" fn() = $crate::installed::remember_first_values;
    };
}

/// # Safety
/// Only as the constructor that [`restartable!`] makes it.
pub unsafe extern "C" fn remember_first_values() {
    let Some(Variables { initialized, zeroed }) = own_image::variables_around(&RESTART) else { return };
    let is_among_them = |kept: &Range<usize>| initialized.start <= kept.start && kept.end <= zeroed.end;
    if initialized.len() <= ROOM
        && kept_variables().iter().all(is_among_them)
        && !own_image::is_main_program()
    {
        let from = ptr::with_exposed_provenance(initialized.start);
        // SAFETY: the variables are mapped and fit, and no other thread can call a library that is being loaded.
        unsafe { RESTART.first_values.get().cast::<u8>().copy_from(from, initialized.len()) };
        RESTART.has_first_values.store(true, Release);
    }
}

/// For when code that this library cannot stop has been given pointers into its state.
pub fn forbid_restart() {
    RESTART.has_first_values.store(false, Release);
}

/// Makes the library new if a call would be refused with [`Refusal::Forked`]. It does nothing on a thread that was
/// itself in a call as it forked, and so has yet to return into the old state.
///
/// # Safety
/// If this process was forked from inside a call, that call has returned, or this is its thread.
pub unsafe fn restart_if_forked() {
    if OWNER.is_ours() || !RESTART.has_first_values.load(Acquire) {
        return;
    }
    let pid = std::process::id();
    while RESTART.holder.swap(pid, Acquire) == pid {
        std::thread::yield_now();
    }
    // Any other thread is new, and may have the thread pointer of one that was in a call.
    let is_in_call = || is_first_thread() && with_current_context(|context| context.is_some());
    // If the old state can be used, this takes it over as any call would.
    let is_refused = USERS.enter(&OWNER).err() == Some(Refusal::Forked);
    if is_refused && !is_in_call() {
        // SAFETY: no call is under way here, new ones are refused until `forget_all`, and the lock keeps other
        // restarts out.
        unsafe { restore_variables() };
        RESTART.has_happened.store(true, Relaxed);
        USERS.forget_all();
    }
    RESTART.holder.store(0, Release);
}

/// Whether the library has been made new, here or in an ancestor. Its caller may then have handles from before.
pub fn has_restarted() -> bool {
    RESTART.has_happened.load(Relaxed)
}

fn addresses_of<T>(variable: &T) -> Range<usize> {
    let start = ptr::from_ref(variable).addr();
    start..start + size_of::<T>()
}

/// The three variables by which other threads are refused or kept waiting during a restart, in order.
fn kept_variables() -> [Range<usize>; 3] {
    let mut kept = [addresses_of::<Users>(&USERS), addresses_of::<Owner>(&OWNER), addresses_of(&RESTART)];
    kept.sort_unstable_by_key(|range| range.start);
    kept
}

/// Restores the stretches between the kept variables. One of them may be part copied and part cleared:
///
/// ```text
/// |------- initialized -------|----------- zeroed -----------|
/// | copied | kept | copied    | cleared | kept | cleared ... |
/// ```
///
/// # Safety
/// The first values were remembered, and no thread is using any other variable.
#[inline(never)]
unsafe fn restore_variables() {
    let Variables { initialized, zeroed } =
        own_image::variables_around(&RESTART).expect("they have been remembered");
    let mut start = initialized.start;
    for skipped in kept_variables().into_iter().chain(std::iter::once(zeroed.end..zeroed.end)) {
        let zeros = zeroed.start.clamp(start, skipped.start);
        let first_values = RESTART.first_values.get().cast::<u8>().wrapping_add(start - initialized.start);
        let at = ptr::with_exposed_provenance_mut::<u8>;
        // SAFETY: from `start` to the next kept variable is writable and not in use. The part before `zeros` is
        // initialized variables, whose first values lie at the same offsets.
        unsafe {
            at(start).copy_from(first_values, zeros - start);
            at(zeros).write_bytes(0, skipped.start - zeros);
        }
        start = skipped.end;
    }
}
