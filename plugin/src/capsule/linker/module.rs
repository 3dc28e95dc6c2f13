//! One library, mapped into memory.

use super::elf::{self, Dynamic, Headers, Memory, Segment};
use crate::capsule::arch;
use crate::capsule::locals::Place;
use crate::capsule::sys::{self, Mapping, page_size};
use crate::error::{Error, Result, error};
use std::ffi::{CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{mem, ptr, slice};

pub struct Module {
    pub path: PathBuf,
    pub c_path: CString,
    pub build_id: CString,
    pub(in crate::capsule) headers: Headers,
    /// Borrows from `mapping`, so nothing in it may be kept beyond the module.
    pub(super) dynamic: Dynamic<'static>,
    pub(super) place: Box<Place>,
    mapping: Mapping,
}

/// A module's thread-locals.
pub struct ThreadLocals<'a> {
    pub offset: usize,
    pub size: usize,
    pub align: usize,
    pub template: &'a [u8],
}

/// Mapped segments.
pub(super) struct View<'h> {
    pub base: usize,
    pub loads: &'h [Segment],
}

impl Memory<'static> for View<'_> {
    fn up_to(&self, address: usize, len: usize) -> Option<&'static [u8]> {
        let load = self.loads.iter().find(|load| load.readable && load.holds(address, 1))?;
        let len = len.min((load.address + load.file_size).checked_sub(address)?);
        // SAFETY: the range is mapped and readable for as long as the module, which keeps these slices to
        // itself. They are of tables and templates, which a linker's output never relocates while in use.
        Some(unsafe { slice::from_raw_parts((self.base + address) as *const u8, len) })
    }
}

fn unusable(message: String) -> Error {
    error!(EBB_RUNTIME_UNAVAILABLE, "{message}")
}

fn failed(doing: &'static str) -> impl Fn(io::Error) -> Error {
    move |cause| match cause.kind() {
        io::ErrorKind::OutOfMemory => Error::io(doing, cause),
        _ => unusable(format!("{doing}: {cause}")),
    }
}

