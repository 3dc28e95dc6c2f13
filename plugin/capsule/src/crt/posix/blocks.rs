//! The other functions that take or give blocks, in terms of the capsule's `malloc` and `free`.

use super::malloc::{aligned_alloc, malloc, realloc};
use ebb_sys::errno::{self, Errno};
use ebb_sys::memory::page_size;
use std::ffi::{c_char, c_void};
use std::ptr;

pub unsafe extern "C" fn reallocarray(block: *mut c_void, count: usize, size: usize) -> *mut c_void {
    let Some(size) = count.checked_mul(size) else {
        errno::set(Errno::NOMEM);
        return ptr::null_mut();
    };
    // SAFETY: the library passes null or a live block.
    unsafe { realloc(block, size) }
}

/// It rounds the size up to whole pages, so it is `pvalloc` too.
pub extern "C" fn valloc(size: usize) -> *mut c_void {
    aligned_alloc(page_size(), size.checked_next_multiple_of(page_size()).unwrap_or(size))
}

/// `CPU_ALLOC`
pub extern "C" fn allocate_cpu_set(cpus: usize) -> *mut c_void {
    malloc(cpus.div_ceil(usize::BITS as usize) * size_of::<usize>())
}

/// A new block with `len` characters and a terminator.
///
/// # Safety
/// `text` points to `len` characters.
unsafe fn terminated_copy<T: Default>(text: *const T, len: usize) -> *mut T {
    let copy = malloc((len + 1) * size_of::<T>()).cast::<T>();
    if !copy.is_null() {
        // SAFETY: the block is new, and has room for one more character than is copied.
        unsafe {
            copy.copy_from_nonoverlapping(text, len);
            copy.add(len).write(T::default());
        }
    }
    copy
}

pub unsafe extern "C" fn strndup(text: *const c_char, most: usize) -> *mut c_char {
    // SAFETY: the library passes a text that is terminated, or has `most` bytes.
    unsafe { terminated_copy(text, libc::strnlen(text, most)) }
}

pub unsafe extern "C" fn wcsdup(text: *const libc::wchar_t) -> *mut libc::wchar_t {
    // SAFETY: the library passes a terminated text.
    unsafe { terminated_copy(text, libc::wcslen(text)) }
}
