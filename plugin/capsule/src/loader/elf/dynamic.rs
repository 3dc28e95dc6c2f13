//! A library's dynamic section: its dependencies, symbols and relocations.

use super::hash::{HashTable, Name};
use super::headers::Segment;
use super::memory::{LE, Memory, corrupt, string};
use super::relocations::Relocations;
use super::tags::Tags;
use super::versions::{Version, Versions};
use object::LittleEndian;
use object::elf::{self, Sym64};
use std::ffi::CStr;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a CStr,
    pub version: Option<Version<'a>>,
    pub value: usize,
    pub is_defined: bool,
    pub is_weak: bool,
    /// Whichever library defined it first, that definition is the only one.
    pub is_unique: bool,
    /// No other library can stand in for it.
    pub is_local: bool,
    /// Its value is not counted from the module's base.
    pub is_absolute: bool,
    /// Its value is a function that gives its address.
    pub is_indirect: bool,
    /// Whether it is known to be a function.
    pub is_function: bool,
    /// It is found only by those who ask for its version.
    is_hidden_version: bool,
}

impl<'a> Symbol<'a> {
    pub fn version_name(&self) -> Option<&'a CStr> {
        self.version.map(|version| version.name)
    }
}

/// What the dynamic section says.
pub struct Dynamic<'a> {
    pub needed: Vec<&'a CStr>,
    pub soname: Option<&'a CStr>,
    pub rpath: Option<&'a CStr>,
    pub runpath: Option<&'a CStr>,
    pub init: Option<usize>,
    pub fini: Option<usize>,
    /// Addresses and not slices, since their content changes with relocation.
    pub init_array: Range<usize>,
    pub fini_array: Range<usize>,
    pub relocations: Relocations<'a>,
    strings: &'a [u8],
    symbols: &'a [Sym64<LittleEndian>],
    version_indices: &'a [object::U16<LittleEndian>],
    versions: Versions<'a>,
    hash_table: HashTable<'a>,
}

impl<'a> Dynamic<'a> {
    pub fn parse(memory: &impl Memory<'a>, segment: &Segment) -> Result<Self, String> {
        let bad = |part| move || corrupt(part);
        let tags = memory.table(segment.address..segment.address + segment.file_size);
        let tags = Tags(tags.ok_or_else(bad("dynamic section"))?);
        let strings =
            memory.table(tags.range(elf::DT_STRTAB, elf::DT_STRSZ)).ok_or_else(bad("string table"))?;
        let name = |offset| string(strings, offset).ok_or_else(bad("name"));
        let hash_table = match tags.get(elf::DT_GNU_HASH) {
            Some(address) => HashTable::parse_gnu(memory, address),
            None => tags.get(elf::DT_HASH).and_then(|address| HashTable::parse_classic(memory, address)),
        };
        let hash_table = hash_table.ok_or_else(bad("hash table"))?;
        let relocations = Relocations::parse(memory, &tags)?;
        let symbol_count = match hash_table.symbol_count() {
            // The table of a library that exports nothing does not count its imports.
            0 | 1 => relocations.iter().map(|rela| rela.symbol + 1).max().unwrap_or(0),
            count => count,
        };
        Ok(Self {
            needed: tags.all(elf::DT_NEEDED).map(name).collect::<Result<_, _>>()?,
            soname: tags.get(elf::DT_SONAME).map(name).transpose()?,
            rpath: tags.get(elf::DT_RPATH).map(name).transpose()?,
            runpath: tags.get(elf::DT_RUNPATH).map(name).transpose()?,
            init: tags.get(elf::DT_INIT),
            fini: tags.get(elf::DT_FINI),
            init_array: tags.range(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            fini_array: tags.range(elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
            relocations,
            strings,
            symbols: tags.array(memory, elf::DT_SYMTAB, symbol_count).ok_or_else(bad("symbol table"))?,
            version_indices: tags
                .array(memory, elf::DT_VERSYM, symbol_count)
                .ok_or_else(bad("symbol versions"))?,
            versions: Versions::parse(memory, strings, tags.get(elf::DT_VERDEF), tags.get(elf::DT_VERNEED))
                .ok_or_else(bad("symbol versions"))?,
            hash_table,
        })
    }

    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    pub fn symbol(&self, index: usize) -> Option<Symbol<'a>> {
        let raw = self.symbols.get(index)?;
        let version =
            self.version_indices.get(index).map_or(elf::VER_NDX_GLOBAL.0, |version| version.get(LE));
        let section = raw.st_shndx.get(LE);
        Some(Symbol {
            name: string(self.strings, raw.st_name.get(LE) as usize)?,
            version: self.versions.get(version),
            value: raw.st_value.get(LE) as usize,
            is_defined: section != elf::SHN_UNDEF,
            is_weak: raw.st_bind() == elf::STB_WEAK,
            is_unique: raw.st_bind() == elf::STB_GNU_UNIQUE,
            is_local: raw.st_bind() == elf::STB_LOCAL || raw.st_visibility() != elf::STV_DEFAULT,
            is_absolute: section == elf::SHN_ABS,
            is_indirect: raw.st_type() == elf::STT_GNU_IFUNC,
            is_function: raw.st_type() == elf::STT_FUNC,
            is_hidden_version: elf::VersymIndex(version).is_hidden(),
        })
    }

    /// The definition of `name` in this library: the given version, or else the default one.
    pub fn find(&self, name: &Name, version: Option<&CStr>) -> Option<Symbol<'a>> {
        self.hash_table.find(name, |index| {
            let symbol = self.symbol(index)?;
            let version_fits = match (version, symbol.version_name()) {
                (Some(wanted), Some(found)) => wanted == found,
                _ => !symbol.is_hidden_version,
            };
            (symbol.is_defined && symbol.name == name.text && version_fits).then_some(symbol)
        })
    }
}
