//! What a helper says as it dies. The host cannot rely on its exit status, which other code in the host may collect.
#![forbid(unsafe_code)]

use ebb_capsule::{Limit, Shortage};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    Signal {
        signal: i32,
        is_own_doing: bool,
    },
    /// It has passed a memory limit by too much.
    Overrun(Shortage),
}

/// It has a fixed size, since a signal handler sends it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Farewell {
    /// The kernel's number for the thread that it happened on, if that is a channel's.
    pub caller: Option<u32>,
    pub cause: Cause,
}

const SIGNAL: usize = 1;
const OVER_MODELS_LIMIT: usize = 2;
const OVER_ENGINES_LIMIT: usize = 3;

/// The thread, the kind of cause, and three numbers about that.
pub type Words = [[u8; size_of::<usize>()]; 5];

impl Farewell {
    pub fn to_words(self) -> Words {
        let [kind, first, second, third] = match self.cause {
            Cause::Signal { signal, is_own_doing } => [SIGNAL, signal as usize, is_own_doing.into(), 0],
            Cause::Overrun(Shortage { limit, used, request }) => match limit {
                Limit::Account(limit) => [OVER_MODELS_LIMIT, limit, used, request],
                Limit::Capsule(limit) => [OVER_ENGINES_LIMIT, limit, used, request],
                Limit::System => [0; _],
            },
        };
        [self.caller.unwrap_or(0) as usize, kind, first, second, third].map(usize::to_ne_bytes)
    }

    pub fn from_words(words: Words) -> Option<Self> {
        let [thread, kind, first, second, third] = words.map(usize::from_ne_bytes);
        let overrun = |limit| Cause::Overrun(Shortage { limit, used: second, request: third });
        let cause = match kind {
            SIGNAL => Cause::Signal { signal: first as i32, is_own_doing: second != 0 },
            OVER_MODELS_LIMIT => overrun(Limit::Account(first)),
            OVER_ENGINES_LIMIT => overrun(Limit::Capsule(first)),
            _ => return None,
        };
        Some(Self { caller: (thread != 0).then_some(thread as u32), cause })
    }
}
