//! A capsule that is opened in order to be saved.

use super::build::Build;
use super::contents::{
    Contents, MappedFile, OutsideWord, Owner, SavedHeap, SavedModule, SavedThread, ServedPart,
};
use super::image_file::{self, Writer};
use super::linking::ToSave;
use super::record::{Notes, Record, identity_of, outside_addresses};
use super::site::Site;
use super::stubs::Stubs;
use crate::capsule::{Account, Capsule, Options, link, new_state};
use crate::crt::{Console, Imports, ObservedImports, addresses_kept_of_libc};
use crate::error::{Error, Result};
use crate::ledger::Served;
use crate::loader::Module;
use crate::observer::Observer;
use crate::profile::Profile;
use ebb_guest::{Context, lock};
use ebb_sys::arch;
use ebb_sys::memory::{Mapping, page_size};
use serde::Serialize;
use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{ptr, slice};

/// A capsule that can be saved. Its library must do without the threads that it creates, which start only in a capsule
/// that is [restored](super::restore). It sees no variable of the process's.
///
/// Padding in the library's objects is copied from the stack, so run it on one that holds nothing private.
pub struct Draft {
    record: Arc<Record>,
    /// After the record, so that the capsule's heap is the last to let go of its sub-heaps.
    capsule: Arc<Capsule>,
    modules: Vec<SavedModule>,
    writer: Writer,
}

/// # Safety
/// The addresses can be read, and nothing writes to them during `'a`. They start at a multiple of `T`'s size, and any
/// bytes are valid for that.
unsafe fn memory_at<'a, T>(addresses: &Range<usize>) -> &'a [T] {
    // SAFETY: that is what a slice needs.
    unsafe {
        slice::from_raw_parts(ptr::with_exposed_provenance(addresses.start), addresses.len() / size_of::<T>())
    }
}

/// Whether a part of one of `files` differs from what its original has, which is what a restore would map.
///
/// # Safety
/// The part is mapped, and nothing writes to it or to the files.
unsafe fn has_changed(part: &ServedPart, files: &[MappedFile], originals: &[Mapping]) -> bool {
    let &ServedPart::Mapped { address, len, file } = part else { return false };
    let first = address / page_size() * page_size() - files[file].address;
    let within = |start: usize| start + first..start + files[file].len.min(first + len);
    // SAFETY: both ranges are mapped, and nothing writes to them.
    unsafe {
        memory_at::<u8>(&within(files[file].address)) != memory_at::<u8>(&within(originals[file].start()))
    }
}

impl Draft {
    /// Like [`Capsule::open`], for a library that may not print. `file` is empty, and open for reading and writing.
    ///
    /// # Safety
    /// As for that. Nobody else writes to the file, which is mapped as code.
    pub unsafe fn open(
        context: &Context,
        library: &Path,
        profile: &'static Profile,
        options: Options,
        file: File,
    ) -> Result<Self> {
        let writer = Writer::begin(file)?;
        let site = Site::at_random();
        let stubs = Stubs::map(site.take(Stubs::len(), page_size()), image_file::stubs_in(&writer.file))?;
        let mut state = new_state(context, profile, &options)?;
        let record = Arc::new(Record::new(site, stubs, state.heap.base().clone()));
        state.heap.allocate_in(record.clone());
        state.observer = Some(record.clone());
        let state = Arc::new(state);

        let console = Console::open(&state.log)?;
        let imports = ObservedImports(Imports::new(&state, Some(&console)));
        let mut linking = ToSave::new(&record, &imports.0);
        // If the caller has moved to a clean stack for the library, this is done on the one that it came from. The
        // search for libraries reads the environment, and would leave some of that behind.
        // SAFETY: the state is new, and the caller vouches for the code that relocation may call.
        context.switch.back(|| unsafe { link(context, &state, library, &imports, &mut linking) })?;
        let modules = linking.modules;

        // No thread has these after a restore, but the library may still point to them.
        for module in state.images.modules() {
            let layout = module.thread_local_layout();
            let block = lock(&record.heap).allocate(layout.size(), layout.align(), Owner::Capsule)?;
            // SAFETY: the block is zeroed and is never freed, and none of the library's code has run.
            unsafe {
                state.locals.of_context(context).place(module, ptr::with_exposed_provenance_mut(block.start))
            };
        }

        let capsule = Capsule::new(state, Some(console));
        // SAFETY: the thread is in the image's capsule, and dropping that undoes this.
        capsule.enter(|_| unsafe { capsule.state.images.first().construct() });
        Ok(Self { capsule: Arc::new(capsule), record, modules, writer })
    }

