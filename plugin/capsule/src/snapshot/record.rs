//! What is learned of a draft while its library runs. It is the draft's observer, and the annex of its heap.

use super::contents::{Owner, Target};
use super::filling::Filling;
use super::site::{self, Site};
use super::stubs::{self, Stubs};
use crate::crt::{Console, addresses_kept_of_libc};
use crate::heap::{Annex, Freed, SubHeap};
use crate::observer::{Observer, WantedThread};
use crate::vfs::View;
use ebb_guest::heap::Block;
use ebb_guest::lock;
use ebb_sys::memory::{HUGE_PAGE, Mapping, Protection, page_size};
use ebb_sys::thread::ThreadId;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};
use std::fs::File;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex, OnceLock};

pub struct Record {
    pub site: Site,
    pub stubs: Stubs,
    pub heap: Mutex<Filling>,
    pub notes: Mutex<Notes>,
    /// Why the draft cannot be saved, once there is a reason.
    pub tie: OnceLock<String>,
    base: Arc<SubHeap>,
    /// The one other that may have blocks and threads.
    pub account: OnceLock<Arc<SubHeap>>,
}

#[derive(Default)]
pub struct Notes {
    /// By the number of the stub.
    pub targets: Vec<Target>,
    pub variables: BTreeSet<CString>,
    pub open_descriptors: BTreeSet<RawFd>,
    pub threads: BTreeMap<ThreadId, WantedThread>,
    threads_asked_for: ThreadId,
    /// The files that have been mapped, by device and inode.
    pub files: BTreeMap<(u64, u64), Arc<Mapping>>,
}

/// The addresses outside the site that a library keeps as plain values: those of libc, and then the console's. Another
/// process has the same list with other values.
pub fn outside_addresses(console: &Console) -> Vec<usize> {
    addresses_kept_of_libc().into_iter().chain([console.address()]).collect()
}

pub fn identity_of(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Record {
    /// `base` is the capsule's own sub-heap.
    pub fn new(site: Site, stubs: Stubs, base: Arc<SubHeap>) -> Self {
        let heap = Mutex::new(Filling::new(site.base));
        Self {
            site,
            stubs,
            heap,
            notes: Mutex::default(),
            tie: OnceLock::new(),
            base,
            account: OnceLock::new(),
        }
    }

    /// Whether `address` is of the site.
    pub fn is_inside(&self, address: usize) -> bool {
        (self.site.floor()..lock(&self.heap).range().end).contains(&address)
    }

    /// The first sub-heap besides the base that this is asked about is the account. Any other is a tie.
    pub fn owner_of(&self, sub_heap: &Arc<SubHeap>) -> Owner {
        if Arc::ptr_eq(sub_heap, &self.base) {
            return Owner::Capsule;
        }
        if !Arc::ptr_eq(sub_heap, self.account.get_or_init(|| sub_heap.clone())) {
            self.note_tie("used more than one account");
        }
        Owner::Account
    }

    /// The address of a new stub that leads to `function` now, and to `target` after a restore. If there is none left, it
    /// is that of `function`.
    pub fn add_stub(&self, target: Target, function: usize) -> usize {
        let targets = &mut lock(&self.notes).targets;
        if targets.len() == stubs::MOST {
            self.note_tie(&format!("imported more than {} functions", stubs::MOST));
            return function;
        }
        targets.push(target);
        // SAFETY: a draft's stubs are never sealed, and the lock keeps other threads from this one.
        unsafe { self.stubs.point(targets.len() - 1, function) }
    }
}

impl Observer for Record {
    fn note_tie(&self, deed: &str) {
        self.tie.get_or_init(|| format!("the library has {deed}, which cannot be saved"));
    }

    fn note_variable(&self, name: &CStr) {
        lock(&self.notes).variables.insert(name.into());
    }

    fn note_opened(&self, fd: RawFd) {
        lock(&self.notes).open_descriptors.insert(fd);
    }

    fn note_given_up(&self, fd: RawFd) {
        lock(&self.notes).open_descriptors.remove(&fd);
    }

    fn hold_thread(&self, thread: WantedThread) -> ThreadId {
        let notes = &mut *lock(&self.notes);
        notes.threads_asked_for += 1;
        notes.threads.insert(notes.threads_asked_for, thread);
        notes.threads_asked_for
    }

    fn forget_thread(&self, id: ThreadId) {
        lock(&self.notes).threads.remove(&id);
    }

    /// One mapping of the whole file is much quicker to restore than one of each part. So views overlap, and two that start
    /// in the same place have the same address.
    fn view(&self, file: &File, offset: u64) -> Option<View> {
        let mapping = match lock(&self.notes).files.entry(identity_of(file)?) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                let len = file.metadata().ok()?.len() as usize;
                // Then the kernel can map the page cache's huge pages whole.
                let address = self.site.take(len, if len < HUGE_PAGE { page_size() } else { HUGE_PAGE });
                let whole = site::map(address, len, Protection::READ_WRITE, Some((file, 0)));
                new.insert(Arc::new(whole.inspect_err(|error| _ = self.tie.set(error.to_string())).ok()?))
                    .clone()
            }
        };
        Some(View { mapping, offset: offset as usize })
    }

    fn stand_in_for(&self, function: usize) -> usize {
        self.add_stub(Target::own(function), function)
    }
}

impl Annex for Record {
    fn allocate(&self, size: usize, align: usize, owner: &Arc<SubHeap>) -> Option<Block> {
        let block = lock(&self.heap).allocate(size, align, self.owner_of(owner));
        let block = block.inspect_err(|error| _ = self.tie.set(error.to_string())).ok()?;
        Some(Block { start: NonNull::new(ptr::with_exposed_provenance_mut(block.start))?, size: block.len() })
    }

    fn holds(&self, address: usize) -> bool {
        lock(&self.heap).range().contains(&address)
    }

    fn len_of(&self, start: usize) -> usize {
        lock(&self.heap).unit_of(start).block_len
    }

    unsafe fn free(&self, start: usize) -> Freed {
        // SAFETY: the caller's promise is the same.
        let (len, owner) = unsafe { lock(&self.heap).free(start) };
        let account = self.account.get().filter(|_| owner == Owner::Account);
        Freed { len, owner: account.unwrap_or(&self.base).clone() }
    }

    fn reserved(&self) -> usize {
        lock(&self.heap).range().len()
    }
}
