//! The mappings that a capsule's code has made and not unmapped.

use super::heap::Account;
use super::sys::{Mapping, page_size};
use crate::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

/// What the code was given in place of a mapping of a served file.
pub enum Served {
    /// A mapping of the real file, and the account that counts it.
    Mapped(Mapping, usize),
    /// A block of the capsule's heap.
    Copied,
}

#[derive(Default)]
pub struct Ledger {
    /// From start to end, in whole pages.
    ranges: Mutex<BTreeMap<usize, usize>>,
    /// By the address that the code was given, which need not be that of a page.
    served: Mutex<BTreeMap<usize, Served>>,
}

impl Ledger {
    /// Runs a system call that unmaps `gone` and maps the `len` bytes that it returns, and notes both.
    /// The lock is held throughout, or another thread could be given the same addresses in between.
    pub fn update(
        &self,
        gone: (usize, usize),
        len: usize,
        call: impl FnOnce() -> Option<usize>,
    ) -> Option<usize> {
        let end_of = |start: usize, len: usize| start + len.next_multiple_of(page_size());
        let mut ranges = lock(&self.ranges);
        let start = call()?;
        let (from, to) = (gone.0, end_of(gone.0, gone.1));
        while let Some((&low, &high)) =
            ranges.range(..to).next_back().filter(|&(_, &high)| from < to && high > from)
        {
            ranges.remove(&low);
            ranges.extend([(low, from), (to, high)].into_iter().filter(|(low, high)| low < high));
        }
        if len != 0 {
            ranges.insert(start, end_of(start, len));
        }
        Some(start)
    }

    pub fn note_mapped(&self, address: usize, mapping: Mapping, account: &Account) {
        account.mapped.fetch_add(mapping.len, Relaxed);
        lock(&self.served).insert(address, Served::Mapped(mapping, std::ptr::from_ref(account) as usize));
    }

    pub fn note_copied(&self, address: usize) {
        lock(&self.served).insert(address, Served::Copied);
    }

    pub fn take_served(&self, address: usize) -> Option<Served> {
        let served = lock(&self.served).remove(&address)?;
        if let Served::Mapped(mapping, account) = &served {
            // SAFETY: accounts live as long as the capsule that has this ledger.
            unsafe { &*(*account as *const Account) }.mapped.fetch_sub(mapping.len, Relaxed);
        }
        Some(served)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        for (&start, &end) in lock(&self.ranges).iter() {
            drop(Mapping { start, len: end - start });
        }
    }
}