    /// The capsule itself.
    pub fn capsule(&self) -> &Arc<Capsule> {
        &self.capsule
    }

    /// Fails if the library has done what cannot be saved. It may have been refused that, and have failed in turn.
    pub fn check(&self) -> Result<()> {
        self.record.tie.get().map_or(Ok(()), |tie| Err(Error::unusable(tie)))
    }

    /// Writes the snapshot, with the caller's own `notes`, and gives the libraries that it depends on. `account` is the
    /// only one that has been opened. Each served file that the library has mapped is among `files`.
    ///
    /// # Safety
    /// No thread is running the library's code meanwhile, and `files` do not change.
    pub unsafe fn save(
        mut self,
        account: &Account,
        files: &[&File],
        notes: &impl Serialize,
    ) -> Result<Vec<Build>> {
        let record = self.record.clone();
        if record.owner_of(&account.sub_heap) != Owner::Account {
            return Err(Error::unusable("the account is the capsule's own"));
        }
        let learned = std::mem::take(&mut *lock(&record.notes));
        let threads = self.threads(&learned);
        // SAFETY: nothing writes to the mappings or to the files.
        let (files, served) = unsafe { self.served_files(&learned, files) }?;
        self.check_for_ties(&learned)?;

        let state = self.capsule.state.clone();
        let segments = state.images.modules().flat_map(Module::writable_pages);
        // SAFETY: the segments are mapped, and the library is at rest.
        let segments =
            segments.map(|pages| self.writer.add(unsafe { memory_at(&pages) })).collect::<Result<_>>()?;
        let libc = Build::of_libc(state.images.first());
        let is_idle =
            |name: &CStr| state.profile.idle_variables.iter().any(|idle| idle.as_bytes() == name.to_bytes());
        let contents = Contents {
            stubs: record.stubs.start(),
            targets: learned.targets,
            modules: self.modules.clone(),
            segments,
            libc: libc.iter().map(|build| build.id).collect(),
            // SAFETY: the library is at rest.
            heap: unsafe { self.write_heap() }?,
            files,
            served,
            // SAFETY: the library is at rest.
            outside_words: unsafe { self.outside_words() },
            threads,
            keys: state.locals.keys().iter().map(|key| key.map(|destructor| destructor as usize)).collect(),
            variables: learned.variables.into_iter().filter(|name| !is_idle(name)).collect(),
            has_optional_registers: arch::has_optional_registers(),
        };
        self.writer.finish(&(contents, notes))?;

        let modules = state.images.modules().zip(&self.modules);
        Ok(modules
            .map(|(module, saved)| Build { id: saved.file.build, path: module.path().into() })
            .chain(libc)
            .collect())
    }

    fn check_for_ties(&self, learned: &Notes) -> Result<()> {
        let state = &self.capsule.state;
        let ties = [
            (!learned.open_descriptors.is_empty() || !state.loans.is_empty(), "kept a file open"),
            (state.ledger.has_pages(), "mapped memory of its own"),
            (
                state.has_added_libraries() || !lock(&state.opened_libraries).is_empty(),
                "opened another library",
            ),
            (state.threads.is_any_running(), "a thread that is running"),
        ];
        ties.iter().filter(|(is_tied, _)| *is_tied).for_each(|(_, deed)| self.record.note_tie(deed));
        self.check()
    }

