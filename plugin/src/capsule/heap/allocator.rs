//! mimalloc as the plugin's allocator: starting it, the ledger of its mappings, and unmapping it.

use super::spans::HUGE_PAGE;
use crate::capsule::arch::hidden;
use crate::capsule::context;
use crate::capsule::sys::{Mapping, page_size, set_errno};
use crate::lock;
use mimalloc::sys;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::Mutex;

unsafe extern "C" {
    fn ebb_allocator_start();
}

/// mimalloc's mappings. It cannot allocate, so it has a fixed size; mimalloc makes at most 160 arenas.
struct Ledger {
    ranges: [Range<usize>; 512],
    /// Mapped in advance for mimalloc's start, which aborts if a mapping fails.
    advance: Range<usize>,
    started: bool,
}

static LEDGER: Mutex<Ledger> =
    Mutex::new(Ledger { ranges: [const { 0..0 }; _], advance: 0..0, started: false });

/// Enough for the page map of a 48-bit address space.
const ADVANCE: usize = 6 << 20;
const FIRST_ARENA: usize = 32 << 20;

impl Ledger {
    fn vacancy(&mut self) -> Option<&mut Range<usize>> {
        self.ranges.iter_mut().find(|range| range.start == range.end)
    }
}

unsafe extern "C" fn map(
    at: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> usize {
    if flags & libc::MAP_FIXED != 0 {
        // SAFETY: mimalloc replaces only part of a mapping of its own, which the ledger already has.
        return unsafe { libc::mmap(at, len, protection, flags, fd, offset) } as usize;
    }
    let len = len.next_multiple_of(page_size());
    let mut ledger = lock(&LEDGER);
    let start = if ledger.vacancy().is_none() {
        None
    } else if len <= ledger.advance.len() {
        ledger.advance.start += len;
        Some(ledger.advance.start - len)
    } else {
        // Where huge pages are the default, they would keep a few live blocks from being trimmed around.
        let mapping = Mapping::anonymous(at as usize, len, protection, flags).ok();
        mapping.inspect(|mapping| _ = mapping.advise(libc::MADV_NOHUGEPAGE)).map(Mapping::leak)
    };
    let (Some(start), Some(vacancy)) = (start, ledger.vacancy()) else {
        set_errno(libc::ENOMEM);
        return libc::MAP_FAILED as usize;
    };
    *vacancy = start..start + len;
    start
}

extern "C" fn unmap(start: usize, len: usize) -> c_int {
    let end = start + len.next_multiple_of(page_size());
    let mut ledger = lock(&LEDGER);
    for index in 0..ledger.ranges.len() {
        let range = ledger.ranges[index].clone();
        if range.start >= end || range.end <= start {
            continue;
        }
        let (below, above) = (range.start..start.max(range.start), end.min(range.end)..range.end);
        ledger.ranges[index] = if below.is_empty() {
            above
        } else if above.is_empty() {
            below
        } else if let Some(vacancy) = ledger.vacancy() {
            *vacancy = above;
            below
        } else {
            // With no room to note the hole, the range stays mapped until unload.
            return 0;
        };
    }
    drop(Mapping { start, len });
    0
}

hidden! {
    "ebb_allocator_mmap" => map,
    "ebb_allocator_munmap" => unmap,
}

/// A runtime fills the start of the first arena at once, and page faults would be a quarter of its start-up.
/// The first huge page is left out: it holds the first, half-used page of every size class. The advice is
/// withdrawn afterwards, or the kernel would later refill whatever has been given back.
fn prefault(arena: usize) {
    let range = ManuallyDrop::new(Mapping {
        start: arena.next_multiple_of(HUGE_PAGE) + HUGE_PAGE,
        len: 4 * HUGE_PAGE,
    });
    if page_size() == 4096 && range.advise(libc::MADV_HUGEPAGE) {
        range.advise(libc::MADV_POPULATE_WRITE);
        range.advise(libc::MADV_NOHUGEPAGE);
    }
}

/// Starts mimalloc and reserves its first arena. After a failure it can be tried again.
pub fn start() -> bool {
    if !lock(&LEDGER).started {
        let Ok(advance) = Mapping::anonymous(0, ADVANCE, Mapping::READ_WRITE, 0) else { return false };
        advance.advise(libc::MADV_NOHUGEPAGE);
        let start = advance.leak();
        lock(&LEDGER).advance = start..start + ADVANCE;
        // SAFETY: the thread has a context, and the caller lets one thread in at a time.
        unsafe { ebb_allocator_start() };
        lock(&LEDGER).started = true;
    }
    let mut arena = std::ptr::null_mut();
    // SAFETY: mimalloc is started, and the block is freed at once.
    let ready = unsafe {
        let reserved = sys::mi_reserve_os_memory_ex(FIRST_ARENA, true, false, false, &mut arena) == 0;
        reserved && {
            prefault(sys::mi_arena_area(arena, std::ptr::null_mut()) as usize);
            let block = sys::mi_malloc(1);
            sys::mi_free(block);
            !block.is_null()
        }
    };
    let unused = std::mem::take(&mut lock(&LEDGER).advance);
    drop(Mapping { start: unused.start, len: unused.len() });
    ready
}

/// # Safety
/// No thread may use the plugin again.
pub unsafe fn unmap_all() {
    for range in &mut lock(&LEDGER).ranges {
        let range = std::mem::take(range);
        drop(Mapping { start: range.start, len: range.len() });
    }
}

/// Gives the free pages of `heaps`, and of the plugin's own heap, back to the system. A context holds its own
/// pages of each heap, so those of a context that is at work elsewhere stay.
pub fn purge<'a, I: Iterator<Item = &'a mimalloc::Heap>>(heaps: impl Fn() -> I) {
    context::as_each_idle(|| {
        heaps().for_each(|heap| heap.collect(true));
        mimalloc::collect(true);
    });
    // SAFETY: takes no arguments, and is safe beside other threads.
    unsafe { sys::mi_arenas_purge() };
}

/// The bytes that mimalloc has reserved, and how many of them are in memory.
pub fn footprint() -> (usize, usize) {
    let (page, ledger) = (page_size(), lock(&LEDGER));
    let mut flags = [0u8; 2048];
    let (stride, mut resident) = (flags.len() * page, 0);
    for range in &ledger.ranges {
        for start in range.clone().step_by(stride) {
            let len = stride.min(range.end - start);
            // SAFETY: writes one byte for each page of `len`, which `flags` has room for.
            if unsafe { libc::mincore(start as *mut c_void, len, flags.as_mut_ptr()) } == 0 {
                resident += flags[..len / page].iter().filter(|&&flag| flag & 1 != 0).count() * page;
            }
        }
    }
    (ledger.ranges.iter().map(Range::len).sum(), resident)
}
