//! The library or program that this code is part of, as the system linker has mapped it.

use crate::arch::{self, Relocation};
use crate::linker;
use crate::memory::{self, Protection, page_size};
use object::LittleEndian;
use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, Rela64};
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::{io, mem, ptr, slice};

const LE: LittleEndian = LittleEndian;
type ProgramHeader = ProgramHeader64<LittleEndian>;

unsafe extern "C" {
    /// The image's own ELF header, by the link editor's convention.
    static __ehdr_start: FileHeader64<LittleEndian>;
}

fn start() -> usize {
    (&raw const __ehdr_start).expose_provenance()
}

fn program_headers() -> &'static [ProgramHeader] {
    // SAFETY: the header is mapped read-only for as long as this code is.
    let header = unsafe { &__ehdr_start };
    // SAFETY: the program headers follow it in the same segment.
    unsafe { array(start() + header.e_phoff.get(LE) as usize, header.e_phnum.get(LE).into()) }
}

fn segment(kind: elf::ProgramType) -> Option<&'static ProgramHeader> {
    program_headers().iter().find(|header| header.p_type.get(LE) == kind)
}

/// What is added to an address in the file to give the address in memory.
fn base() -> usize {
    start() - segment(elf::PT_LOAD).map_or(0, |first| first.p_vaddr.get(LE) as usize)
}

fn address_of(segment: &ProgramHeader) -> usize {
    base() + segment.p_vaddr.get(LE) as usize
}

/// # Safety
/// The image has `count` items at `address`, which do not change.
unsafe fn array<T>(address: usize, count: usize) -> &'static [T] {
    if count == 0 {
        return &[];
    }
    // SAFETY: the items are part of the image, which stays mapped for as long as this code runs.
    unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(address), count) }
}

/// Whether this code is part of the executable, and not of a library that it loaded.
pub fn is_main_program() -> bool {
    // SAFETY: reads the auxiliary vector.
    unsafe { libc::getauxval(libc::AT_PHDR) as usize == program_headers().as_ptr().addr() }
}

/// The start of the image's file, as it is mapped.
pub fn head() -> &'static [u8] {
    // SAFETY: the first page is a read-only mapping of the file, and starts with the ELF header.
    unsafe { array(start(), linker::HEAD_SIZE) }
}

/// Whether `file` is the image's own, or a copy.
pub fn was_mapped_from(file: &File) -> bool {
    let mut of_file = [0; linker::HEAD_SIZE];
    file.read_exact_at(&mut of_file, 0).is_ok() && of_file == head()
}

/// Where the image's variables are.
pub struct Variables {
    /// Those that get their first values from the file.
    pub initialized: Range<usize>,
    /// Those that start as zeros, which come directly after.
    pub zeroed: Range<usize>,
}

/// Where the image's variables are, given one of them. They follow what is read-only once it is relocated.
pub fn variables_around<T>(one: &'static T) -> Option<Variables> {
    let end_of = |segment: &ProgramHeader| address_of(segment) + segment.p_memsz.get(LE) as usize;
    let mut loaded = program_headers().iter().filter(|header| header.p_type.get(LE) == elf::PT_LOAD);
    let data =
        loaded.find(|segment| (address_of(segment)..end_of(segment)).contains(&ptr::from_ref(one).addr()))?;
    let start = address_of(data).max(segment(elf::PT_GNU_RELRO).map_or(0, end_of));
    let zeros = start.max(address_of(data) + data.p_filesz.get(LE) as usize);
    Some(Variables { initialized: start..zeros, zeroed: zeros..end_of(data) })
}

/// The shape of the image's own thread-locals.
pub struct ThreadLocals {
    /// What they start as. Zeros follow, up to `size`.
    pub template: &'static [u8],
    /// Their size in bytes.
    pub size: usize,
    /// A power of two.
    pub align: usize,
}

