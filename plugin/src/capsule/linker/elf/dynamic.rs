//! A library's dynamic section: its dependencies, symbols, versions and relocations.

use super::{LARGEST, LE, Memory, Result, Segment, corrupt};
use object::LittleEndian;
use object::elf::{self, Dyn64, Rela64, Sym64};
use object::pod::Pod;
use std::ffi::CStr;
use std::ops::Range;

const MOST_VERSIONS: usize = 4096;

pub type Rela = Rela64<LittleEndian>;
type Word = object::U32<LittleEndian>;

#[derive(Clone, Copy)]
enum Hash<'a> {
    /// `chains` starts at symbol `first`.
    Gnu {
        first: usize,
        buckets: &'a [Word],
        chains: &'a [Word],
    },
    Classic {
        buckets: &'a [Word],
        chains: &'a [Word],
    },
}

/// A version that a library defines, or needs of the library `file`.
#[derive(Clone, Copy, Default)]
pub struct Version<'a> {
    pub name: &'a CStr,
    pub file: Option<&'a CStr>,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    pub name: &'a CStr,
    pub version: Option<Version<'a>>,
    pub value: usize,
    pub defined: bool,
    pub weak: bool,
    /// No other library can stand in for it.
    pub local: bool,
    pub absolute: bool,
    pub indirect: bool,
    hidden_version: bool,
}

/// What the dynamic section says.
pub struct Dynamic<'a> {
    pub needed: Vec<&'a CStr>,
    pub soname: Option<&'a CStr>,
    pub rpath: Option<&'a CStr>,
    pub runpath: Option<&'a CStr>,
    pub relocations: [&'a [Rela]; 2],
    packed_relocations: &'a [object::U64<LittleEndian>],
    pub init: Option<usize>,
    pub fini: Option<usize>,
    /// Address ranges, since their content changes with relocation.
    pub init_array: Range<usize>,
    pub fini_array: Range<usize>,
    strings: &'a [u8],
    symbols: &'a [Sym64<LittleEndian>],
    version_indices: &'a [object::U16<LittleEndian>],
    versions: Vec<Option<Version<'a>>>,
    hash: Hash<'a>,
}

fn string(strings: &[u8], offset: usize) -> Option<&CStr> {
    CStr::from_bytes_until_nul(strings.get(offset..)?).ok()
}

impl<'a> Hash<'a> {
    /// Also gives the number of symbols, which only the hash table tells.
    fn parse(memory: &impl Memory<'a>, gnu: Option<usize>, classic: Option<usize>) -> Option<(Self, usize)> {
        let words = |address, count| memory.array::<Word>(address, count);
        let number = |word: &Word| word.get(LE) as usize;
        let Some(address) = gnu else {
            let [buckets, chains] = words(classic?, 2)? else { return None };
            let (buckets, chains) =
                words(classic? + 8, number(buckets) + number(chains))?.split_at(number(buckets));
            return Some((Self::Classic { buckets, chains }, chains.len()));
        };
        let [bucket_count, first, filter_size, _] = words(address, 4)? else { return None };
        let (first, address) = (number(first), address + 16 + 8 * number(filter_size));
        let buckets = words(address, number(bucket_count))?;
        let address = address + 4 * buckets.len();
        let mut count = 0;
        if let Some(last_chain) = buckets.iter().map(number).max().filter(|&last| last != 0) {
            count = last_chain.checked_sub(first)? + 1;
            while number(memory.one(address + 4 * (count - 1))?) & 1 == 0 {
                count += 1;
            }
        }
        Some((Self::Gnu { first, buckets, chains: words(address, count)? }, first + count))
    }
}