    fn threads(&self, learned: &Notes) -> Vec<SavedThread> {
        let record = &self.record;
        let mut threads = Vec::new();
        for (&id, thread) in &learned.threads {
            let place = thread.id_place;
            // SAFETY: the library has had the id written there, and the heap is never unmapped.
            let has_id = || unsafe { ptr::with_exposed_provenance::<usize>(place).read() } == id as usize;
            if !lock(&record.heap).range().contains(&place) || !has_id() {
                record.note_tie("moved the id of a thread");
            }
            threads.push(SavedThread {
                function: thread.routine.function as usize,
                argument: thread.routine.argument.addr(),
                id_place: place,
                least_stack: thread.least_stack,
                owner: record.owner_of(&thread.sub_heap),
            });
        }
        threads
    }

    /// # Safety
    /// Nothing writes to what the library has mapped, or to `given`.
    unsafe fn served_files(
        &self,
        learned: &Notes,
        given: &[&File],
    ) -> Result<(Vec<MappedFile>, Vec<ServedPart>)> {
        let mut files = Vec::new();
        let mut originals = Vec::new();
        for (index, file) in given.iter().enumerate() {
            if let Some(mapping) = identity_of(file).and_then(|identity| learned.files.get(&identity)) {
                files.push(MappedFile { index, address: mapping.start(), len: mapping.len() });
                originals.push(
                    Mapping::of_file(file, 0, mapping.len()).map_err(Error::while_trying("cannot map it"))?,
                );
            }
        }
        let describe = |address: usize, served: &Served| {
            let Served::Mapped(counted) = served else { return Ok(ServedPart::Copied { address }) };
            let file = files.iter().position(|file| file.address == counted.mapping.start());
            let file = file.ok_or_else(|| Error::unusable("a file that is mapped has been replaced"))?;
            Ok(ServedPart::Mapped { address, len: counted.len, file })
        };
        let served: Vec<_> =
            self.capsule.state.ledger.list_served(describe).into_iter().collect::<Result<_>>()?;
        for part in &served {
            // SAFETY: the part is mapped, and the caller's promise is the same.
            if unsafe { has_changed(part, &files, &originals) } {
                self.record.note_tie("written to a mapped file");
            }
        }
        Ok((files, served))
    }

    /// # Safety
    /// The library is at rest.
    unsafe fn write_heap(&mut self) -> Result<SavedHeap> {
        let heap = &mut *lock(&self.record.heap);
        let table = heap.units().as_ptr_range();
        // SAFETY: the blocks are mapped, a unit has no padding, and the lock keeps both as they are.
        let (blocks, units) = unsafe {
            (memory_at(&heap.range()), memory_at(&(table.start.expose_provenance()..table.end.addr())))
        };
        Ok(SavedHeap {
            blocks: self.writer.add(blocks)?,
            units: self.writer.add(units)?,
            live: [Owner::Capsule, Owner::Account].map(|owner| heap.live_bytes(owner)),
        })
    }

    /// Only a word that equals one of those few addresses counts. Others that look as if they led out of the site are
    /// padding, which may share its word with a live field.
    ///
    /// # Safety
    /// The library is at rest.
    unsafe fn outside_words(&self) -> Vec<OutsideWord> {
        let all = outside_addresses(self.capsule.console.as_ref().expect("a draft has a console"));
        let mut found = Vec::new();
        let mut search = |range: Range<usize>, wanted: &[usize]| {
            // SAFETY: the range is whole pages of the library's, which is at rest.
            let words =
                unsafe { memory_at::<usize>(&range) }.iter().zip(range.clone().step_by(size_of::<usize>()));
            for (word, address) in words.filter(|(word, _)| **word != 0) {
                let index = wanted.iter().position(|outside| outside == word);
                found.extend(index.map(|index| OutsideWord { address, index }));
            }
        };
        self.capsule.modules().flat_map(Module::writable_pages).for_each(|pages| search(pages, &all));
        // An object may have the locale, but none has a standard stream. Large blocks are data.
        let of_libc = addresses_kept_of_libc();
        lock(&self.record.heap).slabs().for_each(|slab| search(slab, &of_libc));
        // A relocation has written those, and will again.
        found.retain(|word| !self.capsule.modules().any(|module| module.is_sealed(word.address)));
        found
    }
}
