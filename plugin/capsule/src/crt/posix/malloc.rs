//! The `malloc` family.
//!
//! libc hands out blocks too (`realpath`, `getcwd`), so `free` and `realloc` ask whose a block is. libc's go
//! back through the plugin's ordinary imports, which reach whichever allocator the host uses.
//!
//! `malloc` and the aligned functions pass on where they were called from, which tells a watcher whether that
//! code copes with a refusal.

use crate::heap::{CACHE_LINE, Caller};
use crate::scope::{Scope, with_current_scope};
use crate::state::{State, find_in_any};
use ebb_guest::heap::MallocFastPath;
use ebb_sys::errno::{self, Errno};
use ebb_sys::pass_return_address;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

/// What `malloc` promises.
const MIN_ALIGN: usize = 16;

/// `align` is a power of two.
#[inline(always)]
fn allocate(scope: Option<&Scope>, size: usize, align: usize, caller: Caller) -> *mut c_void {
    let block = match scope {
        Some(scope) => scope.allocator.allocate(size, align, caller),
        // SAFETY: takes only numbers, and fails on an alignment that it cannot give.
        None => unsafe { libc::memalign(align, size) },
    };
    if block.is_null() {
        errno::set(Errno::NOMEM);
    }
    block
}

#[unsafe(naked)]
pub extern "C" fn malloc(size: usize) -> *mut c_void {
    pass_return_address!(after 1 to malloc_for)
}

extern "C" fn malloc_for(size: usize, caller: usize) -> *mut c_void {
    with_current_scope(|scope| match scope {
        Some(scope) => scope.allocator.fast_path.allocate(size, caller, slow_malloc),
        None => slow_malloc(size, caller),
    })
}

#[inline(never)]
extern "C" fn slow_malloc(size: usize, caller: usize) -> *mut c_void {
    with_current_scope(|scope| allocate(scope, size, MIN_ALIGN, Caller::At(caller)))
}

/// A block that is aligned to 64 bytes, for a caller in the library that copes with null. It is charged to the
/// calling thread's scope, and goes back through [`free`] or the library's own `free`.
///
/// It is never inlined, so that its caller has nothing to clean up if it goes on to throw a C++ exception.
#[inline(never)]
pub extern "C" fn allocate_refusable(size: usize) -> *mut c_void {
    extern "C" fn slow_path(size: usize, _caller: usize) -> *mut c_void {
        with_current_scope(|scope| allocate(scope, size, CACHE_LINE, Caller::Prepared))
    }
    with_current_scope(|scope| {
        let Some(Scope { allocator, .. }) = scope else { return slow_path(size, 0) };
        allocator.count_refusable(size);
        if size > MallocFastPath::LARGEST {
            return slow_path(size, 0);
        }
        // A small block whose size is a power of two is aligned to that size.
        allocator.fast_path.allocate(size.max(CACHE_LINE).next_power_of_two(), 0, slow_path)
    })
}

pub extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    let size = count.saturating_mul(size);
    let block = malloc(size);
    if !block.is_null() {
        // SAFETY: the block has `size` bytes.
        unsafe { block.write_bytes(0, size) };
    }
    block
}

#[unsafe(naked)]
pub extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
    pass_return_address!(after 2 to aligned_alloc_for)
}

extern "C" fn aligned_alloc_for(align: usize, size: usize, caller: usize) -> *mut c_void {
    let Some(align) = align.max(MIN_ALIGN).checked_next_power_of_two() else { return ptr::null_mut() };
    with_current_scope(|scope| allocate(scope, size, align, Caller::At(caller)))
}

#[unsafe(naked)]
pub extern "C" fn posix_memalign(out: &mut *mut c_void, align: usize, size: usize) -> c_int {
    pass_return_address!(after 3 to posix_memalign_for)
}

extern "C" fn posix_memalign_for(out: &mut *mut c_void, align: usize, size: usize, caller: usize) -> c_int {
    if !align.is_power_of_two() {
        return libc::EINVAL;
    }
    let block = aligned_alloc_for(align, size, caller);
    if block.is_null() {
        return libc::ENOMEM;
    }
    *out = block;
    0
}

/// The library's `free`.
///
/// # Safety
/// `block` is null or a live block of a capsule or of libc, and is not used again.
pub unsafe extern "C" fn free(block: *mut c_void) {
    with_current_scope(|scope| match scope {
        // SAFETY: the caller is done with the block, and `slow_free` takes any that `free` does.
        Some(scope) => unsafe { scope.allocator.fast_path.free(block, slow_free) },
        // SAFETY: the caller is done with the block.
        None => unsafe { slow_free(block) },
    })
}

/// # Safety
/// `block` is null or a live block of a capsule or of libc, and is not used again.
#[inline(never)]
unsafe extern "C" fn slow_free(block: *mut c_void) {
    if block.is_null() {
        return;
    }
    // SAFETY: the block is live, and the caller is done with it.
    let is_freed =
        with_current_scope(|scope| scope.is_some_and(|scope| unsafe { scope.allocator.free(block) }));
    if !is_freed {
        // SAFETY: the block is still live, since this thread's capsule did not know it.
        unsafe { free_elsewhere(block) };
    }
}

/// Frees a block of libc's, or of a capsule that the thread is not in.
///
/// # Safety
/// `block` is live, and is not used again.
#[cold]
unsafe fn free_elsewhere(block: *mut c_void) {
    let is_freed = ebb_guest::call_or_nest(|context| {
        let free_if_own = |state: &State| {
            // SAFETY: the block is still live, since the search stops at the capsule that frees it.
            let is_own = unsafe { state.heap.free(context, block) };
            is_own.then_some(())
        };
        find_in_any(free_if_own).is_some()
    });
    // If the call was refused, nothing is known of the block, so it is left alone.
    if is_freed == Ok(false) {
        // SAFETY: a block that is no capsule's is libc's.
        unsafe { libc::free(block) };
    }
}

/// The usable size of a block of any capsule. `None` means that it is libc's.
///
/// # Safety
/// `block` is null or live.
unsafe fn size_in_capsule(block: *const c_void) -> Option<usize> {
    // SAFETY: the block is null or live.
    let size_in = |state: &State| unsafe { state.heap.size_of(block) };
    with_current_scope(|scope| size_in(scope?.state)).or_else(|| find_in_any(size_in))
}

pub unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the library passes null or a live block, and one that is no capsule's is libc's.
    unsafe { size_in_capsule(block).unwrap_or_else(|| libc::malloc_usable_size(block)) }
}

pub unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() {
        return malloc(size);
    }
    // SAFETY: the library passes a live block.
    let Some(old_size) = (unsafe { size_in_capsule(block) }) else {
        // SAFETY: a block that is no capsule's is libc's.
        return unsafe { libc::realloc(block, size) };
    };
    if (old_size / 2..=old_size).contains(&size) {
        return block;
    }
    let new = malloc(size);
    if !new.is_null() {
        // SAFETY: the copy stays within both blocks, and the library gives up the old one.
        unsafe {
            new.copy_from_nonoverlapping(block, old_size.min(size));
            free(block);
        }
    }
    new
}

pub unsafe extern "C" fn strdup(text: *const c_char) -> *mut c_char {
    // SAFETY: the library passes a C string.
    let text = unsafe { CStr::from_ptr(text) }.to_bytes_with_nul();
    let copy = malloc(text.len());
    if !copy.is_null() {
        // SAFETY: the block is new, and has room for the text and its terminator.
        unsafe { copy.copy_from_nonoverlapping(text.as_ptr().cast(), text.len()) };
    }
    copy.cast()
}
