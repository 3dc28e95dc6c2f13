//! A library's dynamic section: its dependencies, symbols and relocations.

use super::hash::{HashTable, Name};
use super::headers::Segment;
use super::memory::{LARGEST, LE, Memory, corrupt, string};
use super::versions::{Version, Versions};
use ebb_sys::linker::OWN_RELOCATION_TABLES;
use object::LittleEndian;
use object::elf::{self, Dyn64, DynamicTag, Rela64, RelocationType, Sym64};
use object::pod::Pod;
use std::ffi::CStr;
use std::ops::Range;

/// The symbol index of a relocation that has no symbol.
pub const NO_SYMBOL: usize = 0;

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

/// One relocation.
pub struct Rela {
    /// Of the word to change.
    pub address: usize,
    pub kind: RelocationType,
    /// An index for `Dynamic::symbol`.
    pub symbol: usize,
    pub addend: usize,
}

impl Rela {
    #[inline(always)]
    fn new(raw: &Rela64<LittleEndian>) -> Self {
        Self {
            address: raw.r_offset.get(LE) as usize,
            kind: raw.r_type(LE, false),
            symbol: raw.r_sym(LE, false) as usize,
            addend: raw.r_addend.get(LE) as usize,
        }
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
    /// The ordinary table, and that of the procedure linkage table.
    relocations: [&'a [Rela64<LittleEndian>]; 2],
    packed_relocations: &'a [object::U64<LittleEndian>],
    strings: &'a [u8],
    symbols: &'a [Sym64<LittleEndian>],
    version_indices: &'a [object::U16<LittleEndian>],
    versions: Versions<'a>,
    hash_table: HashTable<'a>,
}

/// The entries of a dynamic section, up to the one that ends it.
struct Tags<'a>(&'a [Dyn64<LittleEndian>]);

impl Tags<'_> {
    fn all(&self, tag: DynamicTag) -> impl Iterator<Item = usize> {
        let entries = self.0.iter().take_while(|entry| entry.d_tag.get(LE) != elf::DT_NULL);
        entries
            .filter(move |entry| entry.d_tag.get(LE) == tag)
            .map(|entry| entry.d_val.get(LE).min(LARGEST) as usize)
    }

    fn get(&self, tag: DynamicTag) -> Option<usize> {
        self.all(tag).next()
    }

    /// The addresses of a table. They are empty if there is none.
    fn range(&self, start: DynamicTag, size: DynamicTag) -> Range<usize> {
        self.get(start).map_or(0..0, |start| start..start + self.get(size).unwrap_or(0))
    }

    /// A table of `count` items. It is empty if there is none.
    fn array<'a, T: Pod>(
        &self,
        memory: &impl Memory<'a>,
        start: DynamicTag,
        count: usize,
    ) -> Option<&'a [T]> {
        self.get(start).map_or(Some(&[]), |start| memory.array(start, count))
    }
}

impl<'a> Dynamic<'a> {
    pub fn parse(memory: &impl Memory<'a>, segment: &Segment) -> Result<Self, String> {
        let bad = |part| move || corrupt(part);
        let tags = memory.table(segment.address..segment.address + segment.file_size);
        let tags = Tags(tags.ok_or_else(bad("dynamic section"))?);
        if tags.get(elf::DT_REL).is_some() {
            return Err("it uses DT_REL relocations, which this architecture does not have".into());
        }
        if let Some((_, table)) = OWN_RELOCATION_TABLES.iter().find(|(tag, _)| tags.get(*tag).is_some()) {
            return Err(format!("Ebb cannot apply its packed relocations, which are {table}"));
        }
        let strings =
            memory.table(tags.range(elf::DT_STRTAB, elf::DT_STRSZ)).ok_or_else(bad("string table"))?;
        let name = |offset| string(strings, offset).ok_or_else(bad("name"));
        let hash_table = match tags.get(elf::DT_GNU_HASH) {
            Some(address) => HashTable::parse_gnu(memory, address),
            None => tags.get(elf::DT_HASH).and_then(|address| HashTable::parse_classic(memory, address)),
        };
        let hash_table = hash_table.ok_or_else(bad("hash table"))?;
        let relocations: [&[Rela64<LittleEndian>]; 2] = [
            memory.table(tags.range(elf::DT_RELA, elf::DT_RELASZ)).ok_or_else(bad("relocations"))?,
            memory.table(tags.range(elf::DT_JMPREL, elf::DT_PLTRELSZ)).ok_or_else(bad("relocations"))?,
        ];
        let symbol_count = match hash_table.symbol_count() {
            // The table of a library that exports nothing does not count its imports.
            0 | 1 => {
                relocations.into_iter().flatten().map(|raw| Rela::new(raw).symbol + 1).max().unwrap_or(0)
            }
            count => count,
        };
        let packed_relocations = memory.table(tags.range(elf::DT_RELR, elf::DT_RELRSZ));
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
            packed_relocations: packed_relocations.ok_or_else(bad("packed relocations"))?,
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

    /// The relocation that [`relocations`](Self::relocations) gives at `index`.
    pub fn relocation(&self, index: usize) -> Option<Rela> {
        let [ordinary, of_linkage_table] = self.relocations;
        ordinary.get(index).or_else(|| of_linkage_table.get(index - ordinary.len())).map(Rela::new)
    }

    pub fn relocations(&self) -> impl Iterator<Item = Rela> {
        self.relocations.into_iter().flatten().map(Rela::new)
    }

    /// The addresses that `DT_RELR` says to add the base to.
    pub fn packed_relocations(&self) -> impl Iterator<Item = usize> {
        unpack(self.packed_relocations.iter().map(|entry| entry.get(LE) as usize))
    }
}

/// An even entry is an address. An odd one is a bitmap of the 63 words that follow the last entry's.
fn unpack(entries: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    const WORD: usize = size_of::<usize>();
    let mut next = 0usize;
    entries.flat_map(move |entry| {
        let is_address = entry & 1 == 0;
        let start = if is_address { entry } else { next };
        let bitmap = if is_address { 1 } else { entry >> 1 };
        let words = if is_address { 1 } else { 63 };
        next = start.wrapping_add(WORD * words);
        (0..words)
            .filter(move |word| bitmap >> word & 1 != 0)
            .map(move |word| start.wrapping_add(WORD * word))
    })
}

#[cfg(test)]
mod tests {
    use super::unpack;

    #[test]
    fn packed_relocations_follow_addresses_and_bitmaps() {
        let entries = [0x1000, 0b1011, 1 << 63 | 1, 0x8000];
        let last_of_second_bitmap = 0x1008 + 8 * 63 + 8 * 62;
        let expected = [0x1000, 0x1008, 0x1018, last_of_second_bitmap, 0x8000];
        assert_eq!(Vec::from_iter(unpack(entries.into_iter())), expected);
    }
}
