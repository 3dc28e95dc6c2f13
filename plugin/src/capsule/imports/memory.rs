//! The `malloc` and `mmap` families.
//!
//! libc hands out blocks too (`realpath`, `getcwd`), so `free` and `realloc` ask whose a block is. Those go
//! back through the plugin's ordinary imports, which reach whichever allocator the host uses. A thread that
//! is inside no capsule, such as a custom operator's own, allocates from libc.

use super::with_capsule;
use crate::capsule::arch::hidden;
use crate::capsule::heap::Request;
use crate::capsule::ledger::Served;
use crate::capsule::sys::set_errno;
use crate::capsule::{context, files, find_in_any};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

#[inline(always)]
fn allocate(size: usize, align: usize, kind: Request) -> *mut c_void {
    let block = context::current().and_then(|context| {
        let visit = context.visit.get();
        let (heap, account) = visit.heap()?;
        Some(heap.allocate(context, account, size, align, kind))
    });
    // SAFETY: `align` is a power of two.
    let block = block.unwrap_or_else(|| unsafe { libc::memalign(align, size) });
    if block.is_null() {
        set_errno(libc::ENOMEM);
    }
    block
}

pub extern "C" fn malloc(size: usize) -> *mut c_void {
    context::current().map_or_else(|| malloc_slowly(size), |context| context.shortcut.allocate(size))
}

#[inline(never)]
extern "C" fn malloc_slowly(size: usize) -> *mut c_void {
    allocate(size, 16, Request::Plain)
}

hidden! {
    "ebb_malloc_slowly" => malloc_slowly,
    "ebb_free_slowly" => free_slowly,
}

/// A block for a caller that copes with refusal, aligned for vector code and with room for it to read a
/// little too far. Null if `size` is 0. It is never inlined, so that its caller has nothing to clean up.
#[inline(never)]
pub extern "C" fn allocate_refusable(size: usize) -> *mut c_void {
    if size == 0 { ptr::null_mut() } else { allocate(size.saturating_add(64), 64, Request::Refusable) }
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

pub extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
    align
        .max(16)
        .checked_next_power_of_two()
        .map_or(ptr::null_mut(), |align| allocate(size, align, Request::Aligned))
}

pub extern "C" fn posix_memalign(out: &mut *mut c_void, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() {
        return libc::EINVAL;
    }
    let block = allocate(size, align.max(16), Request::Aligned);
    if block.is_null() {
        return libc::ENOMEM;
    }
    *out = block;
    0
}

pub unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the caller is done with the block.
    unsafe {
        match context::current() {
            Some(context) => context.shortcut.free(block),
            None => free_slowly(block),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn free_slowly(block: *mut c_void) {
    // SAFETY: the caller is done with the block.
    let release = |context: &context::Context| unsafe {
        context.visit.get().heap().is_some_and(|(heap, _)| heap.release(context, block))
    };
    if !block.is_null() && !context::current().is_some_and(release) {
        // SAFETY: as above.
        unsafe { free_elsewhere(block) };
    }
}

#[cold]
unsafe fn free_elsewhere(block: *mut c_void) {
    // SAFETY: the caller is done with the block. If it is no capsule's, it is libc's.
    unsafe {
        let release = || find_in_any(|capsule| capsule.heap.release(context::expect(), block).then_some(()));
        if let Ok(None) = context::call(true, release) {
            libc::free(block);
        }
    }
}

/// The size of a block that is some capsule's.
fn own_size(block: *const c_void) -> Option<usize> {
    with_capsule(|capsule| capsule.heap.size_of(block))
        .unwrap_or_else(|| context::call(true, || find_in_any(|capsule| capsule.heap.size_of(block))).ok()?)
}

pub unsafe extern "C" fn usable_size(block: *mut c_void) -> usize {
    // SAFETY: a block that is no capsule's is libc's.
    own_size(block).unwrap_or_else(|| unsafe { libc::malloc_usable_size(block) })
}

pub unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() {
        return malloc(size);
    }
    // SAFETY: a block that is no capsule's is libc's. A copy stays within both blocks.
    unsafe {
        let Some(old) = own_size(block) else { return libc::realloc(block, size) };
        if (old / 2..=old).contains(&size) {
            return block;
        }
        let new = malloc(size);
        if !new.is_null() {
            new.copy_from_nonoverlapping(block, old.min(size));
            free(block);
        }
        new
    }
}

pub unsafe extern "C" fn strdup(text: *const c_char) -> *mut c_char {
    // SAFETY: the caller passes a C string, and the copy has room for it.
    unsafe {
        let size = CStr::from_ptr(text).count_bytes() + 1;
        let copy = malloc(size).cast::<c_char>();
        if !copy.is_null() {
            copy.copy_from_nonoverlapping(text, size);
        }
        copy
    }
}

/// Makes a call that unmaps `gone` and maps `len` bytes, noted in the ledger if there is one.
fn recorded(gone: (usize, usize), len: usize, call: impl Fn() -> *mut c_void) -> *mut c_void {
    let call = || Some(call()).filter(|&start| start != libc::MAP_FAILED).map(|start| start as usize);
    let start = with_capsule(|capsule| capsule.ledger.update(gone, len, call)).unwrap_or_else(call);
    start.map_or(libc::MAP_FAILED, |start| start as *mut c_void)
}

pub unsafe extern "C" fn mmap(
    at: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> *mut c_void {
    if let Some(mapped) = files::with_descriptor(fd, |file| file.map(offset as u64, len)) {
        return mapped
            .map_or_else(|code| (set_errno(code), libc::MAP_FAILED).1, |start| start as *mut c_void);
    }
    let gone = if flags & libc::MAP_FIXED != 0 { (at as usize, len) } else { (0, 0) };
    // SAFETY: the caller's own arguments.
    recorded(gone, len, || unsafe { libc::mmap(at, len, protection, flags, fd, offset) })
}

pub unsafe extern "C" fn munmap(start: *mut c_void, len: usize) -> c_int {
    // SAFETY: the caller is done with the range; a copy is a block of the heap.
    unsafe {
        match with_capsule(|capsule| capsule.ledger.take_served(start as usize)).flatten() {
            Some(Served::Copied) => free(start),
            Some(Served::Mapped(..)) => {}
            None => {
                return recorded((start as usize, len), 0, || libc::munmap(start, len) as isize as *mut c_void)
                    as c_int;
            }
        }
    }
    0
}

pub unsafe extern "C" fn mremap(start: *mut c_void, old: usize, new: usize, flags: c_int) -> *mut c_void {
    if flags & !libc::MREMAP_MAYMOVE != 0 {
        set_errno(libc::EINVAL);
        return libc::MAP_FAILED;
    }
    // SAFETY: the caller's own arguments.
    recorded((start as usize, old), new, || unsafe { libc::mremap(start, old, new, flags) })
}
