//! Catches Rust's panics, and keeps C++ exceptions away from that handler.
//!
//! `catch_unwind` would claim an exception that nothing else catches, and then abort without a word. If the search
//! for a handler fails instead, the C++ library calls `std::terminate`, which says what was thrown.

use std::any::Any;
use std::arch::asm;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `work`, and gives what it panicked with if it did.
#[inline]
pub fn catch_panic<R>(work: impl FnOnce() -> R) -> Result<R, Box<dyn Any + Send>> {
    let mut work = Some(work);
    let mut answer = None;
    catch_unwind(AssertUnwindSafe(|| behind_fence(&mut || answer = work.take().map(|work| work()))))?;
    Ok(answer.expect("the fence runs its work"))
}

/// An unwinder asks the personality routine of each frame whether it handles the exception. This frame has nothing
/// to clean up, so it needs no such routine of Rust's, and can have another.
#[inline(never)]
fn behind_fence(work: &mut dyn FnMut()) {
    /// The address is stored as four bytes, relative to its own place.
    const ENCODING: u8 = 0x1b;
    work();
    // SAFETY: it adds no instruction, and names a function that unwinders may call for this frame.
    unsafe { asm!(".cfi_personality {}, {}", const ENCODING, sym stop_cxx_exceptions, options(nostack)) };
}

/// A personality routine. An exception's class is four letters for its vendor, and four for its language.
extern "C" fn stop_cxx_exceptions(_version: c_int, _actions: c_int, class: u64) -> c_int {
    const SEARCH_FAILED: c_int = 3;
    const CONTINUE_UNWINDING: c_int = 8;
    if class.to_be_bytes()[4..].starts_with(b"C++") { SEARCH_FAILED } else { CONTINUE_UNWINDING }
}
