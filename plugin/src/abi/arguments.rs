//! Every read of, and write to, the caller's memory that is not a tensor's.
//!
//! All that is `unsafe` here is so on the terms of the ABI, and what it returns is valid for the call.

use crate::error::{Result, bail};
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

/// Above any size that a struct will grow to, and below most garbage.
const LARGEST_STRUCT: usize = 64 << 10;
/// The longest list of inputs, outputs, settings or the like.
const LONGEST_LIST: usize = 1 << 24;

pub fn non_null<T>(pointer: *const T, name: &str) -> Result<()> {
    if pointer.is_null() {
        bail!(EBB_INVALID_ARGUMENT, "{name} is NULL");
    }
    Ok(())
}

pub unsafe fn one<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    non_null(pointer, name)?;
    // SAFETY: the terms of the ABI.
    unsafe { list(pointer, 1, name).map(|list| &list[0]) }
}

pub unsafe fn list<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() || !pointer.is_aligned() {
        bail!(EBB_INVALID_ARGUMENT, "{name} is NULL or misaligned, but its length is {count}");
    }
    let longest = if size_of::<T>() == 1 { isize::MAX as usize } else { LONGEST_LIST };
    if count > longest {
        bail!(EBB_INVALID_ARGUMENT, "the length of {name} is {count}, above the limit of {longest}");
    }
    // SAFETY: the terms of the ABI.
    Ok(unsafe { slice::from_raw_parts(pointer, count) })
}

pub unsafe fn optional_text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the terms of the ABI.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    non_null(pointer, name)?;
    // SAFETY: the terms of the ABI.
    Ok(unsafe { CStr::from_ptr(pointer) })
}

pub fn path(text: &CStr) -> &Path {
    OsStr::from_bytes(text.to_bytes()).as_ref()
}

/// Writes `text` with its terminator, cut short if it does not fit.
pub unsafe fn write_text(to: *mut c_char, capacity: usize, text: &[u8]) {
    let len = text.len().min(capacity - 1);
    // SAFETY: the terms of the ABI.
    unsafe {
        to.copy_from_nonoverlapping(text.as_ptr().cast(), len);
        to.add(len).write(0);
    }
}

/// The `struct_size` at the start of a struct. A size that ends inside a field could split a pointer.
unsafe fn struct_size<T>(pointer: *const T, name: &str) -> Result<usize> {
    // SAFETY: the terms of the ABI.
    let size = unsafe { pointer.cast::<u32>().read_unaligned() } as usize;
    if !(4..=LARGEST_STRUCT).contains(&size) || (size > 4 && size < size_of::<T>() && !size.is_multiple_of(8))
    {
        bail!(
            EBB_INVALID_ARGUMENT,
            "the struct_size of {name} is {size}; set it to the struct's size, {}",
            size_of::<T>()
        );
    }
    Ok(size)
}

/// An options struct of any release, as this one has it. `T` is plain data.
#[inline]
pub unsafe fn options<T: Default>(pointer: *const T) -> Result<T> {
    let mut options = T::default();
    // SAFETY: the terms of the ABI. The copy stays within both structs.
    unsafe {
        if !pointer.is_null() {
            let bytes = slice::from_raw_parts(pointer.cast::<u8>(), struct_size(pointer, "the options")?);
            let (known, unknown) = bytes.split_at(bytes.len().min(size_of::<T>()));
            if unknown.iter().any(|&byte| byte != 0) {
                bail!(
                    EBB_UNSUPPORTED,
                    "the options set a field past the {} bytes that this plugin knows; use a newer plugin",
                    known.len()
                );
            }
            (&raw mut options).cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        }
    }
    Ok(options)
}

/// Fills in a report of any release, keeping its `struct_size`. `T` is plain data without padding.
pub unsafe fn report<T>(pointer: *mut T, name: &str, make: impl FnOnce() -> Result<T>) -> Result<()> {
    non_null(pointer, name)?;
    // SAFETY: the terms of the ABI. The copy stays within both structs.
    unsafe {
        let (size, report, to) = (struct_size(pointer, name)?, make()?, pointer.cast::<u8>());
        let known = size.min(size_of::<T>());
        to.add(4).copy_from_nonoverlapping((&raw const report).cast::<u8>().add(4), known - 4);
        to.add(known).write_bytes(0, size - known);
    }
    Ok(())
}
