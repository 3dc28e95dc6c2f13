//! Which blocks the runtime survives being refused, once a call is stopped or is about to cross a limit.
//!
//! A refusal becomes a C++ exception. That is never survived inside a parallel loop, whose workers use the calling
//! thread's stack, nor by Abseil's hash tables. Elsewhere it depends on who asks:
//!
//! | Block | Why it can be refused |
//! |---|---|
//! | A tensor | Every operator and optimizer is written to be refused one. |
//! | A huge one | Only strings, vectors and matrices get so large, and they throw. |
//! | One of many that a tight loop piles up through `operator new` | That is an operator filling strings or maps. |
//!
//! Any other may be asked for by a destructor, or by code that never looks for null.
//!
//! Less is refused where less is known. With workers whose loops cannot be seen, that is only a block of 1 GiB. With
//! operator libraries it is that, and some tensors: see [`Refusals::refuses_tensor`].
#![forbid(unsafe_code)]

use crate::operator_libraries::OperatorLibrary;
use crate::runtime::{Driver, Runtime};
use ebb_capsule::{Caller, Request};
use std::cell::{Cell, RefCell};

const HUGE: usize = 16 << 20;
/// Where the code is not known, only a block that is likely to be fatal if granted is refused.
const DESPERATE: usize = 1 << 30;

/// Whose code runs in a call.
#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    /// The runtime's.
    RuntimeOnly,
    /// Also that of private operator libraries or of the host's operators, which may have parallel loops of their own, or abort for want of
    /// memory.
    WithPrivateLibraries,
    /// Also that of a library that the system linker has loaded. No exception can pass out of it.
    WithSystemLibraries,
}

impl Code {
    /// The code of a model that has these libraries.
    pub fn with(libraries: &[OperatorLibrary]) -> Self {
        match libraries {
            [] => Self::RuntimeOnly,
            _ if libraries.iter().all(OperatorLibrary::is_private) => Self::WithPrivateLibraries,
            _ => Self::WithSystemLibraries,
        }
    }
}

/// Decides about the blocks of one call, on that call's thread.
pub struct Refusals<'a> {
    runtime: &'a Runtime,
    code: Code,
    /// The size of the graph, if the call loads one.
    graph_bytes: Cell<Option<usize>>,
    current_loop: RefCell<Loop>,
}

impl<'a> Refusals<'a> {
    /// For a call that is about to begin.
    #[inline]
    pub fn new(runtime: &'a Runtime, code: Code) -> Self {
        Self { runtime, code, graph_bytes: Cell::new(None), current_loop: RefCell::default() }
    }

    /// Says that the call loads a graph of this size.
    pub fn note_load(&self, graph_bytes: usize) {
        self.graph_bytes.set(Some(graph_bytes));
    }

    /// What any one place may take before its requests are counted. Loops that only copy a graph, often into hash
    /// tables, must be let finish. One that takes many times more is folding a constant.
    fn allowance(&self) -> usize {
        const GROWTH_IN_MEMORY: usize = 32;
        self.graph_bytes.get().unwrap_or(0).saturating_mul(GROWTH_IN_MEMORY)
    }

    /// In a run, the kernel that asks may be an operator library's. Few are written to be refused, so a mere cancel
    /// does not try them, and one that would abort on the exception is spared a limit too.
    fn refuses_tensor(&self, request: &Request) -> bool {
        let is_load = self.graph_bytes.get().is_some();
        match self.code {
            Code::RuntimeOnly => true,
            Code::WithPrivateLibraries => is_load || request.crosses_limit,
            Code::WithSystemLibraries => is_load || request.size >= DESPERATE,
        }
    }

    /// Whether to refuse the block.
    pub fn refuses(&self, request: &Request) -> bool {
        let internals = self.runtime.internals();
        // The host may have made a pool of workers that belongs to no model.
        if request.has_workers || self.runtime.driver() == Driver::Host {
            let Some(flag) = internals.parallel_flag else { return request.size >= DESPERATE };
            let is_in_parallel_loop =
                self.runtime.capsule().enter(|scope| scope.thread_local_byte(flag)) != Some(0);
            if is_in_parallel_loop {
                return false;
            }
        }
        if request.caller == Caller::Prepared || Some(request.caller) == internals.cpu_allocator {
            return self.refuses_tensor(request);
        }
        if may_be_hash_table(request.size) {
            return false;
        }
        if self.code != Code::RuntimeOnly {
            return request.size >= DESPERATE;
        }
        let runs_away = || self.current_loop.borrow_mut().runs_away_with(request, self.allowance());
        request.size >= HUGE || (Some(request.caller) == internals.operator_new && runs_away())
    }
}

