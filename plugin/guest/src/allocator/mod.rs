//! mimalloc as a guest: starting it, giving its free pages back, and unmapping it. `mimalloc.c` configures it.

mod address_space;
mod regions;

pub use address_space::{Footprint, footprint, unmap_all, while_nothing_is_unmapped};

use crate::context::{self, Context, with_current_context};
use crate::thread_locals;
use ebb_sys::memory::{self, Advice, HUGE_PAGE};
use mimalloc::sys;
use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// What mimalloc uses in place of the system. It is `ebb_hooks` in mimalloc.c.
#[repr(C)]
struct Hooks {
    context: extern "C" fn() -> *const Context,
    map: extern "C" fn(*mut c_void, usize, bool) -> *mut c_void,
    unmap: unsafe extern "C" fn(*mut c_void, usize),
    key_create: extern "C" fn(&mut c_uint, *const c_void) -> c_int,
    get_specific: extern "C" fn(c_uint) -> *mut c_void,
    set_specific: unsafe extern "C" fn(c_uint, *mut c_void) -> c_int,
}
const _: () = assert!(size_of::<Hooks>() == 48);

unsafe extern "C" {
    fn ebb_allocator_start(hooks: &Hooks);
    fn ebb_contexts_of(heap: *mut sys::mi_heap_t, contexts: *mut *const c_void, room: usize) -> usize;
}

extern "C" fn current_context() -> *const Context {
    with_current_context(|context| context.map_or(ptr::null(), ptr::from_ref))
}

/// What mimalloc maps as it starts: the page map of a 48-bit address space, and a little more.
const START_UP_SIZE: usize = 6 << 20;
const FIRST_ARENA_SIZE: usize = 32 << 20;

/// The address of the first arena, until `prefault` takes it.
static UNTOUCHED_ARENA: AtomicUsize = AtomicUsize::new(0);

/// Starts mimalloc and reserves its first arena. After a failure it can be tried again.
///
/// # Safety
/// No other thread is in this function, or uses mimalloc until it has succeeded.
pub unsafe fn start(context: &Context) -> bool {
    static IS_STARTED: AtomicBool = AtomicBool::new(false);
    if !IS_STARTED.load(Relaxed) {
        // mimalloc aborts if a mapping fails while it starts.
        if address_space::set_aside(START_UP_SIZE).is_err() {
            return false;
        }
        let hooks = Hooks {
            context: current_context,
            map: address_space::map,
            unmap: address_space::unmap,
            key_create: thread_locals::key_create,
            get_specific: thread_locals::get_specific,
            set_specific: thread_locals::set_specific,
        };
        // SAFETY: the thread has a context and is alone here, and the flag lets this happen once.
        unsafe { ebb_allocator_start(&hooks) };
        IS_STARTED.store(true, Relaxed);
    }
    let is_usable = reserve_first_arena(context);
    address_space::unmap_what_was_set_aside();
    is_usable
}

fn reserve_first_arena(_inside: &Context) -> bool {
    let mut arena = ptr::null_mut();
    let commit = true;
    let allow_large_pages = false;
    let exclusive = false;
    // SAFETY: mimalloc is started, and the thread has a context.
    if unsafe {
        sys::mi_reserve_os_memory_ex(FIRST_ARENA_SIZE, commit, allow_large_pages, exclusive, &mut arena)
    } != 0
    {
        return false;
    }
    // SAFETY: the arena was just made, and its size need not be asked for.
    UNTOUCHED_ARENA.store(unsafe { sys::mi_arena_area(arena, ptr::null_mut()) }.addr(), Relaxed);
    // A first block makes mimalloc set up all that it leaves until then.
    // SAFETY: the thread has a context, and the block is freed at once.
    unsafe {
        let block = sys::mi_malloc(1);
        sys::mi_free(block);
        !block.is_null()
    }
}

/// Says that about `bytes` of small blocks are about to be allocated, so that they can be faulted in as huge
/// pages. Only the first call does anything, since only then is it known where they will be.
pub fn prefault(bytes: usize) {
    let arena = UNTOUCHED_ARENA.swap(0, Relaxed);
    if arena == 0 || !memory::has_small_huge_pages() {
        return;
    }
    // The first huge page is left out: it holds the first, half-used page of every size class.
    let start = arena.next_multiple_of(HUGE_PAGE) + HUGE_PAGE;
    let pages = start..start + bytes.min(FIRST_ARENA_SIZE / 2).next_multiple_of(HUGE_PAGE);
    if memory::advise(pages.clone(), Advice::HugePages) {
        memory::advise(pages.clone(), Advice::Populate);
        // Or the kernel would later refill whatever has been given back.
        memory::advise(pages, Advice::NoHugePages);
    }
}

/// The heap of the library's own Rust code.
pub fn own_heap(_inside: &Context) -> *mut sys::mi_heap_t {
    // SAFETY: mimalloc is started, and the thread has a context.
    unsafe { sys::mi_heap_main() }
}

/// Lets go of the empty pages of `heap`. A context holds its own pages of each heap, so this is done as each that
/// has used it, and each lets go of those of the library's own heap too. A context that is at work on another
/// thread keeps its pages.
///
/// # Safety
/// The heap is alive.
pub unsafe fn collect(context: &Context, heap: *mut sys::mi_heap_t) {
    // SAFETY: the heap is alive, and no room is claimed.
    let count = unsafe { ebb_contexts_of(heap, ptr::null_mut(), 0) };
    let mut users = vec![ptr::null::<Context>(); count];
    // SAFETY: the heap is alive, and there is that much room.
    unsafe { ebb_contexts_of(heap, users.as_mut_ptr().cast(), count) };
    // SAFETY: mimalloc's ids of threads are the addresses of contexts, and both heaps are alive.
    unsafe {
        context::as_each_idle(context, &users, || {
            sys::mi_heap_collect(heap, true);
            sys::mi_heap_collect(own_heap(context), true);
        });
    }
}

/// Gives all pages that no heap holds back to the system.
pub fn purge(_inside: &Context) {
    // SAFETY: mimalloc is started, and this is safe beside other threads.
    unsafe { sys::mi_arenas_purge() };
}
