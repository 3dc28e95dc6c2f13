//! The `mmap` family. It maps served files, and notes every other mapping in the ledger.

use super::malloc::free;
use crate::ledger::{Change, Served};
use crate::scope::with_current_scope;
use crate::vfs::View;
use ebb_sys::errno::{self, Errno};
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;

fn addresses(start: *mut c_void, len: usize) -> Range<usize> {
    start.addr()..start.addr() + len
}

fn fail(code: Errno) -> *mut c_void {
    errno::set(code);
    libc::MAP_FAILED
}

/// Makes a system call, and notes its change in the ledger of the thread's capsule, if it is in one.
///
/// # Safety
/// What `call` reports as mapped, it mapped for the library.
unsafe fn recorded<R>(call: impl FnOnce() -> (R, Change)) -> R {
    with_current_scope(|scope| match scope {
        // SAFETY: the pages are the library's own.
        Some(scope) => unsafe { scope.state.ledger.record(call) },
        None => call().0,
    })
}

pub unsafe extern "C" fn mmap(
    hint: *mut c_void,
    len: usize,
    protection: c_int,
    flags: c_int,
    fd: c_int,
    offset: i64,
) -> *mut c_void {
    let served = with_current_scope(|scope| {
        let scope = scope?;
        let view = |file: &File, offset, len| match &scope.state.observer {
            Some(observer) => observer.view(file, offset),
            None => View::of(file, offset, len),
        };
        Some(scope.vfs?.descriptor(fd)?.map(&scope.allocator, &scope.state.ledger, offset as u64, len, view))
    });
    if let Some(outcome) = served {
        return outcome.unwrap_or_else(fail);
    }
    // SAFETY: the library answers for what a fixed mapping replaces.
    let call = || match unsafe { libc::mmap(hint, len, protection, flags, fd, offset) } {
        libc::MAP_FAILED => (libc::MAP_FAILED, Change::default()),
        start => (start, Change { mapped: addresses(start, len), ..Change::default() }),
    };
    // SAFETY: the change is the mapping that the library asked for.
    unsafe { recorded(call) }
}

pub unsafe extern "C" fn munmap(start: *mut c_void, len: usize) -> c_int {
    match with_current_scope(|scope| scope?.state.ledger.take_served(start.addr(), len)) {
        Some(Served::Mapped(mapping)) => drop(mapping),
        // SAFETY: a copy is a block of the heap, and the library is done with it.
        Some(Served::Copied) => unsafe { free(start) },
        None => {
            // SAFETY: the library is done with the range.
            let call = || match unsafe { libc::munmap(start, len) } {
                0 => (0, Change { unmapped: addresses(start, len), ..Change::default() }),
                failure => (failure, Change::default()),
            };
            // SAFETY: the change maps nothing.
            return unsafe { recorded(call) };
        }
    }
    0
}

/// Only `MREMAP_MAYMOVE` is allowed: the other flags take a fifth argument, or leave the old range mapped.
pub unsafe extern "C" fn mremap(old: *mut c_void, old_len: usize, len: usize, flags: c_int) -> *mut c_void {
    const MREMAP_MAYMOVE: c_int = 1;
    unsafe extern "C" {
        #[link_name = "mremap"]
        fn of_libc(old: *mut c_void, old_len: usize, len: usize, flags: c_int, ...) -> *mut c_void;
    }
    if flags & !MREMAP_MAYMOVE != 0 {
        return fail(Errno::INVAL);
    }
    // SAFETY: the range is the library's, and it expects that it may move.
    let call = || match unsafe { of_libc(old, old_len, len, flags) } {
        libc::MAP_FAILED => (libc::MAP_FAILED, Change::default()),
        start => (start, Change { unmapped: addresses(old, old_len), mapped: addresses(start, len) }),
    };
    // SAFETY: the change is the move that the library asked for.
    unsafe { recorded(call) }
}
