//! The most memory that a helper may have.
//!
//! The helper's own heap makes limits hard for all that it counts. That leaves out what providers take, and whatever a
//! corrupted helper does. So while a call waits, it also looks at the helper's memory from outside.
#![forbid(unsafe_code)]

use ebb_capsule::{Limit, Shortage};
use ebb_guest::lock;
use std::sync::{Arc, Mutex};

/// For the runtime's own state, stacks, and what allocators hold and do not use.
const ALLOWANCE: usize = 32 << 20;

pub struct Ceiling {
    engine_limit: usize,
    machine_memory: usize,
    claims: Mutex<Claims>,
}

#[derive(Default)]
struct Claims {
    bytes: u128,
    /// How many have no bound.
    unbounded: usize,
}

/// Memory that the helper may have for one object, until this drops.
pub struct Claim {
    ceiling: Arc<Ceiling>,
    bytes: Option<usize>,
}

impl Ceiling {
    pub fn new(engine_limit: usize) -> Self {
        Self { engine_limit, machine_memory: ebb_engine::machine_memory() as usize, claims: Mutex::default() }
    }

    /// With `None`, only the engine's limit holds meanwhile.
    pub fn claim(self: &Arc<Self>, bytes: Option<usize>) -> Arc<Claim> {
        let mut claims = lock(&self.claims);
        claims.bytes += bytes.unwrap_or(0) as u128;
        claims.unbounded += usize::from(bytes.is_none());
        Arc::new(Claim { ceiling: self.clone(), bytes })
    }

    /// The most that the host allocates for one reply. Its copy of a small map takes several times what the helper's does.
    pub fn for_reply(&self) -> usize {
        self.engine_limit.saturating_mul(4).saturating_add(64 << 20).min(self.machine_memory / 2)
    }

    /// The limit that the process has passed by too much, if any. That of the machine is left to the kernel.
    pub fn overrun_of(&self, pid: u32) -> Option<Shortage> {
        let of_all_objects = {
            let claims = lock(&self.claims);
            usize::try_from(claims.bytes).ok().filter(|&bytes| claims.unbounded == 0 && bytes != 0)
        };
        let (bytes, limit) = match of_all_objects {
            Some(bytes) if bytes < self.engine_limit => (bytes, Limit::Account(bytes)),
            _ => (self.engine_limit, Limit::Capsule(self.engine_limit)),
        };
        let used = (bytes < self.machine_memory).then(|| ebb_sys::process::anonymous_bytes(pid))??;
        (used > bytes + ALLOWANCE).then_some(Shortage { limit, used, request: 0 })
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claims = lock(&self.ceiling.claims);
        claims.bytes -= self.bytes.unwrap_or(0) as u128;
        claims.unbounded -= usize::from(self.bytes.is_none());
    }
}
