//! Resolves the symbols of mapped modules, and applies their relocations.

use super::elf::{self, Name, Symbol};
use super::module::Module;
use crate::error::{Error, Result};
use ebb_sys::arch::{self, Relocation};
use ebb_sys::linker::{self, LibcPart, Library};
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ptr;
use std::sync::Arc;

/// What to do with an import that no private module defines.
pub enum Binding {
    /// Bind it to this address, which does what libc's would.
    Replaced(*const ()),
    /// Bind it to this address, which only fails. A library that depends on the call's success will not work.
    Failing(*const ()),
    /// Bind it to the host's libc.
    Safe,
    /// It could harm the capsule or the host, or nobody has decided. A weak import is left null, and any other
    /// is an error.
    Refused,
}

/// The layer above, which stands between the modules and libc.
pub trait Binder {
    /// What to do with the import `name`.
    fn binding(&self, name: &str) -> Binding;
    /// The function of every TLS descriptor. Its argument is a `TlsIndex`.
    fn tls_descriptor_function(&self) -> unsafe extern "C" fn();
    /// The replacement that `name` is bound to even if a module defines it.
    fn interposed(&self, _name: &CStr) -> Option<*const ()> {
        None
    }
    /// Whether to refuse the library if the host defines the hook `name`. Otherwise the import is left null. A hook
    /// is imported weakly and with no version, so that a host may supply it.
    fn refuses_hook(&self, _name: &str) -> bool {
        false
    }
}

/// The argument of `__tls_get_addr` and of a TLS descriptor.
#[repr(C)]
pub struct TlsIndex {
    /// The address of the `Module` that defines the variable.
    pub module: usize,
    /// Where the variable is among the module's thread-locals.
    pub offset: usize,
}

/// The arguments that TLS descriptors point to. Each is boxed, as it must stay where it is while the list grows.
pub type TlsArguments = Vec<Box<TlsIndex>>;

/// A private definition of a symbol.
struct Definition<'a> {
    /// The index of its module.
    module: usize,
    symbol: Symbol<'a>,
}

pub struct Relocator<'a> {
    modules: &'a [Arc<Module>],
    libc_parts: &'a [Library],
    binder: &'a dyn Binder,
    /// The addresses of the imports so far, by name and version.
    imports: BTreeMap<(&'a CStr, Option<&'a CStr>), usize>,
    tls_arguments: TlsArguments,
}

impl<'a> Relocator<'a> {
    pub fn new(modules: &'a [Arc<Module>], libc_parts: &'a [Library], binder: &'a dyn Binder) -> Self {
        Self { modules, libc_parts, binder, imports: BTreeMap::new(), tls_arguments: Vec::new() }
    }

    pub fn into_tls_arguments(self) -> TlsArguments {
        self.tls_arguments
    }

