//! Every read of, and write to, the caller's memory that is not a tensor's or an error's.
//!
//! What these functions borrow is valid until the entry point returns, whatever lifetime it is given.

use ebb_ffi::ebb_pair;
use engine::{Result, Setting, bail};
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::slice;

/// Above any size that a struct will grow to, and below most garbage.
const LARGEST_STRUCT: usize = 64 << 10;
/// The longest list of inputs, outputs, settings or the like.
const LONGEST_LIST: usize = 1 << 24;
/// The bytes of the `struct_size` that starts each struct that can grow.
const SIZE_FIELD: usize = size_of::<u32>();

pub fn non_null<T>(pointer: *const T, name: &str) -> Result<()> {
    if pointer.is_null() {
        bail!(InvalidArgument, "{name} is NULL");
    }
    Ok(())
}

/// # Safety
/// `pointer` is null or points to a `T`.
pub unsafe fn one<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    non_null(pointer, name)?;
    // SAFETY: one item is a list of length 1.
    unsafe { list(pointer, 1, name) }.map(|list| &list[0])
}

/// # Safety
/// `pointer` is null or points to `count` items.
pub unsafe fn list<'a, T>(pointer: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    if pointer.is_null() || !pointer.is_aligned() {
        bail!(InvalidArgument, "{name} is NULL or misaligned, but its length is {count}");
    }
    let longest = if size_of::<T>() == 1 { isize::MAX as usize } else { LONGEST_LIST };
    if count > longest {
        bail!(InvalidArgument, "the length of {name} is {count}, above the limit of {longest}");
    }
    // SAFETY: the pointer is aligned and not null, so it points to `count` items, whose size cannot overflow.
    Ok(unsafe { slice::from_raw_parts(pointer, count) })
}

/// # Safety
/// `pointer` is null or points to `count` items.
#[inline]
pub unsafe fn read_each<T, U>(
    pointer: *const T,
    count: usize,
    name: &str,
    read: impl Fn(&T) -> Result<U>,
) -> Result<Vec<U>> {
    // SAFETY: the list has the length given.
    unsafe { list(pointer, count, name) }?.iter().map(read).collect()
}

/// # Safety
/// `pointer` is null or points to `count` pairs, each of whose texts is null or a C string.
#[inline]
pub unsafe fn settings<'a>(pointer: *const ebb_pair, count: usize) -> Result<Vec<Setting<'a>>> {
    // SAFETY: the list has the length given, and each key and value is null or a C string.
    unsafe {
        read_each(pointer, count, "settings", |pair| {
            Ok(Setting {
                key: text(pair.key, "a setting's key")?,
                value: text(pair.value, "a setting's value")?,
            })
        })
    }
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn optional_text<'a>(pointer: *const c_char) -> Option<&'a CStr> {
    // SAFETY: it is not null, so it is a C string.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) })
}

/// # Safety
/// `pointer` is null or a C string.
pub unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a CStr> {
    non_null(pointer, name)?;
    // SAFETY: it is not null, so it is a C string.
    Ok(unsafe { CStr::from_ptr(pointer) })
}

pub fn path(text: &CStr) -> &Path {
    OsStr::from_bytes(text.to_bytes()).as_ref()
}

/// Writes `text` with its terminator, cut short if it does not fit.
///
/// # Safety
/// `to` has room for `capacity` bytes, which is not 0.
pub unsafe fn write_text(to: *mut c_char, capacity: usize, text: &[u8]) {
    let len = text.len().min(capacity - 1);
    // SAFETY: `len` bytes and the terminator are within the capacity.
    unsafe {
        to.copy_from_nonoverlapping(text.as_ptr().cast(), len);
        to.add(len).write(0);
    }
}

/// # Safety
/// `pointer` points to a struct that starts with its `struct_size`.
unsafe fn struct_size<T>(pointer: *const T, name: &str) -> Result<usize> {
    // SAFETY: the struct starts with this field.
    let size = unsafe { pointer.cast::<u32>().read_unaligned() } as usize;
    // Such a size could cut a pointer in two.
    let may_end_inside_a_field =
        size > SIZE_FIELD && size < size_of::<T>() && !size.is_multiple_of(size_of::<usize>());
    if !(SIZE_FIELD..=LARGEST_STRUCT).contains(&size) || may_end_inside_a_field {
        bail!(
            InvalidArgument,
            "the struct_size of {name} is {size}; set it to the struct's size, {}",
            size_of::<T>()
        );
    }
    Ok(size)
}

/// An options struct of any release, as this one has it. Null gives the defaults.
///
/// # Safety
/// `T` is one of the ABI's options structs, and `pointer` is null or points to as many bytes as it says.
#[inline]
pub unsafe fn options<T: Default>(pointer: *const T) -> Result<T> {
    let mut options = T::default();
    if pointer.is_null() {
        return Ok(options);
    }
    // SAFETY: the struct starts with its size, and has that many bytes.
    let bytes = unsafe { slice::from_raw_parts(pointer.cast::<u8>(), struct_size(pointer, "the options")?) };
    let (known, unknown) = bytes.split_at(bytes.len().min(size_of::<T>()));
    if unknown.iter().any(|&byte| byte != 0) {
        let len = known.len();
        bail!(
            Unsupported,
            "the options set a field past the {len} bytes that this plugin knows; use a newer plugin"
        );
    }
    // SAFETY: the copy stays within both structs, and any bytes are valid for this one's fields.
    unsafe { (&raw mut options).cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len()) };
    Ok(options)
}

/// Fills in a report of any release, keeping its `struct_size`. Fields that this release lacks become zero.
///
/// # Safety
/// `T` is one of the ABI's reports, and `pointer` is null or points to as many writable bytes as it says.
pub unsafe fn report<T>(pointer: *mut T, name: &str, make: impl FnOnce() -> Result<T>) -> Result<()> {
    non_null(pointer, name)?;
    // SAFETY: a report starts with its size.
    let size = unsafe { struct_size(pointer, name) }?;
    let report = make()?;
    let known = size.min(size_of::<T>());
    let from = (&raw const report).cast::<u8>();
    let to = pointer.cast::<u8>();
    // SAFETY: `known` is within both structs, and `size` within the caller's. A report has no padding.
    unsafe {
        to.add(SIZE_FIELD).copy_from_nonoverlapping(from.add(SIZE_FIELD), known - SIZE_FIELD);
        to.add(known).write_bytes(0, size - known);
    }
    Ok(())
}
