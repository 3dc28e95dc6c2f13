//! Reads a shared library: its headers here, and its dynamic tables in `dynamic`. Every read is checked, and
//! every walk is bounded.
//!
//! This module uses nothing else of the plugin, so that `tests/fuzz` can include it.
#![forbid(unsafe_code)]

mod dynamic;

pub use dynamic::{Dynamic, Name, Symbol, unpack};

use object::LittleEndian;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::pod::{self, Pod};
use std::ops::Range;

const LE: LittleEndian = LittleEndian;
/// The program headers must lie in this many bytes at the start of the file.
pub const HEAD: usize = 16 << 10;
/// No address or size in a library may pass this, so sums of them cannot overflow.
const LARGEST: u64 = 1 << 36;

pub type Result<T> = std::result::Result<T, String>;
pub type ProgramHeader = ProgramHeader64<LittleEndian>;

fn corrupt(what: &str) -> String {
    format!("the library is corrupt: bad {what}")
}

/// One program header.
#[derive(Clone, Copy, Debug, Default)]
pub struct Segment {
    pub offset: usize,
    pub address: usize,
    pub file_size: usize,
    pub size: usize,
    pub align: usize,
    pub readable: bool,
    pub writable: bool,
    pub executable: bool,
}

impl Segment {
    pub fn range(&self) -> Range<usize> {
        self.address..self.address + self.size
    }

    pub fn holds(&self, address: usize, len: usize) -> bool {
        address >= self.address && address.checked_add(len).is_some_and(|end| end <= self.address + self.size)
    }
}

#[derive(Default)]
pub struct Headers {
    pub raw: Vec<ProgramHeader>,
    /// In rising order, and sharing no page.
    pub loads: Vec<Segment>,
    pub dynamic: Segment,
    pub thread_locals: Option<Segment>,
    pub relro: Option<Segment>,
    pub unwind_index: Option<Segment>,
    pub notes: Vec<Segment>,
}

fn machine_name(machine: u16) -> String {
    match machine {
        3 => "32-bit x86".into(),
        40 => "32-bit ARM".into(),
        62 => "x86-64".into(),
        183 => "aarch64".into(),
        other => format!("ELF machine {other}"),
    }
}

/// Checks that `head` starts a library for this `machine`.
pub fn identify(head: &[u8], machine: u16) -> Result<&FileHeader64<LittleEndian>> {
    if !head.starts_with(b"\x7fELF") {
        return Err("it is not an ELF shared library".into());
    }
    let (header, _) = pod::from_bytes::<FileHeader64<LittleEndian>>(head)
        .map_err(|()| format!("the library is truncated: it has only {} bytes", head.len()))?;
    let found = header.e_machine.get(LE).0;
    if found != machine || header.e_ident.class != elf::ELFCLASS64 || header.e_ident.data != elf::ELFDATA2LSB
    {
        let found =
            if found == machine { "another word size or byte order".into() } else { machine_name(found) };
        return Err(format!(
            "it is built for another architecture: {found}, and this process is {}",
            machine_name(machine)
        ));
    }
    if header.e_type.get(LE) != elf::ET_DYN {
        return Err("it is an ELF file, but not a shared library".into());
    }
    Ok(header)
}

impl Headers {
    pub fn parse(head: &[u8], file_size: u64, machine: u16, page: usize) -> Result<Self> {
        let header = identify(head, machine)?;
        let table = head.get(header.e_phoff.get(LE) as usize..).unwrap_or_default();
        let (raw, _) = pod::slice_from_bytes::<ProgramHeader>(table, header.e_phnum.get(LE).into())
            .ok()
            .filter(|_| usize::from(header.e_phentsize.get(LE)) == size_of::<ProgramHeader>())
            .ok_or("the library is truncated or corrupt: bad program headers")?;
        let mut headers = Self { raw: raw.to_vec(), ..Self::default() };
        for raw in raw {
            let numbers =
                [raw.p_offset, raw.p_vaddr, raw.p_filesz, raw.p_memsz, raw.p_align].map(|n| n.get(LE));
            let [offset, address, stored, size, align] = numbers.map(|number| number as usize);
            if numbers.iter().any(|&number| number > LARGEST) {
                return Err(corrupt("segment"));
            }
            let has = |flag: elf::ProgramFlags| raw.p_flags.get(LE).0 & flag.0 != 0;
            let (readable, writable, executable) = (has(elf::PF_R), has(elf::PF_W), has(elf::PF_X));
            let align = align.max(1);
            let segment =
                Segment { offset, address, file_size: stored, size, align, readable, writable, executable };
            match raw.p_type.get(LE) {
                elf::PT_LOAD if size != 0 => headers.add_load(segment, file_size, page)?,
                elf::PT_DYNAMIC => headers.dynamic = segment,
                elf::PT_TLS
                    if stored > size || size > 16 << 20 || align > page || !align.is_power_of_two() =>
                {
                    return Err(corrupt("thread-local segment"));
                }
                elf::PT_TLS => headers.thread_locals = Some(segment),
                elf::PT_GNU_RELRO => headers.relro = Some(segment),
                elf::PT_GNU_EH_FRAME => headers.unwind_index = Some(segment),
                elf::PT_NOTE => headers.notes.push(segment),
                _ => {}
            }
        }
        if headers.loads.is_empty() || headers.dynamic.size == 0 {
            return Err("it has no dynamic section, so it is not a shared library".into());
        }
        Ok(headers)
    }

    fn add_load(&mut self, load: Segment, file_size: u64, page: usize) -> Result<()> {
        let end = load.offset + load.file_size;
        if end as u64 > file_size {
            return Err(format!("the library is truncated: a segment ends at byte {end} of {file_size}"));
        }
        if load.file_size > load.size || (load.file_size < load.size && !load.writable) {
            return Err(corrupt("segment size"));
        }
        let taken = self.loads.last().map_or(0, |last| last.range().end.next_multiple_of(page));
        if load.address % page != load.offset % page || load.address / page * page < taken {
            return Err(format!("its segments are not laid out for this system's {} KiB pages", page >> 10));
        }
        self.loads.push(load);
        Ok(())
    }

    /// The address space that the library needs.
    pub fn size(&self, page: usize) -> usize {
        self.loads.last().map_or(0, |last| last.range().end.next_multiple_of(page))
    }
}

/// A library's bytes by address.
pub trait Memory<'a> {
    /// From `address` to the end of the stored part of its segment, or `len` bytes if that is fewer.
    fn up_to(&self, address: usize, len: usize) -> Option<&'a [u8]>;

    fn array<T: Pod>(&self, address: usize, count: usize) -> Option<&'a [T]> {
        if count == 0 {
            return Some(&[]);
        }
        let bytes = self.up_to(address, count.checked_mul(size_of::<T>())?)?;
        pod::slice_from_bytes(bytes, count).ok().map(|(items, _)| items)
    }

    fn one<T: Pod>(&self, address: usize) -> Option<&'a T> {
        self.array(address, 1)?.first()
    }
}

/// The GNU build id, if there is one.
pub fn build_id<'a>(memory: &impl Memory<'a>, headers: &Headers) -> Option<&'a [u8]> {
    headers.notes.iter().find_map(|segment| {
        let bytes = memory.up_to(segment.address, segment.file_size)?;
        type Notes<'a> = object::read::elf::NoteIterator<'a, FileHeader64<LittleEndian>>;
        let mut notes = Notes::new(LE, segment.align as u64, bytes).ok()?;
        std::iter::from_fn(|| notes.next().ok().flatten())
            .find(|note| note.name() == b"GNU" && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
            .map(|note| note.desc())
    })
}
