//! Images: a library together with its private dependencies. A capsule has one to begin with, and may be given
//! more, which share the modules that are there.

use super::graph::{Graph, Supply};
use super::module::{Module, ModuleId};
use super::placement::{Anywhere, Placement};
use super::relocate::{Binder, Relocator, TlsArguments};
use super::search;
use crate::error::{Error, Result};
use ebb_guest::{AppendList, lock};
use ebb_sys::linker::Library;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// How an image is linked: where its modules go, and how each is then relocated.
pub trait Linking: Placement {
    /// # Safety
    /// As for [`Relocator::relocate`].
    unsafe fn relocate(&mut self, relocator: &mut Relocator, module: usize) -> Result<()>;
}

impl Linking for Anywhere {
    unsafe fn relocate(&mut self, relocator: &mut Relocator, module: usize) -> Result<()> {
        // SAFETY: the caller's promise is the same.
        unsafe { relocator.relocate(module) }
    }
}

pub struct Image {
    name: CString,
    root: Arc<Module>,
    /// Those that no earlier image has, in breadth-first order.
    own_modules: Vec<Arc<Module>>,
    /// The same, with dependencies before their importers.
    start_order: Vec<Arc<Module>>,
    is_constructed: AtomicBool,
    // The modules point into these two.
    _tls_arguments: TlsArguments,
    libc_parts: Vec<Library>,
}

impl Image {
    /// Binds the modules of `graph` that are new.
    ///
    /// # Safety
    /// Nothing uses the new modules, the others are relocated, and their indirect functions are sound to call.
    unsafe fn relocate(
        graph: Graph,
        is_new: impl Fn(&Module) -> bool,
        binder: &dyn Binder,
        linking: &mut dyn Linking,
    ) -> Result<Self> {
        let open = |name: &CString| {
            // SAFETY: libc's own libraries are safe to load and unload.
            unsafe { Library::open(name) }.map_err(|cause| Error::unusable(cause.to_string()))
        };
        let libc_parts: Vec<_> = graph.libc_parts.iter().map(open).collect::<Result<_>>()?;
        let mut relocator = Relocator::new(&graph.modules, &libc_parts, binder);
        let mut start_order = Vec::new();
        for index in graph.dependencies_first().into_iter().filter(|&index| is_new(&graph.modules[index])) {
            let module = &graph.modules[index];
            // SAFETY: the module is not in use, and its dependencies have come before it.
            let relocated = unsafe { linking.relocate(&mut relocator, index) }.and_then(|()| module.seal());
            relocated
                .map_err(|error| if index == 0 { error } else { error.about(module.path().display()) })?;
            start_order.push(module.clone());
        }
        let root = graph.modules[0].clone();
        let name = format!("{} (module {})", root.path().display(), root.id.number);
        Ok(Self {
            name: CString::new(name).unwrap_or_default(),
            root,
            own_modules: graph.modules.iter().filter(|module| is_new(module)).cloned().collect(),
            start_order,
            is_constructed: false.into(),
            _tls_arguments: relocator.into_tls_arguments(),
            libc_parts,
        })
    }

    /// What `dlopen` knows it by. Its path alone may have come to mean another file.
    pub fn name(&self) -> &CStr {
        &self.name
    }

    /// The library itself.
    pub fn root(&self) -> &Module {
        &self.root
    }

