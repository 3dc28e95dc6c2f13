//! A library together with its private dependencies.

use super::elf::Name;
use super::module::Module;
use super::relocate::{Binder, Relocator, TlsArguments};
use super::search;
use crate::error::{Error, Result};
use ebb_sys::linker::{LibcPart, Library};
use std::alloc::Layout;
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{iter, ptr};

const MOST_MODULES: usize = 256;

pub struct Image {
    /// In breadth-first order, from the library itself.
    modules: Vec<Module>,
    /// Indices of `modules`, with dependencies before their importers.
    start_order: Vec<usize>,
    /// A thread has one block for the thread-locals of all modules. This is where each one's are in it.
    thread_local_offsets: Vec<usize>,
    thread_local_layout: Layout,
    entry_offset: usize,
    /// The parts of libc that the host may not have loaded.
    libc_parts: Vec<Library>,
}

impl Image {
    /// Maps `library`, which must export `entry`, and all that it needs. None of their code runs.
    pub fn map(library: &Path, entry: &CStr) -> Result<Self> {
        let root = Module::map(library)?;
        let Some(entry_offset) = root.dynamic().find(&Name::new(entry), None).map(|symbol| symbol.value)
        else {
            let entry = entry.to_string_lossy();
            return Err(Error::unusable(format!("it is some other library: it does not export {entry}")));
        };
        let mut graph =
            Graph { modules: vec![root], mapped_for: vec![None], needs: vec![], libc_parts: vec![] };
        graph.map_dependencies()?;
        let start_order = graph.dependencies_first();
        let Graph { modules, libc_parts, .. } = graph;

        let mut thread_local_layout = Layout::new::<()>();
        let mut thread_local_offsets = Vec::new();
        for module in &modules {
            let own = module
                .thread_locals()
                .map_or(Ok(Layout::new::<()>()), |tls| Layout::from_size_align(tls.size, tls.align));
            let (extended, offset) = own
                .and_then(|own| thread_local_layout.extend(own))
                .map_err(|_| Error::unusable("its thread-locals are too large"))?;
            thread_local_layout = extended;
            thread_local_offsets.push(offset);
        }
        Ok(Self { modules, start_order, thread_local_offsets, thread_local_layout, entry_offset, libc_parts })
    }

    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    pub fn entry(&self) -> *const c_void {
        ptr::with_exposed_provenance(self.modules[0].base().wrapping_add(self.entry_offset))
    }

    pub fn thread_local_layout(&self) -> Layout {
        self.thread_local_layout
    }

    /// What a thread's block starts as, by offset. The rest of it is zeros.
    pub fn thread_local_templates(&self) -> impl Iterator<Item = (usize, &[u8])> {
        iter::zip(
            self.thread_local_offsets.iter().copied(),
            self.modules.iter().map(Module::thread_local_template),
        )
    }

    /// Binds every module. The result must be kept for as long as their code may run.
    ///
    /// # Safety
    /// This is done once, before any other use of the modules. Their indirect functions are sound to call.
    pub unsafe fn relocate(&self, binder: &impl Binder) -> Result<TlsArguments> {
        let mut relocator =
            Relocator::new(&self.modules, &self.thread_local_offsets, &self.libc_parts, binder);
        for &index in &self.start_order {
            let module = &self.modules[index];
            // SAFETY: the module is not in use, and `start_order` has put its dependencies before it.
            let relocated = unsafe { relocator.relocate(index) }.and_then(|()| module.seal());
            relocated
                .map_err(|error| if index == 0 { error } else { error.about(module.path().display()) })?;
        }
        Ok(relocator.into_tls_arguments())
    }

    /// # Safety
    /// This is done once, after `relocate`, by a thread that is in the capsule.
    pub unsafe fn construct(&self) {
        for &index in &self.start_order {
            // SAFETY: the module is relocated, and `start_order` has put its dependencies before it.
            unsafe { self.modules[index].construct() };
        }
    }

    /// # Safety
    /// This is done once, after `construct`, by a thread that is in the capsule.
    pub unsafe fn destruct(&self) {
        for &index in self.start_order.iter().rev() {
            // SAFETY: the module is constructed, and in reverse its users have come before it.
            unsafe { self.modules[index].destruct() };
        }
    }
}

/// Which module needs which. Modules are named by their indices.
struct Graph {
    modules: Vec<Module>,
    /// For each module, the one that caused it to be mapped.
    mapped_for: Vec<Option<usize>>,
    /// For each module whose dependencies have been mapped, those.
    needs: Vec<Vec<usize>>,
    libc_parts: Vec<Library>,
}

impl Graph {
    fn map_dependencies(&mut self) -> Result<()> {
        while self.needs.len() < self.modules.len() {
            let importer = self.needs.len();
            let names: Vec<CString> =
                self.modules[importer].dynamic().needed.iter().map(|&name| name.into()).collect();
            let mut needs = Vec::new();
            for name in &names {
                match LibcPart::of(name) {
                    None => needs.push(self.find_or_map(name, importer)?),
                    Some(LibcPart::AlwaysLoaded) => {}
                    Some(LibcPart::LoadedOnDemand) => {
                        // SAFETY: libc's own libraries are safe to load and unload.
                        let part = unsafe { Library::open(name) };
                        self.libc_parts.push(part.map_err(|cause| Error::unusable(cause.to_string()))?);
                    }
                }
            }
            self.needs.push(needs);
        }
        Ok(())
    }

    fn find_or_map(&mut self, name: &CStr, importer: usize) -> Result<usize> {
        let has_name = |module: &Module| {
            module.dynamic().soname == Some(name)
                || module.path().file_name().is_some_and(|file| file.as_bytes() == name.to_bytes())
        };
        if let Some(mapped) = self.modules.iter().position(has_name) {
            return Ok(mapped);
        }
        let importers = iter::successors(Some(importer), |&index| self.mapped_for[index]);
        let importers: Vec<_> = importers.map(|index| &self.modules[index]).collect();
        let Some(path) = search::find(name, &importers) else {
            let importer = importers[0].path().display();
            return Err(Error::unusable(format!(
                "cannot find {name:?}, which {importer} needs; install it or set LD_LIBRARY_PATH"
            )));
        };
        if self.modules.len() == MOST_MODULES {
            return Err(Error::unusable(format!("it needs more than {MOST_MODULES} libraries")));
        }
        self.modules.push(Module::map(&path).map_err(|error| error.about(path.display()))?);
        self.mapped_for.push(Some(importer));
        Ok(self.modules.len() - 1)
    }

    /// Every module after those that it needs, as far as cycles allow.
    fn dependencies_first(&self) -> Vec<usize> {
        fn visit(index: usize, needs: &[Vec<usize>], is_seen: &mut [bool], order: &mut Vec<usize>) {
            if is_seen[index] {
                return;
            }
            is_seen[index] = true;
            for &needed in &needs[index] {
                visit(needed, needs, is_seen, order);
            }
            order.push(index);
        }
        let mut order = Vec::new();
        visit(0, &self.needs, &mut vec![false; self.needs.len()], &mut order);
        order
    }
}