/// Whether this is the size of one of Abseil's tables of 255 slots or more. Smaller ones are refused only if they
/// pile up. A table takes `header + 2^k + (2^k - 1) * slot` bytes, where the header depends on the version and the
/// processor.
fn may_be_hash_table(size: usize) -> bool {
    const LARGEST_SLOT: usize = 256;
    let fits = |power: usize, header: usize| {
        let slots = power - 1;
        size.checked_sub(power + header).is_some_and(|in_slots| {
            in_slots.is_multiple_of(slots * 4) && (1..=LARGEST_SLOT).contains(&(in_slots / slots))
        })
    };
    let mut powers = (8..40).map(|exponent| 1 << exponent).take_while(|&power| power < size);
    powers.any(|power| (8..=48).step_by(4).any(|header| fits(power, header)))
}

/// The few places that have made all of the latest requests.
#[derive(Default)]
struct Loop {
    places: Vec<Place>,
    /// What was in use at the first of those requests.
    used_before: usize,
}

struct Place {
    stack_position: usize,
    requests: usize,
    bytes: usize,
}

impl Loop {
    /// Code that asks from more places than this is not a tight loop.
    const MOST_PLACES: usize = 8;
    const MANY_REQUESTS: usize = 32;
    const MANY_BYTES: usize = 1 << 20;

    /// Notes a request, and says whether its place has by now had too much. If so, the count starts again, so
    /// that the code which reports the failure gets its memory.
    fn runs_away_with(&mut self, request: &Request, allowance: usize) -> bool {
        let place = self.place_of(request);
        place.requests += 1;
        place.bytes += request.size;
        let too_much = if place.requests >= Self::MANY_REQUESTS { Self::MANY_BYTES } else { HUGE };
        let has_had_too_much = place.bytes.saturating_sub(allowance) >= too_much;
        // A loop that frees as much as it takes does no harm.
        let runs_away =
            has_had_too_much && request.used + request.size >= self.used_before + Self::MANY_BYTES;
        if runs_away {
            self.places.clear();
        }
        runs_away
    }

    fn place_of(&mut self, request: &Request) -> &mut Place {
        let stack_position = request.stack_position;
        let known = self.places.iter().position(|place| place.stack_position == stack_position);
        let index = known.unwrap_or_else(|| {
            if matches!(self.places.len(), 0 | Self::MOST_PLACES) {
                *self = Self { places: Vec::new(), used_before: request.used };
            }
            self.places.push(Place { stack_position, requests: 0, bytes: 0 });
            self.places.len() - 1
        });
        &mut self.places[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The indices of those that are refused, among `count` requests that go round some places.
    fn refused(count: usize, places: usize, size: usize, is_kept: bool, allowance: usize) -> Vec<usize> {
        let mut current = Loop::default();
        let request = |turn: usize| Request {
            size,
            caller: Caller::At(1),
            stack_position: turn % places,
            used: if is_kept { turn * size } else { 0 },
            crosses_limit: true,
            has_workers: false,
        };
        (0..count).filter(|&turn| current.runs_away_with(&request(turn), allowance)).collect()
    }

    #[test]
    fn a_tight_loop_is_refused_once_for_each_mebibyte() {
        assert_eq!(refused(2500, 1, 1024, true, 0), [1023, 2047]);
        assert_eq!(refused(4000, 3, 1024, true, 0), [3069]);
        assert_eq!(refused(5, 1, 4 << 20, true, 0), [3]);
        assert_eq!(refused(2500, 1, 1024, true, 1 << 20), [2047]);
    }

    #[test]
    fn varied_code_and_a_loop_that_keeps_nothing_are_not_refused() {
        assert_eq!(refused(100_000, 9, 4096, true, 0), []);
        assert_eq!(refused(100_000, 1, 4096, false, 0), []);
    }

    #[test]
    fn hash_tables_are_told_from_strings_and_vectors() {
        for (power, slot) in [(1 << 8, 8), (1 << 20, 12), (1 << 21, 24), (1 << 24, 64)] {
            assert!([16, 24, 32].iter().all(|header| may_be_hash_table(header + power + (power - 1) * slot)));
        }
        for size in [48, 72, 1001, 1 << 24, 3 << 24, (800 << 20) + 1, 960_000_000] {
            assert!(!may_be_hash_table(size), "{size}");
        }
    }
}