/// The shape of the image's own thread-locals.
pub fn thread_locals() -> ThreadLocals {
    let Some(tls) = segment(elf::PT_TLS) else { return ThreadLocals { template: &[], size: 0, align: 1 } };
    ThreadLocals {
        // SAFETY: the system linker mapped and relocated the template, and nothing writes to it.
        template: unsafe { array(address_of(tls), tls.p_filesz.get(LE) as usize) },
        size: tls.p_memsz.get(LE) as usize,
        align: tls.p_align.get(LE).max(1) as usize,
    }
}

/// The byte at `offset` in the thread-locals that libc keeps of this image for the calling thread.
#[cold]
pub fn system_thread_local(offset: usize) -> *mut u8 {
    let module = linker::with_object_at(start(), |object| object.dlpi_tls_modid);
    // Looked up by name, since the image's own references to it are wrapped.
    let get_address = linker::find_symbol(&[], c"__tls_get_addr", None);
    let (Some(module), Some(get_address)) = (module, get_address) else { return ptr::null_mut() };
    // SAFETY: the ELF ABI gives the function this signature.
    let get_address = unsafe { mem::transmute::<usize, extern "C" fn(&[usize; 2]) -> *mut u8>(get_address) };
    get_address(&[module, offset])
}

/// The value of a tag in the image's dynamic section, or 0.
fn dynamic_value(tag: elf::DynamicTag) -> usize {
    let Some(dynamic) = segment(elf::PT_DYNAMIC) else { return 0 };
    let count = dynamic.p_filesz.get(LE) as usize / size_of::<Dyn64<LittleEndian>>();
    // SAFETY: the segment is mapped, and the system linker has finished with it.
    let entries: &[Dyn64<LittleEndian>] = unsafe { array(address_of(dynamic), count) };
    entries.iter().find(|entry| entry.d_tag.get(LE) == tag).map_or(0, |entry| entry.d_val.get(LE) as usize)
}

fn relocations(table: elf::DynamicTag, size: elf::DynamicTag) -> &'static [Rela64<LittleEndian>] {
    let value = dynamic_value(table);
    // glibc adds the base to the addresses in a writable dynamic section.
    let address = if value < base() { base() + value } else { value };
    // SAFETY: the dynamic section describes a read-only table of the image, or gives a size of 0.
    unsafe { array(address, dynamic_value(size) / size_of::<Rela64<LittleEndian>>()) }
}

/// Points each TLS descriptor of the image at `function`, with the variable's offset as its argument.
///
/// # Safety
/// `function` is the function of a TLS descriptor. No thread is using a thread-local of the image, and none
/// will miss the value that it had.
pub unsafe fn rebind_tls_descriptors(function: unsafe extern "C" fn()) -> io::Result<()> {
    let tables = [relocations(elf::DT_RELA, elf::DT_RELASZ), relocations(elf::DT_JMPREL, elf::DT_PLTRELSZ)];
    let mut descriptors = (tables.into_iter().flatten())
        .filter(|rela| arch::relocation(rela.r_type(LE, false)) == Ok(Relocation::TlsDescriptor))
        .peekable();
    if descriptors.peek().is_none() {
        return Ok(());
    }
    let round_down = |address: usize| address / page_size() * page_size();
    let read_only = segment(elf::PT_GNU_RELRO).map_or(0..0, |relro| {
        round_down(address_of(relro))..round_down(address_of(relro) + relro.p_memsz.get(LE) as usize)
    });
    // SAFETY: the pages are the image's own, and stay readable.
    unsafe { memory::protect(read_only.clone(), Protection::READ_WRITE) }?;
    for rela in descriptors {
        let descriptor =
            ptr::with_exposed_provenance_mut::<[usize; 2]>(base() + rela.r_offset.get(LE) as usize);
        // The image exports no thread-local, so the addend is the whole offset.
        let offset = rela.r_addend.get(LE) as usize;
        // SAFETY: a descriptor is two words of the image's data, which is writable now and not in use.
        unsafe { descriptor.write([function as usize, offset]) };
    }
    // SAFETY: this is the protection that the system linker gave them.
    unsafe { memory::protect(read_only, Protection::READ) }
}
