//! A library's file header and program headers.

use super::memory::{LARGEST, LE, Memory, corrupt};
use ebb_sys::memory::Protection;
use object::LittleEndian;
use object::elf::{self, Machine};
use object::pod;
use object::read::elf::NoteIterator;
use std::iter;
use std::ops::Range;

/// The program headers must lie in this many bytes at the start of the file.
pub const HEAD_SIZE: usize = 16 << 10;
const MOST_THREAD_LOCAL_BYTES: usize = 16 << 20;

pub type FileHeader = elf::FileHeader64<LittleEndian>;
pub type ProgramHeader = elf::ProgramHeader64<LittleEndian>;

/// What one program header describes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Segment {
    /// In the file.
    pub offset: usize,
    /// In memory, counted from the module's base.
    pub address: usize,
    /// The bytes that the file holds. Zeros follow, up to `size`.
    pub file_size: usize,
    pub size: usize,
    pub align: usize,
    pub protection: Protection,
}

impl Segment {
    fn parse(raw: &ProgramHeader) -> Result<Self, String> {
        let number = |field: object::U64<LittleEndian>| match field.get(LE) {
            number @ ..=LARGEST => Ok(number as usize),
            _ => Err(corrupt("segment")),
        };
        let has = |flag: elf::ProgramFlags| raw.p_flags.get(LE).0 & flag.0 != 0;
        Ok(Self {
            offset: number(raw.p_offset)?,
            address: number(raw.p_vaddr)?,
            file_size: number(raw.p_filesz)?,
            size: number(raw.p_memsz)?,
            align: number(raw.p_align)?.max(1),
            protection: Protection { read: has(elf::PF_R), write: has(elf::PF_W), execute: has(elf::PF_X) },
        })
    }

    pub fn range(&self) -> Range<usize> {
        self.address..self.address + self.size
    }

    #[inline]
    pub fn holds(&self, address: usize, len: usize) -> bool {
        address >= self.address && address.checked_add(len).is_some_and(|end| end <= self.address + self.size)
    }
}

#[derive(Default)]
pub struct Headers {
    pub raw: Vec<ProgramHeader>,
    /// In rising order, sharing no page, and all in the file. One that has a zeroed part is writable.
    pub loads: Vec<Segment>,
    pub dynamic: Segment,
    pub thread_locals: Option<Segment>,
    pub relro: Option<Segment>,
    pub unwind_index: Option<Segment>,
    notes: Vec<Segment>,
}

fn machine_name(machine: Machine) -> String {
    match machine {
        elf::EM_386 => "32-bit x86".into(),
        elf::EM_ARM => "32-bit ARM".into(),
        elf::EM_X86_64 => "x86-64".into(),
        elf::EM_AARCH64 => "aarch64".into(),
        Machine(other) => format!("ELF machine {other}"),
    }
}

/// Checks that `head` starts a library for this `machine`.
pub fn identify(head: &[u8], machine: Machine) -> Result<&FileHeader, String> {
    if !head.starts_with(&elf::ELFMAG) {
        return Err("it is not an ELF shared library".into());
    }
    let (header, _) = pod::from_bytes::<FileHeader>(head)
        .map_err(|()| format!("the library is truncated: it has only {} bytes", head.len()))?;
    let foreign = |what: &str| {
        format!("it is built for another architecture: {what}, and this process is {}", machine_name(machine))
    };
    if header.e_machine.get(LE) != machine {
        return Err(foreign(&machine_name(header.e_machine.get(LE))));
    }
    if header.e_ident.class != elf::ELFCLASS64 || header.e_ident.data != elf::ELFDATA2LSB {
        return Err(foreign("another word size or byte order"));
    }
    if header.e_type.get(LE) != elf::ET_DYN {
        return Err("it is an ELF file, but not a shared library".into());
    }
    Ok(header)
}

impl Headers {
    /// `head` is the first `HEAD_SIZE` bytes of the file, and `page` the system's page size.
    pub fn parse(head: &[u8], file_size: u64, machine: Machine, page: usize) -> Result<Self, String> {
        let header = identify(head, machine)?;
        let table = head.get(header.e_phoff.get(LE) as usize..).unwrap_or_default();
        let (raw, _) = pod::slice_from_bytes::<ProgramHeader>(table, header.e_phnum.get(LE).into())
            .ok()
            .filter(|_| usize::from(header.e_phentsize.get(LE)) == size_of::<ProgramHeader>())
            .ok_or("the library is truncated or corrupt: bad program headers")?;
        let mut headers = Self { raw: raw.to_vec(), ..Self::default() };
        for raw in raw {
            let segment = Segment::parse(raw)?;
            match raw.p_type.get(LE) {
                elf::PT_LOAD if segment.size != 0 => headers.add_load(segment, file_size, page)?,
                elf::PT_DYNAMIC => headers.dynamic = segment,
                elf::PT_TLS => headers.set_thread_locals(segment, page)?,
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

    fn add_load(&mut self, load: Segment, file_size: u64, page: usize) -> Result<(), String> {
        let end = load.offset + load.file_size;
        if end as u64 > file_size {
            return Err(format!("the library is truncated: a segment ends at byte {end} of {file_size}"));
        }
        if load.file_size > load.size || (load.file_size < load.size && !load.protection.write) {
            return Err(corrupt("segment size"));
        }
        if load.address % page != load.offset % page || load.address / page * page < self.size(page) {
            return Err(format!("its segments are not laid out for this system's {} KiB pages", page >> 10));
        }
        self.loads.push(load);
        Ok(())
    }

    fn set_thread_locals(&mut self, tls: Segment, page: usize) -> Result<(), String> {
        let has_good_size = tls.file_size <= tls.size && tls.size <= MOST_THREAD_LOCAL_BYTES;
        if !has_good_size || tls.align > page || !tls.align.is_power_of_two() {
            return Err(corrupt("thread-local segment"));
        }
        self.thread_locals = Some(tls);
        Ok(())
    }

    /// The address space that the library needs.
    pub fn size(&self, page: usize) -> usize {
        self.loads.last().map_or(0, |last| last.range().end.next_multiple_of(page))
    }

    /// The GNU build id, if there is one.
    pub fn build_id<'a>(&self, memory: &impl Memory<'a>) -> Option<&'a [u8]> {
        self.notes.iter().find_map(|segment| {
            let bytes = memory.up_to(segment.address, segment.file_size)?;
            let mut notes = NoteIterator::<FileHeader>::new(LE, segment.align as u64, bytes).ok()?;
            iter::from_fn(|| notes.next().ok().flatten())
                .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
                .map(|note| note.desc())
        })
    }
}
