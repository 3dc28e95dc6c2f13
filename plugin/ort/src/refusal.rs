//! Which blocks the runtime survives being refused, once a call is stopped or is about to cross a limit.
//!
//! A refusal becomes a C++ exception. That is never survived inside a parallel loop, whose workers use the calling
//! thread's stack. Elsewhere it depends on who asks:
//!
//! | Block | Why it can be refused |
//! |---|---|
//! | A tensor | Every operator and optimizer is written to be refused one. |
//! | A huge one | Only containers and matrices of the model's own sizes get so large, and they throw. |
//! | One of many that a tight loop gets from `operator new` | That is an operator filling strings or maps. |
//!
//! Any other may be asked for by a destructor, a hash table in mid-move or code that never looks for null.
#![forbid(unsafe_code)]

use crate::runtime::Runtime;
use ebb_capsule::{Caller, Request};
use std::cell::RefCell;

const HUGE: usize = 16 << 20;
/// Where the code is not known, only a block that is likely to be fatal if granted is refused.
const DESPERATE: usize = 1 << 30;

/// Whose code runs in a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    /// The runtime's.
    RuntimeOnly,
    /// Also that of operator libraries, which may have parallel loops of their own, or abort for want of memory.
    WithOperatorLibraries,
}

/// Decides about the blocks of one call, on that call's thread.
pub struct Refusals<'a> {
    runtime: &'a Runtime,
    code: Code,
    /// Boxed, since few calls ever need it.
    current_loop: RefCell<Option<Box<Loop>>>,
}

impl<'a> Refusals<'a> {
    /// For a call that is about to begin.
    #[inline]
    pub fn new(runtime: &'a Runtime, code: Code) -> Self {
        Self { runtime, code, current_loop: RefCell::new(None) }
    }

    /// Whether to refuse the block.
    pub fn refuses(&self, request: &Request) -> bool {
        let internals = self.runtime.internals();
        if request.has_workers {
            let Some(flag) = internals.parallel_flag else { return request.size >= DESPERATE };
            let is_in_parallel_loop =
                self.runtime.capsule().enter(|scope| scope.thread_local_byte(flag)) != Some(0);
            if is_in_parallel_loop {
                return false;
            }
        }
        if request.caller == Caller::Prepared || Some(request.caller) == internals.cpu_allocator {
            return true;
        }
        if self.code == Code::WithOperatorLibraries {
            return request.size >= DESPERATE;
        }
        let runs_away = || self.current_loop.borrow_mut().get_or_insert_default().runs_away_with(request);
        request.size >= HUGE || (Some(request.caller) == internals.operator_new && runs_away())
    }
}

/// The few places that have made all of the latest requests.
#[derive(Default)]
struct Loop {
    places: Vec<Place>,
}

struct Place {
    stack_position: usize,
    requests: usize,
    bytes: usize,
}

impl Loop {
    /// Code that asks from more places than this is not a tight loop. Work on the model's graph never is.
    const MOST_PLACES: usize = 8;
    /// A growing hash table asks fewer times than this before it is huge.
    const MANY_REQUESTS: usize = 32;
    const MANY_BYTES: usize = 1 << 20;

    /// Notes a request, and says whether its place has by now had too much. If so, the count starts again, so
    /// that the code which reports the failure gets its memory.
    fn runs_away_with(&mut self, request: &Request) -> bool {
        let Request { stack_position, size, .. } = *request;
        let known = self.places.iter().position(|place| place.stack_position == stack_position);
        let index = known.unwrap_or_else(|| {
            if self.places.len() == Self::MOST_PLACES {
                self.places.clear();
            }
            self.places.push(Place { stack_position, requests: 0, bytes: 0 });
            self.places.len() - 1
        });
        let place = &mut self.places[index];
        place.requests += 1;
        place.bytes += size;
        let has_had_too_much =
            place.bytes >= HUGE || (place.requests >= Self::MANY_REQUESTS && place.bytes >= Self::MANY_BYTES);
        if has_had_too_much {
            self.places.clear();
        }
        has_had_too_much
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of those that are refused, among requests of a place and a size.
    fn refused(requests: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
        let mut current = Loop::default();
        let request = |(stack_position, size)| Request {
            size,
            caller: Caller::At(1),
            stack_position,
            has_workers: false,
        };
        let refused =
            requests.map(request).enumerate().filter(|(_, request)| current.runs_away_with(request));
        refused.map(|(index, _)| index).collect()
    }

    #[test]
    fn a_tight_loop_is_refused_once_for_each_mebibyte() {
        assert_eq!(refused((0..2500).map(|_| (0, 1024))), [1023, 2047]);
        assert_eq!(refused((0..4000).map(|turn| (turn % 3, 1024))), [3069]);
        assert_eq!(refused((0..5).map(|_| (0, 4 << 20))), [3]);
    }

    #[test]
    fn varied_code_and_a_growing_table_are_not_refused() {
        assert_eq!(refused((0..100_000).map(|turn| (turn % 9, 4096))), []);
        assert_eq!(refused((4..23).map(|doublings| (0, 1 << doublings))), []);
    }
}
