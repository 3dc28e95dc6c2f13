//! Things that are made once for each key, and shared for as long as anyone holds them.
//!
//! No lock is held while one is made, since that calls the system linker and the host's callbacks. Others who want it
//! wait, but only for so long, as the maker may in turn be waiting for them. Then they make one too, and all get the
//! first that is finished.

use crate::error::Result;
use crate::sync::{Condvar, Mutex, lock};
use std::sync::{Arc, PoisonError, Weak};
use std::time::{Duration, Instant};

/// How often one who waits looks whether it has been stopped.
const LOOK_EVERY: Duration = Duration::from_millis(10);

pub struct Registry<K, V> {
    entries: Mutex<Vec<Entry<K, V>>>,
    changed: Condvar,
}

struct Entry<K, V> {
    key: Arc<K>,
    /// `None` while it is being made.
    value: Option<Weak<V>>,
}

pub enum Found<'a, K, V> {
    Made(Arc<V>),
    Missing(Reservation<'a, K, V>),
}

/// Keeps others waiting for what its holder makes, until it drops.
pub struct Reservation<'a, K, V> {
    registry: &'a Registry<K, V>,
    key: Arc<K>,
}

impl<K, V> Default for Registry<K, V> {
    fn default() -> Self {
        Self { entries: Mutex::default(), changed: Condvar::new() }
    }
}

fn made<K: PartialEq, V>(entries: &[Entry<K, V>], key: &K) -> Option<Arc<V>> {
    entries.iter().filter(|entry| *entry.key == *key).find_map(|entry| entry.value.as_ref()?.upgrade())
}

impl<K: PartialEq, V> Registry<K, V> {
    /// Waits for up to `patience` while another thread is making it, unless `check` fails meanwhile. One that is not
    /// usable is never found again.
    pub fn find(
        &self,
        key: K,
        patience: Duration,
        is_usable: impl Fn(&V) -> bool,
        check: impl Fn() -> Result<()>,
    ) -> Result<Found<'_, K, V>> {
        let key = Arc::new(key);
        loop {
            match self.find_any(&key, patience, &check)? {
                Found::Made(value) if !is_usable(&value) => self.forget(&value),
                found => return Ok(found),
            }
        }
    }

    fn find_any(
        &self,
        key: &Arc<K>,
        patience: Duration,
        check: impl Fn() -> Result<()>,
    ) -> Result<Found<'_, K, V>> {
        let since = Instant::now();
        let mut entries = lock(&self.entries);
        entries.retain(|entry| entry.value.as_ref().is_none_or(|value| value.strong_count() != 0));
        loop {
            if let Some(value) = made(&entries, key) {
                return Ok(Found::Made(value));
            }
            let is_being_made = entries.iter().any(|entry| entry.value.is_none() && entry.key == *key);
            if !is_being_made || since.elapsed() >= patience {
                entries.push(Entry { key: key.clone(), value: None });
                return Ok(Found::Missing(Reservation { registry: self, key: key.clone() }));
            }
            check()?;
            entries =
                self.changed.wait_timeout(entries, LOOK_EVERY).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Whether `is_wanted` picks the key of anything that is held or is being made.
    pub fn has_key(&self, is_wanted: impl Fn(&K) -> bool) -> bool {
        let is_live =
            |entry: &&Entry<K, V>| entry.value.as_ref().is_none_or(|value| value.strong_count() != 0);
        lock(&self.entries).iter().filter(is_live).any(|entry| is_wanted(&entry.key))
    }

    fn forget(&self, value: &Arc<V>) {
        let is_it = |listed: &Weak<V>| listed.as_ptr() == Arc::as_ptr(value);
        lock(&self.entries).retain(|entry| !entry.value.as_ref().is_some_and(is_it));
    }
}

impl<K: PartialEq, V> Reservation<'_, K, V> {
    /// Lets others find `value`, unless another was finished first. That is then given, for the caller to use instead.
    pub fn publish(self, value: &Arc<V>) -> Option<Arc<V>> {
        let mut entries = lock(&self.registry.entries);
        let earlier = made(&entries, &self.key);
        if earlier.is_none() {
            entries.push(Entry { key: self.key.clone(), value: Some(Arc::downgrade(value)) });
        }
        earlier
    }
}

impl<K, V> Drop for Reservation<'_, K, V> {
    fn drop(&mut self) {
        let is_this = |entry: &Entry<K, V>| entry.value.is_none() && Arc::ptr_eq(&entry.key, &self.key);
        lock(&self.registry.entries).retain(|entry| !is_this(entry));
        self.registry.changed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::model;
    use loom::thread::spawn;

    /// Gives what everyone shares, and whether this caller had to make one.
    fn get(registry: &Registry<char, usize>, own: usize, patience: Duration) -> (Arc<usize>, bool) {
        match registry.find('k', patience, |_| true, || Ok(())).unwrap() {
            Found::Made(value) => (value, false),
            Found::Missing(reservation) => {
                let own = Arc::new(own);
                (reservation.publish(&own).unwrap_or(own), true)
            }
        }
    }

    #[test]
    fn racing_callers_share_one_value_and_patient_ones_make_only_one() {
        for patience in [Duration::MAX, Duration::ZERO] {
            model(move || {
                let registry = Arc::new(Registry::default());
                let other = registry.clone();
                let other = spawn(move || get(&other, 1, patience));
                let (ours, we_made_one) = get(&registry, 2, patience);
                let (theirs, they_made_one) = other.join().unwrap();
                assert!(Arc::ptr_eq(&ours, &theirs));
                assert!(patience.is_zero() || we_made_one != they_made_one);
            });
        }
    }

    #[test]
    fn one_who_waits_takes_over_from_a_maker_that_fails() {
        model(|| {
            let registry = Arc::new(Registry::default());
            let failing = registry.find('k', Duration::MAX, |_| true, || Ok(())).unwrap();
            let other = registry.clone();
            let other = spawn(move || get(&other, 1, Duration::MAX));
            drop(failing);
            assert_eq!(other.join().unwrap(), (Arc::new(1), true));
            assert!(!registry.has_key(|_| true));
        });
    }
}
