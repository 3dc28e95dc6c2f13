//! The private linker. The system linker never hears of what it loads, so nothing can pin those libraries,
//! and they cannot clash with the host's.
//!
//! A symbol is looked for in the private modules in breadth-first order, then among the capsule's own
//! versions of libc functions (`imports`), then in the host's libc.

mod cache;
mod elf;
mod module;
mod search;
pub(super) mod system;

pub use module::Module;
pub use search::{system_folders, system_libraries};
pub use system::own_thread_locals;

use super::locals::{Index, Place};
use super::{Capsule, arch, imports};
use crate::error::{Result, bail, error};
use elf::{Name, Symbol};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{iter, ptr};

const MOST_MODULES: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub enum Relocation {
    Nothing,
    Relative,
    Address,
    Indirect,
    TlsModule,
    TlsOffset,
    TlsDescriptor,
}

/// A library with its private dependencies, linked.
pub struct Image {
    pub modules: Vec<Module>,
    /// Indices of `modules`, dependencies first.
    order: Vec<usize>,
    /// The arguments of TLS descriptors, which point to them.
    #[expect(clippy::vec_box)]
    descriptors: Vec<Box<Index>>,
    system: system::System,
}

/// What is known of symbols while linking.
#[derive(Default)]
struct Resolved {
    /// Addresses by the present module's symbol index.
    by_index: Vec<Option<usize>>,
    imports: BTreeMap<(&'static CStr, Option<&'static CStr>), usize>,
}

impl Image {
    /// Links `library` and gives the address of its symbol `entry`. No constructor runs.
    pub fn link(library: &Path, entry: &str, capsule: &Capsule) -> Result<(Self, *const c_void)> {
        let root = Module::map(library)?;
        let c_entry = CString::new(entry).unwrap_or_default();
        let Some(symbol) = root.dynamic.find(&Name::new(&c_entry), None) else {
            bail!(EBB_RUNTIME_UNAVAILABLE, "it is some other library: it does not export {entry}");
        };
        let entry = root.base().wrapping_add(symbol.value) as *const c_void;
        let mut image =
            Self { modules: vec![root], order: vec![], descriptors: vec![], system: Default::default() };
        image.load_dependencies()?;

        let mut end = 0usize;
        for module in &mut image.modules {
            let tls = module.headers.thread_locals.unwrap_or_default();
            let offset = end.next_multiple_of(tls.align.max(1));
            *module.place = Place { offset, capsule: ptr::from_ref(capsule) as usize };
            end = offset + tls.size;
        }
        let mut resolved = Resolved::default();
        for index in image.order.clone() {
            let module = &image.modules[index];
            let descriptors =
                image.relocate(module, &mut resolved).and_then(|made| module.seal().map(|()| made));
            let descriptors = descriptors
                .map_err(|error| if index == 0 { error } else { error.about(module.path.display()) })?;
            image.descriptors.extend(descriptors);
        }
        Ok((image, entry))
    }

    fn load_dependencies(&mut self) -> Result<()> {
        let (mut needs, mut needed_by) = (Vec::new(), vec![None]);
        while let Some(user) = self.modules.get(needs.len()) {
            let (index, names) = (needs.len(), user.dynamic.needed.clone());
            let mut own = Vec::new();
            for name in names {
                if system::is_part_of_libc(name) {
                    self.system.open(name).map_err(|cause| error!(EBB_RUNTIME_UNAVAILABLE, "{cause}"))?;
                    continue;
                }
                let is_it = |module: &Module| {
                    module.dynamic.soname == Some(name)
                        || module.path.file_name().is_some_and(|file| file.as_bytes() == name.to_bytes())
                };
                if let Some(loaded) = self.modules.iter().position(is_it) {
                    own.push(loaded);
                    continue;
                }
                let users: Vec<_> =
                    iter::successors(Some(index), |&i| needed_by[i]).map(|i| &self.modules[i]).collect();
                let Some(path) = search::find(name, &users) else {
                    let user = users[0].path.display();
                    bail!(
                        EBB_RUNTIME_UNAVAILABLE,
                        "cannot find {name:?}, which {user} needs; install it or set LD_LIBRARY_PATH"
                    );
                };
                if self.modules.len() == MOST_MODULES {
                    bail!(EBB_RUNTIME_UNAVAILABLE, "it needs more than {MOST_MODULES} libraries");
                }
                own.push(self.modules.len());
                needed_by.push(Some(index));
                self.modules.push(Module::map(&path).map_err(|error| error.about(path.display()))?);
            }
            needs.push(own);
        }
        fn visit(index: usize, needs: &mut [Option<Vec<usize>>], order: &mut Vec<usize>) {
            if let Some(own) = needs[index].take() {
                own.into_iter().for_each(|needed| visit(needed, needs, order));
                order.push(index);
            }
        }
        visit(0, &mut needs.into_iter().map(Some).collect::<Vec<_>>(), &mut self.order);
        Ok(())
    }