    /// The modules that no earlier image has.
    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.own_modules.iter().map(|module| &**module)
    }

    /// The parts of libc that it has had loaded.
    pub fn libc_parts(&self) -> &[Library] {
        &self.libc_parts
    }

    pub fn is_constructed(&self) -> bool {
        self.is_constructed.load(Relaxed)
    }

    pub fn has_live_code_at(&self, address: usize) -> bool {
        self.is_constructed() && self.own_modules.iter().any(|module| module.has_code_at(address))
    }

    /// # Safety
    /// This is done once, by a thread that is in the capsule.
    pub unsafe fn construct(&self) {
        for module in &self.start_order {
            // SAFETY: the module is relocated, and its dependencies have come before it.
            unsafe { module.construct() };
        }
        self.is_constructed.store(true, Relaxed);
    }

    /// # Safety
    /// Its modules' variables are as their constructors have left them.
    pub unsafe fn assume_constructed(&self) {
        self.is_constructed.store(true, Relaxed);
    }

    /// Does nothing unless it is constructed.
    ///
    /// # Safety
    /// The thread is in the capsule, no other is destructing the image, and nothing uses it afterwards.
    pub unsafe fn destruct(&self) {
        if self.is_constructed() {
            for module in self.start_order.iter().rev() {
                // SAFETY: the module is constructed, and in reverse its users have come before it.
                unsafe { module.destruct() };
            }
            self.is_constructed.store(false, Relaxed);
        }
    }
}

/// A capsule's images. An unwinder can read them at any moment.
#[derive(Default)]
pub struct Images {
    list: AppendList<Image>,
    /// It is locked for as long as an image is being linked and constructed.
    next_id: Mutex<ModuleId>,
}

impl Images {
    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &Image> {
        self.list.iter()
    }

    pub fn first(&self) -> &Image {
        self.iter().next().expect("a capsule has an image before any of its code runs")
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.shared_modules().map(|module| &**module)
    }

    fn shared_modules(&self) -> impl Iterator<Item = &Arc<Module>> {
        self.iter().flat_map(|image| &image.own_modules)
    }

    /// Links the first image, and leaves it to be constructed.
    ///
    /// # Safety
    /// There is none yet. `owner` is the address of the state that holds `self`, and the thread is in that
    /// capsule. The indirect functions of the library and its dependencies are sound to call.
    pub unsafe fn link_first(
        &self,
        owner: usize,
        library: &Path,
        entry: &CStr,
        binder: &dyn Binder,
        linking: &mut dyn Linking,
    ) -> Result<()> {
        let next_id = &mut *lock(&self.next_id);
        next_id.owner = owner;
        let graph =
            Graph::map(library, entry, &mut Supply { linked: Vec::new(), next_id, placement: linking })?;
        // SAFETY: every module is new, and the caller vouches for their code.
        self.list.push(unsafe { Image::relocate(graph, |_| true, binder, linking) }?);
        Ok(())
    }

    /// Links and constructs the library that `dlopen` would find by `name`, unless it is here already.
    ///
    /// # Safety
    /// The thread is in the capsule, whose first image is constructed. The code of the library and its
    /// dependencies is sound to run.
    pub unsafe fn add(&self, name: &CStr, entry: &CStr, binder: &dyn Binder) -> Result<&Image> {
        let path =
            search::find(name, &[self.first().root()]).ok_or_else(|| Error::unusable("cannot find it"))?;
        let next_id = &mut *lock(&self.next_id);
        let first_new = next_id.number;
        let is_new = |module: &Module| module.id.number >= first_new;
        let linked = self.shared_modules().collect();
        let graph = Graph::map(&path, entry, &mut Supply { linked, next_id, placement: &mut Anywhere })?;
        if let Some(image) = self.iter().find(|image| Arc::ptr_eq(&image.root, &graph.modules[0])) {
            return Ok(image);
        }
        // SAFETY: nobody else has seen the new modules, and the caller vouches for their code.
        let image = unsafe { Image::relocate(graph, is_new, binder, &mut Anywhere) }?;
        // The host may share state with such a module, which a second copy would not have.
        let is_the_hosts = |module: &&Arc<Module>| Library::already_loaded(module.c_path()).is_some();
        if let Some(module) = image.own_modules.iter().find(is_the_hosts) {
            return Err(Error::unusable(format!(
                "the process has already loaded {}",
                module.path().display()
            )));
        }
        let image = self.list.push(image);
        // SAFETY: the image is new, and the thread is in its capsule.
        unsafe { image.construct() };
        Ok(image)
    }
}
