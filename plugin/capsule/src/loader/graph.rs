//! Mapping a library and all that it needs, and the order in which to start them.
#![forbid(unsafe_code)]

use super::module::{Module, ModuleId};
use super::placement::Placement;
use super::search;
use crate::error::{Error, Result};
use ebb_sys::library_file::LibraryFile;
use ebb_sys::linker::LibcPart;
use std::ffi::{CStr, CString};
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

const MOST_MODULES: usize = 256;

/// Which module needs which. Modules are named by their indices.
pub struct Graph {
    /// In breadth-first order, from the library itself. Some may have been linked before.
    pub modules: Vec<Arc<Module>>,
    /// The parts of libc that they need, and that the host may not have loaded.
    pub libc_parts: Vec<CString>,
    /// For each module, the one that first needed it.
    needed_by: Vec<Option<usize>>,
    /// For each module whose dependencies have been found, those.
    needs: Vec<Vec<usize>>,
}

/// Where modules come from.
pub struct Supply<'a> {
    /// Those that the capsule has linked before, which are used again.
    pub linked: Vec<&'a Arc<Module>>,
    /// For the next one that is mapped.
    pub next_id: &'a mut ModuleId,
    pub placement: &'a mut dyn Placement,
}

impl Supply<'_> {
    fn module_at(&mut self, path: &Path) -> Result<Arc<Module>> {
        let file = LibraryFile::open(path).map_err(Error::while_trying("cannot open it"))?;
        if let Some(&linked) = self.linked.iter().find(|module| module.is_mapped_from(&file)) {
            return Ok(linked.clone());
        }
        let id = *self.next_id;
        self.next_id.number += 1;
        Module::map(path, &file, id, self.placement).map(Arc::new)
    }
}

fn is_called(module: &Module, name: &CStr) -> bool {
    module.dynamic().soname == Some(name)
        || module.path().file_name().is_some_and(|file| file.as_bytes() == name.to_bytes())
}

impl Graph {
    /// Maps `library`, which must export `entry`, and all that it needs. None of their code runs.
    pub fn map(library: &Path, entry: &CStr, supply: &mut Supply) -> Result<Self> {
        let root = supply.module_at(library)?;
        if root.export(entry).is_none() {
            let entry = entry.to_string_lossy();
            return Err(Error::unusable(format!("it is some other library: it does not export {entry}")));
        }
        let mut graph =
            Self { modules: vec![root], libc_parts: vec![], needed_by: vec![None], needs: vec![] };
        while let Some(importer) = graph.modules.get(graph.needs.len()).cloned() {
            let mut needs = Vec::new();
            for &name in &importer.dynamic().needed {
                match LibcPart::of(name) {
                    None => needs.push(graph.find_or_add(name, graph.needs.len(), supply)?),
                    Some(LibcPart::NeverOpened) => {}
                    Some(LibcPart::Opened) if graph.libc_parts.iter().any(|part| **part == *name) => {}
                    Some(LibcPart::Opened) => graph.libc_parts.push(name.into()),
                }
            }
            graph.needs.push(needs);
        }
        Ok(graph)
    }

    fn find_or_add(&mut self, name: &CStr, importer: usize, supply: &mut Supply) -> Result<usize> {
        if let Some(index) = self.modules.iter().position(|module| is_called(module, name)) {
            return Ok(index);
        }
        if self.modules.len() == MOST_MODULES {
            return Err(Error::unusable(format!("it needs more than {MOST_MODULES} libraries")));
        }
        let module = match supply.linked.iter().find(|module| is_called(module, name)) {
            Some(&linked) => linked.clone(),
            None => self.search(name, importer, supply)?,
        };
        self.modules.push(module);
        self.needed_by.push(Some(importer));
        Ok(self.modules.len() - 1)
    }

    fn search(&self, name: &CStr, importer: usize, supply: &mut Supply) -> Result<Arc<Module>> {
        let importers = iter::successors(Some(importer), |&index| self.needed_by[index]);
        let importers: Vec<_> = importers.map(|index| &*self.modules[index]).collect();
        let Some(path) = search::find(name, &importers) else {
            let importer = importers[0].path().display();
            return Err(Error::unusable(format!(
                "cannot find {name:?}, which {importer} needs; install it or set LD_LIBRARY_PATH"
            )));
        };
        supply.module_at(&path).map_err(|error| error.about(path.display()))
    }

    /// Every module after those that it needs, as far as cycles allow.
    pub fn dependencies_first(&self) -> Vec<usize> {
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
