//! Memory that the host makes, and that both ends map. Only the elements of tensors are ever in it.
#![forbid(unsafe_code)]

use super::helper::Helper;
use super::twin::{Twin, Twinned};
use super::watch::Watch;
use crate::protocol::{Id, Request};
use ebb_engine::{Error, Result, machine_memory};
use ebb_guest::lock;
use ebb_sys::memory::{Mapping, page_size};
use ebb_sys::shared_memory;
use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, Weak};

/// The runtime's vector code may read this far past the end of a tensor.
const PADDING: usize = 64;

/// A larger window is not kept for the next call.
const LARGEST_KEPT: usize = 64 << 20;

/// One stretch of shared memory.
pub struct Region {
    twin: Twinned,
    /// It stays open for the next helper.
    file: File,
    pub(super) mapping: Mapping,
    /// Whether it is a window that can be kept. Such a one goes only just before a request, which releases its twin.
    is_kept: bool,
}

impl Region {
    fn new(size: usize, is_kept: bool) -> Result<Self> {
        // Only the kind is shown: `strerror` can call libc's `malloc`, which would leave an arena on a thread of Ebb's.
        let refused = |cause: io::Error| {
            Error::io(format_args!("cannot share {size} bytes with the engine's helper"), cause.kind().into())
        };
        let padded = size
            .checked_add(PADDING)
            .and_then(|size| size.checked_next_multiple_of(page_size()))
            .unwrap_or(usize::MAX);
        if padded as u64 > machine_memory() {
            return Err(refused(io::ErrorKind::OutOfMemory.into()));
        }
        let file = shared_memory::create(padded).map_err(refused)?;
        Ok(Self {
            twin: Twinned::default(),
            mapping: shared_memory::map(&file, padded).map_err(refused)?,
            file,
            is_kept,
        })
    }

    pub(super) fn id_in(&self, helper: &Arc<Helper>, watch: Watch) -> Result<Id> {
        self.twin.id_in(helper, watch, || {
            let request = Request::MapRegion { size: self.mapping.len() };
            let id = helper.ask_with(watch.for_chore(), &request, Some(self.file.as_fd()));
            let id = id.map_err(|failure| failure.error)?;
            Ok(if self.is_kept { Twin::new(helper, id, 0) } else { Twin::large(helper, id) })
        })
    }

    fn capacity(&self) -> usize {
        self.mapping.len() - PADDING
    }
}

/// The regions of one engine.
#[derive(Default)]
pub struct Regions {
    /// Those that callers have made.
    of_callers: Mutex<Vec<(Range<usize>, Weak<Region>)>>,
    spare_windows: Arc<Mutex<Vec<Arc<Region>>>>,
}

/// A region that tensors are copied through. It is kept for the next call on drop.
pub struct Window {
    region: Arc<Region>,
    spares: Arc<Mutex<Vec<Arc<Region>>>>,
}

impl Regions {
    /// One for a caller's own use.
    pub fn create(&self, size: usize) -> Result<Arc<Region>> {
        let region = Arc::new(Region::new(size, false)?);
        let mut listed = lock(&self.of_callers);
        listed.retain(|(_, region)| region.strong_count() != 0);
        listed.push((region.mapping.start()..region.mapping.start() + size, Arc::downgrade(&region)));
        Ok(region)
    }

    /// The caller's region that has all of these addresses.
    pub fn holding(&self, addresses: &Range<usize>) -> Option<Arc<Region>> {
        let holds = |range: &Range<usize>| range.start <= addresses.start && addresses.end <= range.end;
        lock(&self.of_callers)
            .iter()
            .filter(|(range, _)| holds(range))
            .find_map(|(_, region)| region.upgrade())
    }

    /// One of at least `size` bytes. If no spare one will do, a spare one makes way for it, so they do not pile up.
    pub fn window(&self, size: usize) -> Result<Window> {
        const SMALLEST: usize = 60 << 10;
        let mut spares = lock(&self.spare_windows);
        let fitting = (0..spares.len())
            .filter(|&index| spares[index].capacity() >= size)
            .min_by_key(|&index| spares[index].capacity());
        let spare = fitting.or(spares.len().checked_sub(1)).map(|index| spares.swap_remove(index));
        drop(spares);
        let region = match spare.filter(|_| fitting.is_some()) {
            Some(region) => region,
            None if size > LARGEST_KEPT => Arc::new(Region::new(size, false)?),
            // With some room to grow, since the next call may have a longer text.
            None => Arc::new(Region::new(SMALLEST.max(size + size / 8), true)?),
        };
        Ok(Window { region, spares: self.spare_windows.clone() })
    }

    pub fn trim(&self) {
        let spares = std::mem::take(&mut *lock(&self.spare_windows));
        drop(spares);
    }
}

impl Window {
    pub fn fits(&self, size: usize) -> bool {
        size <= self.region.capacity()
    }
}

impl Deref for Window {
    type Target = Arc<Region>;

    fn deref(&self) -> &Arc<Region> {
        &self.region
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        if self.region.is_kept {
            lock(&self.spares).push(self.region.clone());
        }
    }
}
