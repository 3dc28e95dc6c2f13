//! Running part of a call on another stack, on the same thread.

use crate::arch;
use crate::memory::{Advice, Mapping, Protection, page_size};
use std::cell::Cell;
use std::ffi::c_void;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// The largest page, and more than any frame that is not probed.
const GUARD_SIZE: usize = 64 << 10;

/// Memory for a stack, above a guard. Only the pages that are used take memory.
pub struct Stack(Mapping);

impl Stack {
    /// Maps one with room for at least `size` bytes.
    pub fn new(size: usize) -> io::Result<Self> {
        let mapping = Mapping::stack(GUARD_SIZE + size.next_multiple_of(page_size()))?;
        mapping.advise(Advice::NoHugePages);
        mapping.protect(0..GUARD_SIZE, Protection::NONE)?;
        Ok(Self(mapping))
    }
}

/// Moves a thread to a [`Stack`], and knows the way back. A panic is caught before each change of stack, and goes
/// on after it.
#[derive(Default)]
pub struct Switch {
    /// While the thread is away: where the free part of the stack that it left ends.
    left_at: Cell<Option<usize>>,
}

impl Switch {
    /// Runs `work` on `stack`.
    pub fn on<R>(&self, stack: &mut Stack, work: impl FnOnce() -> R) -> R {
        let before = self.left_at.get();
        // SAFETY: the stack ends on a page boundary, and is borrowed exclusively until `work` has returned.
        let outcome = unsafe {
            run_below(stack.0.range().end, |left_at| {
                self.left_at.set(Some(left_at));
                work()
            })
        };
        self.left_at.set(before);
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    /// Runs `work` on the stack that [`on`](Self::on) has left, or right here if none was.
    pub fn back<R>(&self, work: impl FnOnce() -> R) -> R {
        let Some(left_at) = self.left_at.take() else { return work() };
        // SAFETY: this thread waits in `on` just above `left_at`, since a `Switch` is not `Sync`. Nothing else
        // uses what is below, as the address has been taken out of the cell.
        let outcome = unsafe { run_below(left_at, |_| work()) };
        self.left_at.set(Some(left_at));
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }
}

/// Runs `work` on the stack that ends at `top`, and tells it where the free part of the present one ends.
///
/// # Safety
/// `top` is a multiple of 16, and below it is a stack with a guard that nothing else uses meanwhile.
unsafe fn run_below<R>(top: usize, work: impl FnOnce(usize) -> R) -> std::thread::Result<R> {
    unsafe extern "C" fn enter(job: *mut c_void, left_at: usize) {
        // SAFETY: it is the `job` below, which waits for this to return.
        unsafe { (*job.cast::<&mut dyn FnMut(usize)>())(left_at) }
    }

    let mut work = Some(work);
    let mut outcome = None;
    let mut job: &mut dyn FnMut(usize) = &mut |left_at| {
        outcome = work.take().map(|work| catch_unwind(AssertUnwindSafe(|| work(left_at))));
    };
    // SAFETY: the caller vouches for the stack, `enter` gets what it expects, and `job` catches every panic.
    unsafe { arch::call_on_stack((&raw mut job).cast(), enter, top) };
    outcome.expect("the job has run")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[inline(never)]
    fn here() -> usize {
        let local = 0u8;
        std::ptr::from_ref(std::hint::black_box(&local)).addr()
    }

    #[test]
    fn work_moves_to_the_stack_and_back_and_so_does_a_panic() {
        let mut stack = Stack::new(1 << 20).unwrap();
        let range = stack.0.range();
        let switch = Switch::default();
        let home = here();
        let (away, back) = switch.on(&mut stack, || (here(), switch.back(|| switch.back(here))));
        assert!(range.contains(&away));
        assert!((home - (16 << 10)..home).contains(&back));

        let fail = || switch.on(&mut stack, || switch.back(|| resume_unwind(Box::new(7))));
        assert_eq!(catch_unwind(AssertUnwindSafe(fail)).unwrap_err().downcast_ref(), Some(&7));
        assert!(switch.left_at.get().is_none());
    }
}
