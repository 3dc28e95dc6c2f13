//! Finding an object by its handle without waiting for a lock, for the entries that work in a signal handler or an
//! audio callback.
//!
//! The table of handles will not do, since the interrupted thread may be changing it. So such objects are also listed
//! here, where an entry is locked for writing only before its handle is given out and while that is released.
#![forbid(unsafe_code)]

use ebb_guest::{AppendTable, write};
use once_cell::race::OnceRef;
use std::sync::RwLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

pub struct Directory<T>(AppendTable<Entry<T>>);

struct Entry<T> {
    is_taken: AtomicBool,
    /// A handle's id, and its object.
    listed: RwLock<Option<(u64, T)>>,
}

/// An object's place in a directory, which it leaves on drop.
pub struct Listing<T: 'static>(OnceRef<'static, Entry<T>>);

impl<T> Directory<T> {
    pub const fn new() -> Self {
        Self(AppendTable::new())
    }

    /// Lets `id` find `object`, until `listing` drops.
    pub fn list(&'static self, listing: &Listing<T>, id: u64, object: T) {
        let bucket = self.0.bucket(id);
        // Reading first spares a write to each entry that is taken.
        let vacant =
            bucket.iter().find(|entry| !entry.is_taken.load(Relaxed) && !entry.is_taken.swap(true, Acquire));
        let entry =
            vacant.unwrap_or_else(|| bucket.push(Entry { is_taken: true.into(), listed: RwLock::new(None) }));
        *write(&entry.listed) = Some((id, object));
        listing.0.get_or_init(|| entry);
    }

    /// Shows `visit` the object of `id`, if there is one. Async-signal-safe.
    pub fn with<R>(&self, id: u64, visit: impl FnOnce(Option<&T>) -> R) -> R {
        for entry in self.0.bucket(id).iter() {
            if let Ok(listed) = entry.listed.try_read()
                && let Some((listed_id, object)) = &*listed
                && *listed_id == id
            {
                return visit(Some(object));
            }
        }
        visit(None)
    }
}

impl<T> Default for Listing<T> {
    fn default() -> Self {
        Self(OnceRef::new())
    }
}

impl<T> Drop for Listing<T> {
    fn drop(&mut self) {
        if let Some(entry) = self.0.get() {
            *write(&entry.listed) = None;
            entry.is_taken.store(false, Release);
        }
    }
}
