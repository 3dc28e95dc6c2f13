//! Stacks for the models that nest too deeply for a caller's. Every other model stays on the caller's stack, where
//! debuggers, profilers and garbage collectors expect a thread to be.

use crate::error::{Error, Result};
use ebb_guest::{Context, catch_panic, lock};
use ebb_sys::stack::Stack;
use ebb_weights::Depths;
use std::io;
use std::panic::resume_unwind;
use std::sync::Mutex;

/// What fits in the 128 KiB that a caller must have, all at once or beside the largest frames of any kernel.
const SHALLOW: Depths = Depths { subgraphs: 2, calls: 8, branches: 48 };

// The runtime's official builds were measured to need at most 96 KiB, and then 8 KiB for a subgraph, 3.5 KiB for
// a call and 0.75 KiB for a branch. The rest is for other builds, custom operators and signal handlers.
const BASE: usize = 1 << 20;
const FOR_A_SUBGRAPH: usize = 32 << 10;
const FOR_A_CALL: usize = 16 << 10;
const FOR_A_BRANCH: usize = 2 << 10;

fn map_stack(depths: Depths) -> Result<Stack> {
    let size =
        BASE + depths.subgraphs * FOR_A_SUBGRAPH + depths.calls * FOR_A_CALL + depths.branches * FOR_A_BRANCH;
    // Only the kind is shown: `strerror` can call libc's `malloc`, which would leave an arena on a thread of Ebb's.
    let refused = |cause: io::Error| {
        Error::io(format_args!("cannot map {} KiB of stack for it", size >> 10), cause.kind().into())
    };
    Stack::new(size).map_err(refused)
}

/// The switch catches panics in the ordinary way, which would also swallow the reason for a fatal C++ exception.
fn on_stack<T>(context: &Context, stack: &mut Stack, work: impl FnOnce() -> T) -> T {
    context.switch.on(stack, || catch_panic(work)).unwrap_or_else(|panic| resume_unwind(panic))
}

/// Runs `work` on a stack that nothing has used before.
pub fn on_new_stack<T>(context: &Context, work: impl FnOnce() -> Result<T>) -> Result<T> {
    on_stack(context, &mut map_stack(Depths::default())?, work)
}

/// Runs the runtime's part of a load on a stack that has room for `depths`.
pub fn load_with_room<T>(context: &Context, depths: Depths, load: impl FnOnce() -> Result<T>) -> Result<T> {
    if depths.subgraphs <= SHALLOW.subgraphs
        && depths.calls <= SHALLOW.calls
        && depths.branches <= SHALLOW.branches
    {
        return load();
    }
    on_stack(context, &mut map_stack(depths)?, load)
}

/// The stacks of one model's runs: as many as have been under way at once. A run recurses only into subgraphs.
pub struct RunStacks {
    subgraphs: usize,
    spare: Mutex<Vec<Stack>>,
}

impl RunStacks {
    pub fn new(depths: Depths) -> Self {
        Self { subgraphs: depths.subgraphs, spare: Mutex::default() }
    }

    /// Runs `run` on a stack that has room for the model.
    #[inline]
    pub fn with_room<T>(&self, context: &Context, run: impl FnOnce() -> T) -> Result<T> {
        if self.subgraphs <= SHALLOW.subgraphs { Ok(run()) } else { self.on_own_stack(context, run) }
    }

    #[cold]
    #[inline(never)]
    fn on_own_stack<T>(&self, context: &Context, run: impl FnOnce() -> T) -> Result<T> {
        let spare = lock(&self.spare).pop();
        let mut stack = match spare {
            Some(stack) => stack,
            None => map_stack(Depths { subgraphs: self.subgraphs, ..Depths::default() })?,
        };
        let answer = on_stack(context, &mut stack, run);
        lock(&self.spare).push(stack);
        Ok(answer)
    }
}
