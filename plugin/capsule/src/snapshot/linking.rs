//! Linking a draft at its site, and linking the same libraries there again.

use super::build;
use super::contents::{Contents, LibraryFile, SavedModule, Target};
use super::record::Record;
use super::site;
use crate::error::{Error, Result};
use crate::loader::{Binder, Binding, Candidate, Linking, Placement, Relocator, Symbol};
use crate::observer::Observer;
use ebb_sys::arch::{self, Relocation};
use ebb_sys::memory::{Mapping, Protection};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

fn file_of(library: &Candidate) -> LibraryFile {
    let Candidate { head, metadata, .. } = library;
    LibraryFile { build: build::id_of(head), size: metadata.len(), modified: metadata.mtime() }
}

pub struct ToSave<'a> {
    record: &'a Record,
    /// What a restored capsule binds its imports with.
    usual_imports: &'a dyn Binder,
    pub modules: Vec<SavedModule>,
    /// The address of the stub for each name and version.
    stubs: BTreeMap<(CString, Option<CString>), usize>,
}

impl<'a> ToSave<'a> {
    pub fn new(record: &'a Record, usual_imports: &'a dyn Binder) -> Self {
        Self { record, usual_imports, modules: Vec::new(), stubs: BTreeMap::new() }
    }

    /// The stub for an import that is bound to `function`. `symbol` is its index in `module`.
    fn stub_for(&mut self, import: Symbol, (module, symbol): (usize, usize), function: usize) -> usize {
        let new_stub = || {
            let target = match self.usual_imports.binding(&import.name.to_string_lossy()) {
                Binding::Replaced(own) | Binding::Failing(own) => Target::own(own.addr()),
                Binding::Safe | Binding::Refused => Target::OfLibc { module, symbol },
            };
            self.record.add_stub(target, function)
        };
        *self
            .stubs
            .entry((import.name.into(), import.version_name().map(CString::from)))
            .or_insert_with(new_stub)
    }
}

impl Placement for ToSave<'_> {
    fn reserve(&mut self, library: &Candidate) -> Result<Mapping> {
        let address = self.record.site.take(library.len, library.align);
        self.modules.push(SavedModule { address, file: file_of(library), outward: Vec::new() });
        site::map(address, library.len, Protection::NONE, None)
    }
}

impl Linking for ToSave<'_> {
    /// Relocates as usual, and then goes over the words that have come to lead out of the site.
    unsafe fn relocate(&mut self, relocator: &mut Relocator, module: usize) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { relocator.relocate(module) }?;
        let importer = relocator.module(module);
        for (index, rela) in importer.dynamic().relocations.iter().enumerate() {
            let kind = arch::relocation(rela.kind);
            if matches!(kind, Ok(Relocation::Nothing | Relocation::Relative | Relocation::TlsOffset)) {
                continue;
            }
            let word = importer.writable_word(rela.address).expect("it has just been written");
            // SAFETY: the word is in a writable segment of a module that nothing is using.
            let value = unsafe { word.read_unaligned() };
            if value == 0 || self.record.is_inside(value) {
                continue;
            }
            let symbol = relocator.symbol(module, rela.symbol)?;
            if symbol.is_function && !symbol.is_defined && relocator.import(symbol).ok() == Some(value) {
                // An imported function, whose address the library may copy.
                let stub = self.stub_for(symbol, (module, rela.symbol), value);
                // SAFETY: the word is writable, and the stub does what the function does.
                unsafe { word.write_unaligned(stub) };
            } else if symbol.is_function || symbol.is_indirect || kind == Ok(Relocation::Indirect) {
                // A function too, but with an offset or from a resolver, so that no stub can stand for it.
                self.record.note_tie("taken the address of a function in an unusual way");
            } else {
                // A variable of libc's, or what leads to a thread-local.
                self.modules[module].outward.push(index);
            }
        }
        Ok(())
    }
}

pub struct FromSaved<'a> {
    pub contents: &'a Contents,
    pub file: &'a File,
    /// How many modules have been given their place.
    pub placed: usize,
}

impl Placement for FromSaved<'_> {
    fn reserve(&mut self, library: &Candidate) -> Result<Mapping> {
        let saved = self.contents.modules.get(self.placed).filter(|saved| saved.file == file_of(library));
        let saved = saved.ok_or_else(|| Error::outdated("it was made with another build of this library"))?;
        self.placed += 1;
        site::map(saved.address, library.len, Protection::NONE, None)
    }

    fn saved_segment(&self, address: usize) -> Option<(&File, u64)> {
        let segment = self.contents.segments.iter().find(|segment| segment.address == address)?;
        Some((self.file, segment.offset))
    }
}

impl Linking for FromSaved<'_> {
    unsafe fn relocate(&mut self, relocator: &mut Relocator, module: usize) -> Result<()> {
        if self.placed != self.contents.modules.len() {
            return Err(Error::outdated("it was made with more libraries"));
        }
        let dynamic = relocator.module(module).dynamic();
        let outward =
            self.contents.modules[module].outward.iter().filter_map(|&index| dynamic.relocations.get(index));
        // SAFETY: the caller's promise is the same.
        unsafe { relocator.apply(module, outward, &mut []) }
    }
}