    /// The private definition that `symbol` of `user` refers to.
    fn definition<'a>(
        &'a self,
        user: &'a Module,
        symbol: Symbol<'static>,
    ) -> Option<(&'a Module, Symbol<'static>)> {
        if symbol.defined && symbol.local {
            return Some((user, symbol));
        }
        let (name, version) = (Name::new(symbol.name), symbol.version.map(|version| version.name));
        self.modules.iter().find_map(|module| match symbol.defined && ptr::eq(module, user) {
            true => Some((module, symbol)),
            false => Some((module, module.dynamic.find(&name, version)?)),
        })
    }

    fn address(&self, user: &Module, symbol: Symbol<'static>, resolved: &mut Resolved) -> Result<usize> {
        if let Some((module, found)) = self.definition(user, symbol) {
            let address = found.value.wrapping_add(if found.absolute { 0 } else { module.base() });
            // SAFETY: dependencies are relocated first, and a module's own relative relocations come first.
            return Ok(if found.indirect { unsafe { arch::resolve_indirect(address) } } else { address });
        }
        let version = symbol.version.map(|version| version.name);
        if let Some(&address) = resolved.imports.get(&(symbol.name, version)) {
            return Ok(address);
        }
        // What a private library lacks must not come from the host's copy of that library.
        let file = symbol.version.and_then(|version| version.file);
        let from_libc = file.is_none_or(system::is_part_of_libc);
        let name = symbol.name.to_string_lossy();
        let address = match imports::classify(&name) {
            imports::Class::Replaced(address) => Some(address),
            imports::Class::Safe if from_libc => self.system.find(symbol.name, version),
            imports::Class::Unknown if from_libc && !(symbol.weak && version.is_none()) => {
                let found = self.system.find(symbol.name, version);
                found.inspect(|_| {
                    let user = user.path.display();
                    tracing::warn!("unreviewed import {name} in {user}: what it leaves in the process may outlive shutdown");
                })
            }
            _ => None,
        };
        match address {
            Some(address) => Ok(*resolved.imports.entry((symbol.name, version)).or_insert(address)),
            None if symbol.weak => Ok(0),
            None => Err(unresolved(&symbol)),
        }
    }

    #[expect(clippy::vec_box)]
    fn relocate(&self, module: &Module, resolved: &mut Resolved) -> Result<Vec<Box<Index>>> {
        let (base, dynamic) = (module.base(), &module.dynamic);
        let corrupt =
            || error!(EBB_RUNTIME_UNAVAILABLE, "the library is corrupt: a relocation has a bad symbol");
        let writable: Vec<_> = module.headers.loads.iter().filter(|load| load.writable).collect();
        let slot = |address: usize| match writable.iter().any(|load| load.holds(address, 8)) {
            true => Ok((base + address) as *mut usize),
            false => Err(error!(
                EBB_RUNTIME_UNAVAILABLE,
                "it relocates read-only memory at {address:#x}; build it with -fPIC"
            )),
        };
        // SAFETY: `slot` gives only words in the module's writable segments.
        let write = |address, value| slot(address).map(|slot| unsafe { slot.write_unaligned(value) });
        for address in dynamic.packed_relocations() {
            // SAFETY: as above.
            write(address, unsafe { slot(address)?.read_unaligned() }.wrapping_add(base))?;
        }

        resolved.by_index = vec![None; dynamic.symbol_count()];
        let (mut descriptors, mut indirect) = (Vec::new(), Vec::new());
        for (address, kind, index, addend) in dynamic.relocations.into_iter().flatten().map(elf::unpack) {
            let relocation = arch::relocation(kind).map_err(|name| {
                error!(
                    EBB_RUNTIME_UNAVAILABLE,
                    "it has a relocation of type {kind} ({name}), which Ebb cannot apply"
                )
            })?;
            let thread_local = || -> Result<Index> {
                let symbol = dynamic.symbol(index).ok_or_else(corrupt)?;
                let found = if index == 0 { Some((module, symbol)) } else { self.definition(module, symbol) };
                let (owner, found) = found.ok_or_else(|| unresolved(&symbol))?;
                Ok(Index {
                    place: &raw const *owner.place as usize,
                    offset: found.value.wrapping_add(addend),
                })
            };
            match relocation {
                Relocation::Nothing => {}
                Relocation::Relative => write(address, base.wrapping_add(addend))?,
                Relocation::Indirect => indirect.push((address, base.wrapping_add(addend))),
                Relocation::Address => {
                    let target = match *resolved.by_index.get(index).ok_or_else(corrupt)? {
                        Some(target) => target,
                        None if index == 0 => 0,
                        None => self.address(module, dynamic.symbol(index).ok_or_else(corrupt)?, resolved)?,
                    };
                    resolved.by_index[index] = Some(target);
                    write(address, target.wrapping_add(addend))?;
                }
                Relocation::TlsModule => write(address, thread_local()?.place)?,
                Relocation::TlsOffset => write(address, thread_local()?.offset)?,
                Relocation::TlsDescriptor => {
                    let argument = Box::new(thread_local()?);
                    write(address, arch::tls_descriptor as *const () as usize)?;
                    write(address + 8, &raw const *argument as usize)?;
                    descriptors.push(argument);
                }
            }
        }
        for (address, resolver) in indirect {
            // SAFETY: the rest of the module is relocated by now.
            write(address, unsafe { arch::resolve_indirect(resolver) })?;
        }
        Ok(descriptors)
    }

    /// # Safety
    /// Called once, inside the capsule.
    pub unsafe fn construct(&self) {
        // SAFETY: `order` has dependencies first.
        self.order.iter().for_each(|&index| unsafe { self.modules[index].construct() });
    }

    /// # Safety
    /// Called once, after `construct`, inside the capsule. The code is never called again.
    pub unsafe fn destruct(&self) {
        // SAFETY: reversed, `order` has users first.
        self.order.iter().rev().for_each(|&index| unsafe { self.modules[index].destruct() });
    }
}

fn unresolved(symbol: &Symbol) -> crate::error::Error {
    let name = symbol.name.to_string_lossy();
    match symbol
        .version
        .and_then(|version| Some((version.name.to_string_lossy(), version.file?.to_string_lossy())))
    {
        Some((version, file)) => {
            error!(
                EBB_RUNTIME_UNAVAILABLE,
                "it imports {name}@{version}, which this system's {file} is too old to have"
            )
        }
        None => error!(EBB_RUNTIME_UNAVAILABLE, "it imports {name}, which no library defines"),
    }
}
