//! What must be known of the runtime's insides in order to refuse it memory safely.
//!
//! It has no function to ask, and its builds are stripped. But its `malloc` and its thread-locals are the
//! capsule's, so each fact is found by making it do the thing once, and watching.

use crate::api::Api;
use crate::error::{Result, error};
use crate::probe::Probe;
use ebb_capsule::{Caller, Capsule, Purpose, Request, Shortage, Watcher};
use ebb_guest::Context;
use ort_sys::OrtEnv;
use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};

/// Each is `None` if it was not found.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Internals {
    /// Where `operator new` calls libc.
    pub operator_new: Option<Caller>,
    /// Where the runtime's own allocator does. That makes the tensors of constant folding.
    pub cpu_allocator: Option<Caller>,
    /// The offset of the thread-local that is set while a thread leads a parallel loop.
    pub parallel_flag: Option<usize>,
}

/// The runtime's thread-locals at one moment.
struct View {
    is_in_loop: bool,
    bytes: Vec<u8>,
}

impl Internals {
    /// # Safety
    /// `api` and `env` are of the runtime in `capsule`.
    pub unsafe fn find(context: &Context, capsule: &Capsule, api: Api, env: *mut OrtEnv) -> Result<Self> {
        let views = RefCell::new(Vec::new());
        let take_view = |is_in_loop| {
            // SAFETY: only a loop's workers write to its leader's thread-locals, and the probe's never starts.
            let bytes = capsule.enter(|scope| unsafe { scope.thread_local_bytes() });
            views.borrow_mut().push(View { is_in_loop, bytes });
        };
        let first_caller = |least_size, work: &dyn Fn() -> Result<()>| {
            let witness = Witness { least_size, caller: Cell::new(None) };
            capsule.charge(context, None, Purpose::Lasting, &witness, work).map(|()| witness.caller.get())
        };
        // SAFETY: takes no argument but the place for the answer.
        let make_object = || unsafe { own!(api, CreateRunOptions(), ReleaseRunOptions) }.map(drop);
        let operator_new = first_caller(0, &make_object)?;
        let probe = Probe::new(api, &take_view);
        // SAFETY: the environment is of the probe's runtime.
        let cpu_allocator = unsafe { probe.with_session(env, |run| first_caller(Probe::OUTPUT_SIZE, run)) }?;
        Ok(Self { operator_new, cpu_allocator, parallel_flag: flag_among(&views.take()) })
    }

    /// Fails if anything was not found.
    pub fn check(&self) -> Result<()> {
        let facts = [
            (self.operator_new.is_some(), "where it makes objects"),
            (self.cpu_allocator.is_some(), "where it makes tensors"),
            (self.parallel_flag.is_some(), "when it is in a parallel loop"),
        ];
        let unknown = facts.iter().find(|(is_known, _)| !is_known);
        unknown.map_or(Ok(()), |(_, fact)| Err(error!(Unsupported, "Ebb cannot tell {fact}")))
    }
}

/// The offset of the only byte that is 1 inside every loop, and 0 outside.
fn flag_among(views: &[View]) -> Option<usize> {
    let follows_loops =
        |&offset: &usize| views.iter().all(|view| view.bytes[offset] == u8::from(view.is_in_loop));
    let mut offsets = (0..views.iter().find(|view| view.is_in_loop)?.bytes.len()).filter(follows_loops);
    let first = offsets.next()?;
    offsets.next().is_none().then_some(first)
}

/// Notes who first asks for at least `least_size` bytes.
struct Witness {
    least_size: usize,
    caller: Cell<Option<Caller>>,
}

impl Watcher for Witness {
    fn short_of_memory(&self, _: Shortage) {}

    /// So that it is asked about every block.
    fn is_stopped(&self) -> bool {
        true
    }

    fn refuses(&self, request: &Request) -> bool {
        if request.size >= self.least_size && self.caller.get().is_none() {
            self.caller.set(Some(request.caller));
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_is_the_only_byte_that_follows_every_loop() {
        let flag = |views: &[(bool, [u8; 3])]| {
            let view = |&(is_in_loop, bytes): &(bool, [u8; 3])| View { is_in_loop, bytes: bytes.into() };
            flag_among(&views.iter().map(view).collect::<Vec<_>>())
        };
        assert_eq!(flag(&[(true, [1, 0, 1]), (false, [1, 0, 0])]), Some(2));
        assert_eq!(flag(&[(true, [1, 0, 1]), (false, [0, 0, 0]), (true, [2, 0, 1])]), Some(2));
        assert_eq!(flag(&[(true, [1, 0, 1]), (false, [0, 0, 0])]), None);
        assert_eq!(flag(&[(false, [1, 0, 1])]), None);
    }
}