    pub fn module(&self, index: usize) -> &'a Module {
        &self.modules[index]
    }

    /// Applies all relocations of the module with the index `importer`.
    ///
    /// # Safety
    /// Nothing is using that module, the ones that it needs are relocated, and their indirect functions are
    /// sound to call.
    pub unsafe fn relocate(&mut self, importer: usize) -> Result<()> {
        let module = self.module(importer);
        for address in module.dynamic().relocations.relative_addresses() {
            let word = module.writable_word(address).ok_or_else(|| read_only(address))?;
            // SAFETY: the word is in a writable segment of a module that nothing is using.
            unsafe { word.write_unaligned(word.read_unaligned().wrapping_add(module.base())) };
        }
        // Many relocations name the same symbol.
        let mut addresses = vec![None; module.dynamic().symbol_count()];
        // SAFETY: the caller's promise is the same.
        unsafe { self.apply(importer, module.dynamic().relocations.iter(), &mut addresses) }
    }

    /// Applies some relocations of the module `importer`. `addresses` remembers those of as many of its symbols as it has
    /// room for.
    ///
    /// # Safety
    /// As for [`relocate`](Self::relocate).
    pub unsafe fn apply(
        &mut self,
        importer: usize,
        relocations: impl Iterator<Item = elf::Rela>,
        addresses: &mut [Option<usize>],
    ) -> Result<()> {
        let module = self.module(importer);
        let base = module.base();
        let word = |address: usize| module.writable_word(address).ok_or_else(|| read_only(address));
        // SAFETY: the word is in a writable segment of a module that nothing is using.
        let write = |address, value| word(address).map(|word| unsafe { word.write_unaligned(value) });

        let mut indirect = Vec::new();
        for rela in relocations {
            match arch::relocation(rela.kind).map_err(|name| unsupported(rela.kind.0, name))? {
                Relocation::Nothing => {}
                Relocation::Relative => write(rela.address, base.wrapping_add(rela.addend))?,
                Relocation::Indirect => indirect.push(rela),
                kind @ (Relocation::Address | Relocation::BareAddress) => {
                    let mut unremembered = None;
                    let known = addresses.get_mut(rela.symbol).unwrap_or(&mut unremembered);
                    let target = match *known {
                        Some(target) => target,
                        // SAFETY: what the module needs is relocated, and a link editor puts its own relative
                        // relocations before these.
                        None => *known.insert(unsafe { self.address_of(importer, rela.symbol) }?),
                    };
                    let addend = if kind == Relocation::Address { rela.addend } else { 0 };
                    write(rela.address, target.wrapping_add(addend))?;
                }
                Relocation::TlsModule => write(rela.address, self.tls_index(importer, &rela)?.module)?,
                Relocation::TlsOffset => write(rela.address, self.tls_index(importer, &rela)?.offset)?,
                Relocation::TlsDescriptor => {
                    let argument = Box::new(self.tls_index(importer, &rela)?);
                    write(rela.address, self.binder.tls_descriptor_function() as usize)?;
                    write(rela.address + size_of::<usize>(), ptr::from_ref(&*argument).expose_provenance())?;
                    self.tls_arguments.push(argument);
                }
            }
        }
        for rela in indirect {
            // SAFETY: the relocation names an indirect function, and the rest of its module is relocated by now.
            write(rela.address, unsafe { arch::resolve_indirect(base.wrapping_add(rela.addend)) })?;
        }
        Ok(())
    }

    pub fn symbol(&self, importer: usize, index: usize) -> Result<Symbol<'a>> {
        self.modules[importer].dynamic().symbol(index).ok_or_else(bad_symbol)
    }

    /// The private definition that a symbol of the module `importer` refers to.
    fn definition(&self, importer: usize, symbol: Symbol<'a>) -> Option<Definition<'a>> {
        if symbol.is_defined && symbol.is_local {
            return Some(Definition { module: importer, symbol });
        }
        let name = Name::new(symbol.name);
        let mut definitions = self.modules.iter().enumerate().filter_map(|(index, module)| {
            let is_own = symbol.is_defined && index == importer;
            let symbol = if is_own { symbol } else { module.dynamic().find(&name, symbol.version_name())? };
            Some(Definition { module: index, symbol })
        });
        if symbol.is_unique {
            // The whole capsule must agree on one, and modules that are linked already have taken the oldest.
            definitions.min_by_key(|definition| self.modules[definition.module].id.number)
        } else {
            definitions.next()
        }
    }

    fn tls_index(&self, importer: usize, rela: &elf::Rela) -> Result<TlsIndex> {
        let symbol = self.symbol(importer, rela.symbol)?;
        let definition = match rela.symbol {
            elf::NO_SYMBOL => Definition { module: importer, symbol },
            _ => self.definition(importer, symbol).ok_or_else(|| unresolved(&symbol))?,
        };
        Ok(TlsIndex {
            module: Arc::as_ptr(&self.modules[definition.module]).expose_provenance(),
            offset: definition.symbol.value.wrapping_add(rela.addend),
        })
    }

    /// # Safety
    /// If the symbol is an indirect function, that is ready and sound to be called.
    unsafe fn address_of(&mut self, importer: usize, index: usize) -> Result<usize> {
        if index == elf::NO_SYMBOL {
            return Ok(0);
        }
        let symbol = self.symbol(importer, index)?;
        let Some(Definition { module, symbol: found }) = self.definition(importer, symbol) else {
            return self.import(symbol);
        };
        if !found.is_local
            && let Some(address) = self.binder.interposed(symbol.name)
        {
            return Ok(address.expose_provenance());
        }
        let address =
            found.value.wrapping_add(if found.is_absolute { 0 } else { self.modules[module].base() });
        // SAFETY: the symbol says that it is an indirect function, and the caller that it may be called.
        Ok(if found.is_indirect { unsafe { arch::resolve_indirect(address) } } else { address })
    }

    /// The address of a symbol that no private module defines.
    ///
    /// | Binding | The process has it | It does not |
    /// |---|---|---|
    /// | Safe | Its address | Null if weak, or else an error |
    /// | Refused | Null if weak and not a refused hook, or else an error | Null if weak, or else an error |
    pub fn import(&mut self, symbol: Symbol<'a>) -> Result<usize> {
        let key = (symbol.name, symbol.version_name());
        if let Some(&address) = self.imports.get(&key) {
            return Ok(address);
        }
        // What a private library lacks must not come from the host's copy of that library.
        let file = symbol.version.and_then(|version| version.file);
        let may_be_in_libc = file.is_none_or(|file| LibcPart::of(file).is_some());
        let in_libc = || linker::find_symbol(self.libc_parts, symbol.name, symbol.version_name());
        let name = symbol.name.to_string_lossy();
        let is_hook = symbol.is_weak && symbol.version.is_none();
        let may_be_null = symbol.is_weak && !(is_hook && self.binder.refuses_hook(&name));
        let address = match self.binder.binding(&name) {
            Binding::Replaced(address) | Binding::Failing(address) => Some(address.expose_provenance()),
            Binding::Safe if may_be_in_libc => in_libc(),
            Binding::Refused if may_be_in_libc && !may_be_null && in_libc().is_some() => {
                return Err(refused(&name));
            }
            Binding::Safe | Binding::Refused => None,
        };
        match address {
            Some(address) => {
                self.imports.insert(key, address);
                Ok(address)
            }
            None if symbol.is_weak => Ok(0),
            None => Err(unresolved(&symbol)),
        }
    }
}

fn bad_symbol() -> Error {
    Error::unusable("the library is corrupt: a relocation has a bad symbol")
}

#[cold]
fn read_only(address: usize) -> Error {
    Error::unusable(format!("it relocates read-only memory at {address:#x}; build it with -fPIC"))
}

#[cold]
fn unsupported(kind: u32, name: &str) -> Error {
    Error::unusable(format!("it has a relocation of type {kind} ({name}), which Ebb cannot apply"))
}

fn refused(name: &str) -> Error {
    Error::unusable(format!(
        "it imports {name}, which Ebb refuses: that function is not known to be safe in a privately linked library"
    ))
}

fn unresolved(symbol: &Symbol) -> Error {
    let name = symbol.name.to_string_lossy();
    Error::unusable(match symbol.version {
        Some(elf::Version { name: version, file: Some(file) }) => format!(
            "it imports {name}@{}, which this system's {} is too old to have",
            version.to_string_lossy(),
            file.to_string_lossy()
        ),
        _ => format!("it imports {name}, which no library defines"),
    })
}
