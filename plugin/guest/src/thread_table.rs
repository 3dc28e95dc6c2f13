//! A pointer for each thread, found without a pthread key, a thread-local or a lock.
//!
//! A thread's pointer hashes to a row of slots, and the thread takes the first free one. Only the holder of
//! a slot touches its value, which stays behind as a hint for the next holder.

use crate::sync::{AtomicPtr, AtomicUsize};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// No thread has this pointer.
const FREE: usize = 0;

pub struct ThreadSlot<T> {
    thread: AtomicUsize,
    value: AtomicPtr<T>,
}

impl<T> ThreadSlot<T> {
    #[inline(always)]
    pub fn value(&self) -> *const T {
        self.value.load(Relaxed)
    }

    #[inline]
    pub fn set_value(&self, value: *const T) {
        self.value.store(value.cast_mut(), Relaxed);
    }

    #[inline]
    pub fn vacate(&self) {
        self.thread.store(FREE, Release);
    }
}

/// Rows overlap, and one starts at each of the first `SLOTS - ROW` slots, which is a power of two above 1.
pub struct ThreadTable<T, const SLOTS: usize, const ROW: usize>([ThreadSlot<T>; SLOTS]);

impl<T, const SLOTS: usize, const ROW: usize> ThreadTable<T, SLOTS, ROW> {
    #[cfg(not(test))]
    pub const fn new() -> Self {
        Self(
            [const { ThreadSlot { thread: AtomicUsize::new(FREE), value: AtomicPtr::new(std::ptr::null_mut()) } };
                _],
        )
    }

    /// loom's atomics cannot be made in a constant.
    #[cfg(test)]
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| ThreadSlot {
            thread: AtomicUsize::new(FREE),
            value: AtomicPtr::default(),
        }))
    }

    #[inline(always)]
    fn row(&self, thread: usize) -> &[ThreadSlot<T>] {
        const GOLDEN_RATIO: usize = 0x9E37_79B9_7F4A_7C15;
        let first = thread.wrapping_mul(GOLDEN_RATIO) >> (usize::BITS - (SLOTS - ROW).ilog2());
        &self.0[first..][..ROW]
    }

    /// The slot that `thread`, which must be the caller, holds.
    #[inline(always)]
    pub fn find(&self, thread: usize) -> Option<&ThreadSlot<T>> {
        self.row(thread).iter().find(|slot| slot.thread.load(Relaxed) == thread)
    }

    /// Gives `thread`, which must be the caller, a slot. `None` if its row is full.
    #[inline]
    pub fn occupy(&self, thread: usize) -> Option<&ThreadSlot<T>> {
        self.row(thread)
            .iter()
            .find(|slot| slot.thread.compare_exchange(FREE, thread, Acquire, Relaxed).is_ok())
    }

    /// Frees the slots of every other thread. None of those may still be running.
    pub fn vacate_all_but(&self, thread: usize) {
        let is_anothers = |slot: &&ThreadSlot<T>| ![FREE, thread].contains(&slot.thread.load(Relaxed));
        self.0.iter().filter(is_anothers).for_each(ThreadSlot::vacate);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::in_use::InUse;
    use crate::sync::model;
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;
    use std::ptr;

    /// Stands for a context. loom fails on any two uses of `state` that are not ordered.
    struct Lent {
        in_use: InUse,
        state: UnsafeCell<usize>,
    }

    struct World {
        table: ThreadTable<Lent, 4, 2>,
        contexts: [Lent; 2],
    }

    impl World {
        fn new() -> Arc<Self> {
            let idle = || Lent { in_use: InUse::taken(), state: UnsafeCell::new(0) };
            let world = Self { table: ThreadTable::new(), contexts: [idle(), idle()] };
            world.contexts.iter().for_each(|context| context.in_use.release());
            Arc::new(world)
        }

        /// The steps of a call, as `context.rs` takes them.
        fn call(&self, thread: usize) {
            assert!(self.table.find(thread).is_none(), "a thread finds a slot that it has left");
            let Some(slot) = self.table.occupy(thread) else { return };
            let hint = self.contexts.iter().find(|&context| ptr::eq(context, slot.value()));
            if let Some(context) =
                hint.into_iter().chain(&self.contexts).find(|context| context.in_use.try_take())
            {
                slot.set_value(context);
                context.state.with_mut(|_| ());
                assert!(ptr::eq(self.table.find(thread).unwrap().value(), context));
                slot.vacate();
                context.in_use.release();
            } else {
                slot.vacate();
            }
        }
    }

    /// Their pointers hash to the same row.
    const COLLIDING: [usize; 3] = [1, 3, 6];

    #[test]
    fn colliding_threads_never_share_a_slot_or_a_context() {
        model(|| {
            let world = World::new();
            let [first, second, _] = COLLIDING;
            assert!(ptr::eq(world.table.row(first), world.table.row(second)));
            let other = world.clone();
            let other = loom::thread::spawn(move || other.call(second));
            world.call(first);
            world.call(first);
            other.join().unwrap();
        });
    }

    #[test]
    fn a_full_row_refuses_until_a_thread_leaves() {
        model(|| {
            let table = ThreadTable::<(), 4, 2>::new();
            let [first, second, third] = COLLIDING.map(|thread| table.occupy(thread));
            assert!(second.is_some() && third.is_none());
            first.unwrap().vacate();
            assert!(table.occupy(COLLIDING[2]).is_some());
        });
    }
}
