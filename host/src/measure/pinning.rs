//! Finds the libraries that the system linker holds, and reads from their files what can keep them loaded.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::read::elf::{FileHeader, Sym};
use object::{Endianness, elf};

use super::{Leftover, Pin};

type Symbol = elf::Sym64<Endianness>;

/// A library that the system linker knows.
pub struct Image {
    pub path: PathBuf,
    pub range: Range<u64>,
}

pub fn loaded_images() -> Vec<Image> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, images: *mut c_void) -> c_int {
        // SAFETY: the linker passes a description that is valid during this call.
        let info = unsafe { &*info };
        // SAFETY: the description has this many program headers, which stay mapped during this call.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        // SAFETY: the description's name is terminated, and empty for the executable.
        let name = unsafe { CStr::from_ptr(info.dlpi_name) };
        // SAFETY: `loaded_images` passed its vector, and does not touch it until the iteration ends.
        let images = unsafe { &mut *images.cast::<Vec<Image>>() };
        // SAFETY: `sysconf` has no preconditions.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
        let base = info.dlpi_addr;
        let loads = headers.iter().filter(|header| header.p_type == libc::PT_LOAD);
        let start = loads.clone().map(|load| base.wrapping_add(load.p_vaddr)).min();
        let end = loads.map(|load| base.wrapping_add(load.p_vaddr + load.p_memsz)).max();
        if let Some((start, end)) = start.zip(end) {
            let range = start - start % page..end.next_multiple_of(page);
            images.push(Image { path: OsStr::from_bytes(name.to_bytes()).into(), range });
        }
        0
    }
    let mut images = Vec::new();
    // SAFETY: the callback treats its last argument as this vector.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut images).cast()) };
    images
}

/// A library that is loaded now, and was not before.
pub struct Survivor<'a> {
    pub path: &'a Path,
    pub bytes: u64,
}

/// Turns the survivors into leftovers that say why they survived.
pub fn explain(survivors: &[Survivor<'_>]) -> Vec<Leftover> {
    let infos: Vec<DynamicInfo> =
        survivors.iter().map(|survivor| DynamicInfo::read(survivor.path).unwrap_or_default()).collect();
    let mut leftovers = Vec::new();
    for (&Survivor { path, bytes }, info) in survivors.iter().zip(&infos) {
        let is_this = |name: &Vec<u8>| {
            Some(name) == info.soname.as_ref()
                || Path::new(OsStr::from_bytes(name)).file_name() == path.file_name()
        };
        let users = survivors.iter().zip(&infos).filter(|(_, other)| other.needed.iter().any(is_this));
        let mut pins = info.pins.clone();
        pins.extend(users.map(|(user, _)| Pin::NeededBy { path: user.path.into() }));
        if pins.is_empty() {
            pins.push(Pin::StillOpen);
        }
        leftovers.push(Leftover::Library { path: path.into(), bytes, pins });
    }
    leftovers
}

/// What a library's dynamic section and symbols say.
#[derive(Default)]
struct DynamicInfo {
    soname: Option<Vec<u8>>,
    needed: Vec<Vec<u8>>,
    pins: Vec<Pin>,
}

impl DynamicInfo {
    fn read(path: &Path) -> Option<Self> {
        let data = &ReadCache::new(File::open(path).ok()?);
        let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let sections = header.sections(endian, data).ok()?;
        let mut info = Self::default();

        let dynamic = sections.dynamic_table(endian, data).ok()?;
        for entry in &dynamic {
            match entry.tag {
                elf::DT_SONAME => info.soname = dynamic.string(entry).ok().map(Vec::from),
                elf::DT_NEEDED => info.needed.extend(dynamic.string(entry).ok().map(Vec::from)),
                elf::DT_FLAGS_1 if entry.val & elf::DF_1_NODELETE.0 != 0 => info.pins.push(Pin::NoDelete),
                _ => {}
            }
        }

        let symbols = sections.symbols(endian, data, elf::SHT_DYNSYM).ok()?;
        let name = |symbol: &Symbol| symbols.symbol_name(endian, symbol).unwrap_or_default();
        let (imports, exports): (Vec<&Symbol>, Vec<&Symbol>) =
            symbols.iter().partition(|symbol| symbol.is_undefined(endian));
        let mut unique = exports.iter().filter(|symbol| symbol.st_bind() == elf::STB_GNU_UNIQUE);
        if let Some(first) = unique.next() {
            let example = String::from_utf8_lossy(name(first)).into_owned();
            info.pins.push(Pin::UniqueSymbols { count: 1 + unique.count(), example });
        }
        // A C++ runtime imports the function only to pass on the registrations of others.
        let registers = |&symbol: &&Symbol| name(symbol).starts_with(b"__cxa_thread_atexit");
        if imports.iter().any(registers) && !exports.iter().any(registers) {
            info.pins.push(Pin::ThreadLocalDestructor);
        }
        Some(info)
    }
}