impl<'a> Dynamic<'a> {
    pub fn parse(memory: &impl Memory<'a>, segment: &Segment) -> Result<Self> {
        let entries = memory.array::<Dyn64<LittleEndian>>(segment.address, segment.file_size / 16);
        let entries: Vec<_> = (entries.ok_or_else(|| corrupt("dynamic section"))?.iter())
            .map(|entry| (entry.d_tag.get(LE), entry.d_val.get(LE).min(LARGEST) as usize))
            .take_while(|&(tag, _)| tag != elf::DT_NULL)
            .collect();
        let get = |wanted| entries.iter().find(|&&(tag, _)| tag == wanted).map(|&(_, value)| value);
        let range = |start, size| get(start).map_or(0..0, |start| start..start + get(size).unwrap_or(0));
        if get(elf::DT_REL).is_some() {
            return Err("it uses DT_REL relocations, which this architecture does not have".into());
        }
        fn table<'a, T: Pod>(memory: &impl Memory<'a>, range: Range<usize>, what: &str) -> Result<&'a [T]> {
            memory.array(range.start, range.len() / size_of::<T>()).ok_or_else(|| corrupt(what))
        }
        let strings = table(memory, range(elf::DT_STRTAB, elf::DT_STRSZ), "string table")?;
        let name = |offset| string(strings, offset).ok_or_else(|| corrupt("name"));
        let (hash, hashed) = Hash::parse(memory, get(elf::DT_GNU_HASH), get(elf::DT_HASH))
            .ok_or_else(|| corrupt("hash table"))?;
        let relocations: [&[Rela]; 2] = [
            table(memory, range(elf::DT_RELA, elf::DT_RELASZ), "relocations")?,
            table(memory, range(elf::DT_JMPREL, elf::DT_PLTRELSZ), "relocations")?,
        ];
        // The table of a library that exports nothing does not count its imports.
        let referred =
            || relocations.iter().copied().flatten().map(|rela| rela.r_sym(LE, false) as usize + 1).max();
        let count = if hashed > 1 { hashed } else { referred().unwrap_or(0) };
        let per_symbol = |tag, size: usize| get(tag).map_or(0..0, |start| start..start + count * size);
        Ok(Self {
            needed: (entries.iter().filter(|&&(tag, _)| tag == elf::DT_NEEDED))
                .map(|&(_, offset)| name(offset))
                .collect::<Result<_>>()?,
            soname: get(elf::DT_SONAME).map(name).transpose()?,
            rpath: get(elf::DT_RPATH).map(name).transpose()?,
            runpath: get(elf::DT_RUNPATH).map(name).transpose()?,
            relocations,
            packed_relocations: table(memory, range(elf::DT_RELR, elf::DT_RELRSZ), "packed relocations")?,
            init: get(elf::DT_INIT),
            fini: get(elf::DT_FINI),
            init_array: range(elf::DT_INIT_ARRAY, elf::DT_INIT_ARRAYSZ),
            fini_array: range(elf::DT_FINI_ARRAY, elf::DT_FINI_ARRAYSZ),
            strings,
            symbols: table(memory, per_symbol(elf::DT_SYMTAB, 24), "symbol table")?,
            version_indices: table(memory, per_symbol(elf::DT_VERSYM, 2), "symbol versions")?,
            versions: versions(memory, strings, get(elf::DT_VERDEF), get(elf::DT_VERNEED))
                .ok_or_else(|| corrupt("symbol versions"))?,
            hash,
        })
    }

    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    pub fn symbol(&self, index: usize) -> Option<Symbol<'a>> {
        let raw = self.symbols.get(index)?;
        let version = self.version_indices.get(index).map_or(1, |version| version.get(LE));
        let section = raw.st_shndx.get(LE);
        Some(Symbol {
            name: string(self.strings, raw.st_name.get(LE) as usize)?,
            version: self.versions.get(usize::from(version & 0x7fff)).copied().flatten(),
            value: raw.st_value.get(LE) as usize,
            defined: section != elf::SHN_UNDEF,
            weak: raw.st_bind() == elf::STB_WEAK,
            local: raw.st_bind() == elf::STB_LOCAL || raw.st_visibility() != elf::STV_DEFAULT,
            absolute: section == elf::SHN_ABS,
            indirect: raw.st_type() == elf::STT_GNU_IFUNC,
            hidden_version: version & 0x8000 != 0,
        })
    }

    /// The definition of `name` in this library: the given version, or else the default one.
    pub fn find(&self, name: &Name, version: Option<&CStr>) -> Option<Symbol<'a>> {
        let accept = |index| {
            self.symbol(index).filter(|symbol| {
                let version_fits = match (version, symbol.version) {
                    (Some(wanted), Some(has)) => wanted == has.name,
                    _ => !symbol.hidden_version,
                };
                symbol.defined && symbol.name == name.text && version_fits
            })
        };
        let bucket =
            |buckets: &[Word], hash: u32| Some(buckets[(hash as usize).checked_rem(buckets.len())?].get(LE));
        match self.hash {
            Hash::Gnu { first, buckets, chains } => {
                let start = bucket(buckets, name.hash).filter(|&start| start != 0)? as usize;
                for (index, link) in (start..).zip(chains.get(start.checked_sub(first)?..)?) {
                    let link = link.get(LE);
                    if link | 1 == name.hash | 1
                        && let Some(symbol) = accept(index)
                    {
                        return Some(symbol);
                    }
                    if link & 1 != 0 {
                        break;
                    }
                }
                None
            }
            Hash::Classic { buckets, chains } => {
                let start = bucket(buckets, elf::hash(name.text.to_bytes()));
                std::iter::successors(start, |&index| chains.get(index as usize).map(|next| next.get(LE)))
                    .take(chains.len())
                    .take_while(|&index| index != 0)
                    .find_map(|index| accept(index as usize))
            }
        }
    }

    /// The addresses that `DT_RELR` says to add the base to.
    pub fn packed_relocations(&self) -> impl Iterator<Item = usize> {
        let mut next = 0usize;
        self.packed_relocations.iter().flat_map(move |entry| {
            // An even entry is an address. An odd one is a map of the 63 words that follow the last.
            let entry = entry.get(LE) as usize;
            let (start, bits, words) = if entry & 1 == 0 { (entry, 1, 1) } else { (next, entry >> 1, 63) };
            next = start.wrapping_add(8 * words);
            (0..words).filter(move |word| bits >> word & 1 != 0).map(move |word| start.wrapping_add(8 * word))
        })
    }
}

