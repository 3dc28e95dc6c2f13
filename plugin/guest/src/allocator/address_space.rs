//! Every mapping that mimalloc has made, so that they can all be unmapped when the library goes.

use super::regions::Regions;
use crate::sync::lock;
use ebb_sys::memory::{self, Advice, Mapping, Protection, page_size};
use std::ffi::c_void;
use std::sync::Mutex;
use std::{io, mem, ptr};

struct AddressSpace {
    /// mimalloc makes at most 160 arenas.
    mapped: Regions<512>,
    /// Pages that were mapped ahead. Requests are served from them while they last.
    set_aside: Option<Mapping>,
}

static ADDRESS_SPACE: Mutex<AddressSpace> =
    Mutex::new(AddressSpace { mapped: Regions::EMPTY, set_aside: None });

fn map_small_pages(hint: usize, len: usize, protection: Protection) -> io::Result<Mapping> {
    let mapping = Mapping::sparse(hint, len, protection)?;
    // Where huge pages are the default, a few live blocks would keep whole ones from being given back.
    mapping.advise(Advice::NoHugePages);
    Ok(mapping)
}

/// mimalloc's `mmap`. Null on failure.
pub extern "C" fn map(hint: *mut c_void, len: usize, is_accessible: bool) -> *mut c_void {
    let len = len.next_multiple_of(page_size());
    let AddressSpace { mapped, set_aside } = &mut *lock(&ADDRESS_SPACE);
    let Some(vacancy) = mapped.vacancy() else { return ptr::null_mut() };
    let mapping = match set_aside {
        Some(pages) if len <= pages.len() => {
            let rest = pages.split_off(len);
            mem::replace(pages, rest)
        }
        _ => {
            let protection = if is_accessible { Protection::READ_WRITE } else { Protection::NONE };
            let Ok(mapping) = map_small_pages(hint.addr(), len, protection) else { return ptr::null_mut() };
            mapping
        }
    };
    let start = mapping.at(0);
    *vacancy = mapping.into_raw();
    start.cast()
}

/// mimalloc's `munmap`. With no room to note a hole, the pages stay mapped until the library goes.
///
/// # Safety
/// `map` gave these pages, and they are not used again.
pub unsafe extern "C" fn unmap(start: *mut c_void, len: usize) {
    let pages = start.addr()..start.addr() + len.next_multiple_of(page_size());
    let mut space = lock(&ADDRESS_SPACE);
    if space.mapped.remove(pages.clone()) {
        // SAFETY: the pages were mimalloc's, which has finished with them, and they are no longer listed.
        drop(unsafe { Mapping::from_raw(pages) });
    }
}

/// Holds mimalloc's mappings as they are during `work`, which must not allocate.
pub fn while_nothing_is_unmapped<T>(work: impl FnOnce() -> T) -> T {
    let _held = lock(&ADDRESS_SPACE);
    work()
}

/// Maps `len` bytes ahead, so that requests for that much in all cannot fail.
pub fn set_aside(len: usize) -> io::Result<()> {
    lock(&ADDRESS_SPACE).set_aside = Some(map_small_pages(0, len, Protection::READ_WRITE)?);
    Ok(())
}

pub fn unmap_what_was_set_aside() {
    lock(&ADDRESS_SPACE).set_aside = None;
}

/// # Safety
/// Nothing uses mimalloc or any of its blocks again.
pub unsafe fn unmap_all() {
    let mapped = &mut lock(&ADDRESS_SPACE).mapped;
    for pages in mapped.iter() {
        // SAFETY: the list owns its pages, and is emptied next.
        drop(unsafe { Mapping::from_raw(pages) });
    }
    *mapped = Regions::EMPTY;
}

/// What the allocator holds, in bytes.
pub struct Footprint {
    /// Its address space.
    pub reserved: usize,
    /// The part of that which is in memory.
    pub resident: usize,
}

/// What the allocator holds, for all heaps together.
pub fn footprint() -> Footprint {
    let mapped = &lock(&ADDRESS_SPACE).mapped;
    Footprint {
        reserved: mapped.iter().map(|pages| pages.len()).sum(),
        resident: mapped.iter().map(memory::resident_bytes).sum(),
    }
}