impl Module {
    pub(super) fn map(path: &Path) -> Result<Self> {
        let file = sys::open_for_reading(path).map_err(failed("cannot open it"))?;
        let metadata = file.metadata().map_err(failed("cannot read it"))?;
        if !metadata.is_file() {
            return Err(unusable("it is not a regular file; name the library itself".into()));
        }
        let mut head = Vec::with_capacity(elf::HEAD);
        (&file).take(elf::HEAD as u64).read_to_end(&mut head).map_err(failed("cannot read it"))?;
        let headers = Headers::parse(&head, metadata.len(), arch::MACHINE, page_size()).map_err(unusable)?;
        let align = headers.loads.iter().map(|load| load.align).max().filter(|align| align.is_power_of_two());
        let align = align.unwrap_or(1).clamp(page_size(), 2 << 20);
        let mapping = Mapping::aligned(0, headers.size(page_size()), align, libc::PROT_NONE)
            .map_err(failed("cannot reserve address space for it"))?;
        for load in &headers.loads {
            map_segment(&mapping, &file, load).map_err(failed("cannot map it"))?;
        }
        let view = View { base: mapping.start, loads: &headers.loads };
        let dynamic = Dynamic::parse(&view, &headers.dynamic).map_err(unusable)?;
        let build_id = elf::build_id(&view, &headers).unwrap_or_default();
        let build_id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self {
            c_path: CString::new(path.as_os_str().as_bytes()).unwrap_or_default(),
            path,
            build_id: CString::new(build_id).unwrap_or_default(),
            headers,
            dynamic,
            place: Box::new(Place { offset: 0, capsule: 0 }),
            mapping,
        })
    }

    /// The address of the file's address 0.
    pub fn base(&self) -> usize {
        self.mapping.start
    }

    pub fn range(&self) -> Range<usize> {
        self.mapping.start..self.mapping.start + self.mapping.len
    }

    fn view(&self) -> View<'_> {
        View { base: self.base(), loads: &self.headers.loads }
    }

    pub(in crate::capsule) fn thread_locals(&self) -> Option<ThreadLocals<'_>> {
        let Segment { address, file_size, size, align, .. } = self.headers.thread_locals?;
        let template = self.view().up_to(address, file_size).unwrap_or_default();
        Some(ThreadLocals { offset: self.place.offset, size, align, template })
    }

    /// Makes what only relocation writes read-only.
    pub(super) fn seal(&self) -> Result<()> {
        let Some(relro) = self.headers.relro else { return Ok(()) };
        let page = page_size();
        let (start, end) = (relro.address / page * page, relro.range().end / page * page);
        if start == end {
            return Ok(());
        }
        if end > self.mapping.len {
            return Err(unusable("the library is corrupt: bad RELRO segment".into()));
        }
        // SAFETY: the range is within the module.
        match unsafe { libc::mprotect((self.base() + start) as *mut c_void, end - start, libc::PROT_READ) } {
            0 => Ok(()),
            _ => Err(failed("cannot protect it")(io::Error::last_os_error())),
        }
    }

    /// Lets go of the file's pages that have been touched so far. Those that are needed again come back from
    /// the page cache; relocations and start-up code never are.
    pub fn shed(&self) {
        let page = page_size();
        for load in self.headers.loads.iter().filter(|load| !load.writable) {
            let start = self.base() + load.address / page * page;
            // SAFETY: the segment is a read-only mapping of the file, so its content does not change.
            unsafe {
                libc::madvise(
                    start as *mut c_void,
                    self.base() + load.range().end - start,
                    libc::MADV_DONTNEED,
                )
            };
        }
    }

    fn functions(&self, array: &Range<usize>) -> Vec<usize> {
        let entries = self.view().array::<u64>(array.start, array.len() / 8).unwrap_or_default();
        entries
            .iter()
            .map(|&entry| entry as usize)
            .filter(|&entry| entry != 0 && entry != usize::MAX)
            .collect()
    }

    /// # Safety
    /// The module is relocated, its dependencies are constructed, and the thread is inside its capsule.
    pub(super) unsafe fn construct(&self) {
        type Constructor = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);
        let nothing = [ptr::null()];
        let first = self.dynamic.init.map(|init| self.base() + init);
        for function in first.into_iter().chain(self.functions(&self.dynamic.init_array)) {
            // SAFETY: the library lists this function to be called now.
            unsafe { mem::transmute::<usize, Constructor>(function)(0, nothing.as_ptr(), nothing.as_ptr()) };
        }
    }

    /// # Safety
    /// The module is constructed, its users are destructed, and the thread is inside its capsule.
    pub(super) unsafe fn destruct(&self) {
        let last = self.dynamic.fini.map(|fini| self.base() + fini);
        for function in self.functions(&self.dynamic.fini_array).into_iter().rev().chain(last) {
            // SAFETY: the library lists this function to be called now.
            unsafe { mem::transmute::<usize, unsafe extern "C" fn()>(function)() };
        }
    }
}

pub(super) fn protection(load: &Segment) -> c_int {
    [(load.readable, libc::PROT_READ), (load.writable, libc::PROT_WRITE), (load.executable, libc::PROT_EXEC)]
        .into_iter()
        .filter_map(|(has, flag)| has.then_some(flag))
        .sum()
}

fn map_segment(reserved: &Mapping, file: &File, load: &Segment) -> io::Result<()> {
    let page = page_size();
    let start = reserved.start + load.address / page * page;
    let stored_end = reserved.start + load.address + load.file_size;
    let zeros = if load.file_size == 0 { start } else { stored_end.next_multiple_of(page) };
    let end = (reserved.start + load.range().end).next_multiple_of(page);
    // Relocation writes to most of a data segment, so one call copies it instead of a fault for each page.
    let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | if load.writable { libc::MAP_POPULATE } else { 0 };
    let offset = (load.offset / page * page) as i64;
    // SAFETY: `Headers` checked that the segment lies within the reservation, shares no page with another,
    // is all in the file, and is writable if it has a zeroed part.
    let mapped = unsafe {
        let stored = start == zeros
            || libc::mmap(start as _, zeros - start, protection(load), flags, file.as_raw_fd(), offset)
                != libc::MAP_FAILED;
        if stored && load.size > load.file_size && zeros > stored_end {
            ptr::write_bytes(stored_end as *mut u8, 0, zeros - stored_end);
        }
        stored && (zeros == end || libc::mprotect(zeros as *mut c_void, end - zeros, protection(load)) == 0)
    };
    if mapped { Ok(()) } else { Err(io::Error::last_os_error()) }
}