/// A symbol's name, hashed once for every library that is asked.
pub struct Name<'a> {
    text: &'a CStr,
    hash: u32,
}

impl<'a> Name<'a> {
    pub fn new(text: &'a CStr) -> Self {
        Self { text, hash: elf::gnu_hash(text.to_bytes()) }
    }
}

/// The defined and the needed versions, by the index that symbols use.
fn versions<'a>(
    memory: &impl Memory<'a>,
    strings: &'a [u8],
    mut defined: Option<usize>,
    mut needed: Option<usize>,
) -> Option<Vec<Option<Version<'a>>>> {
    let mut versions = Vec::new();
    let mut budget = MOST_VERSIONS;
    let mut add = |index: u16, name: Word, file| {
        budget = budget.checked_sub(1)?;
        let index = usize::from(index & 0x7fff);
        versions.resize(versions.len().max(index + 1), None);
        // Index 1 is the library's own name, which stands for "no version".
        versions[index] =
            Some(Version { name: string(strings, name.get(LE) as usize)?, file }).filter(|_| index > 1);
        Some(())
    };
    let follow =
        |address: usize, step: Word| Some(address + step.get(LE) as usize).filter(|&next| next != address);
    while let Some(address) = defined {
        let entry: &elf::Verdef<LittleEndian> = memory.one(address)?;
        let first: &elf::Verdaux<LittleEndian> = memory.one(follow(address, entry.vd_aux)?)?;
        add(entry.vd_ndx.get(LE).0, first.vda_name, None)?;
        defined = follow(address, entry.vd_next);
    }
    while let Some(address) = needed {
        let entry: &elf::Verneed<LittleEndian> = memory.one(address)?;
        let file = string(strings, entry.vn_file.get(LE) as usize)?;
        let mut item = Some(follow(address, entry.vn_aux)?);
        while let Some(address) = item {
            let version: &elf::Vernaux<LittleEndian> = memory.one(address)?;
            add(version.vna_other.get(LE).0, version.vna_name, Some(file))?;
            item = follow(address, version.vna_next);
        }
        needed = follow(address, entry.vn_next);
    }
    Some(versions)
}

/// A relocation's place, type, symbol index and addend.
#[inline(always)]
pub fn unpack(rela: &Rela) -> (usize, u32, usize, usize) {
    let info = rela.r_info.get(LE);
    (rela.r_offset.get(LE) as usize, info as u32, (info >> 32) as usize, rela.r_addend.get(LE) as usize)
}
