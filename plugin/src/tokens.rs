//! Finding a token by its handle without waiting for a lock, so that `cancel` works in a signal handler.
//!
//! The table of handles will not do, since the interrupted thread may be changing it. So tokens are also listed
//! here, where an entry is locked for writing only before its handle is given out and while that is released.
#![forbid(unsafe_code)]

use ebb_guest::{AppendTable, write};
use engine::{Status, Token};
use once_cell::race::OnceRef;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, RwLock};

struct Entry {
    is_taken: AtomicBool,
    /// A handle's id, and its token.
    listed: RwLock<Option<(u64, Arc<Token>)>>,
}

static TOKENS: AppendTable<Entry> = AppendTable::new();

/// What a token's handle stands for.
#[derive(Default)]
pub struct TokenObject {
    pub token: Arc<Token>,
    entry: OnceRef<'static, Entry>,
}

impl TokenObject {
    /// Lets `cancel` find the token by `id`, until this drops.
    pub fn list_as(&self, id: u64) {
        let bucket = TOKENS.bucket(id);
        let vacant = bucket.iter().find(|entry| !entry.is_taken.swap(true, Acquire));
        let entry =
            vacant.unwrap_or_else(|| bucket.push(Entry { is_taken: true.into(), listed: RwLock::new(None) }));
        *write(&entry.listed) = Some((id, self.token.clone()));
        self.entry.get_or_init(|| entry);
    }
}

impl Drop for TokenObject {
    fn drop(&mut self) {
        if let Some(entry) = self.entry.get() {
            *write(&entry.listed) = None;
            entry.is_taken.store(false, Release);
        }
    }
}

/// Async-signal-safe.
pub fn cancel(id: u64) -> Result<(), (Status, &'static str)> {
    for entry in TOKENS.bucket(id).iter() {
        if let Ok(listed) = entry.listed.try_read()
            && let Some((listed_id, token)) = &*listed
            && *listed_id == id
        {
            token.cancel();
            return Ok(());
        }
    }
    Err((
        Status::InvalidHandle,
        "invalid token handle: it was released, its engine was shut down, or it never was one",
    ))
}
