//! The most memory that a helper may have.
//!
//! The helper's own heap makes limits hard for all that it counts. That leaves out what providers take, and whatever a
//! corrupted helper does. So while a call waits, it also looks at the helper's anonymous memory from outside. That may pass
//! neither of these by more than [`ALLOWANCE`]:
//!
//! - The engine's limit.
//! - While every model has a limit: the sum of those, twice the most that other objects have taken in this helper, and
//!   what the helper had at the first look after a model was last released.
#![forbid(unsafe_code)]

use super::watch::TICK;
use ebb_capsule::{Limit, Shortage};
use ebb_guest::lock;
use ebb_sys::process::anonymous_bytes;
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// For the runtime's own state, stacks, and what allocators hold and do not use.
const ALLOWANCE: usize = 32 << 20;

pub struct Ceiling {
    engine_limit: usize,
    machine_memory: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The sum of the models' limits.
    model_bytes: u128,
    other_bytes: u128,
    /// The most that `other_bytes` has been, since the helper's heap keeps what they free.
    most_other_bytes: u128,
    unbounded_claims: usize,
    /// What released models have left in the helper, as a driver does. `None` until the next look.
    leftover: Option<usize>,
    last_look: Option<Instant>,
}

/// Memory that the helper may have for one object, until this drops.
pub struct Claim {
    ceiling: Arc<Ceiling>,
    /// With `None`, only the engine's limit holds meanwhile.
    bytes: Option<usize>,
    is_models: bool,
}

impl Ceiling {
    pub fn new(engine_limit: usize) -> Self {
        Self { engine_limit, machine_memory: ebb_engine::machine_memory() as usize, state: Mutex::default() }
    }

    pub fn note_new_helper(&self) {
        let mut state = lock(&self.state);
        (state.leftover, state.most_other_bytes) = (Some(0), state.other_bytes);
    }

    /// Makes room for what the helper holds of a call's arguments.
    pub fn allow_for(&self, bytes: usize) {
        let mut state = lock(&self.state);
        state.most_other_bytes = state.most_other_bytes.max(state.other_bytes + bytes as u128);
    }

    /// For anything but a model.
    pub fn claim(self: &Arc<Self>, bytes: Option<usize>) -> Arc<Claim> {
        self.add(Claim { ceiling: self.clone(), bytes, is_models: false })
    }

    pub fn claim_for_model(self: &Arc<Self>, limit: Option<usize>) -> Arc<Claim> {
        self.add(Claim { ceiling: self.clone(), bytes: limit, is_models: true })
    }

    fn add(&self, claim: Claim) -> Arc<Claim> {
        let mut state = lock(&self.state);
        match (claim.bytes, claim.is_models) {
            (Some(bytes), true) => state.model_bytes += bytes as u128,
            (Some(bytes), false) => state.other_bytes += bytes as u128,
            (None, _) => state.unbounded_claims += 1,
        }
        state.most_other_bytes = state.most_other_bytes.max(state.other_bytes);
        Arc::new(claim)
    }

    /// The most that the host allocates for one reply. Its copy of a small map takes several times what the helper's does.
    pub fn for_reply(&self) -> usize {
        self.engine_limit.saturating_mul(4).saturating_add(64 << 20).min(self.machine_memory / 2)
    }

    /// The limit that the process has passed by too much, if any. That of the machine is left to the kernel. However many
    /// calls ask, and however short they are, it looks about once in each tick.
    pub fn overrun_of(&self, pid: u32, now: Instant) -> Option<Shortage> {
        let mut state = lock(&self.state);
        let has_sum = state.model_bytes != 0 && state.unbounded_claims == 0;
        let is_due = state.last_look.is_none_or(|last| now > last + TICK / 2);
        if !is_due || !(has_sum || self.engine_limit < self.machine_memory) {
            return None;
        }
        state.last_look = Some(now);
        let used = anonymous_bytes(pid)?;
        let overrun = |limit| Some(Shortage { limit, used, request: 0 });
        if used.saturating_sub(ALLOWANCE) > self.engine_limit {
            return overrun(Limit::Capsule(self.engine_limit));
        }
        // Making a sequence takes its parts and a copy of them.
        let sum = usize::try_from(state.model_bytes + 2 * state.most_other_bytes).ok().filter(|_| has_sum)?;
        let leftover = *state.leftover.get_or_insert(used);
        overrun(Limit::Account(sum)).filter(|_| used.saturating_sub(ALLOWANCE + leftover) > sum)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = lock(&self.ceiling.state);
        match (self.bytes, self.is_models) {
            (Some(bytes), true) => state.model_bytes -= bytes as u128,
            (Some(bytes), false) => state.other_bytes -= bytes as u128,
            (None, _) => state.unbounded_claims -= 1,
        }
        state.leftover.take_if(|_| self.is_models);
    }
}
