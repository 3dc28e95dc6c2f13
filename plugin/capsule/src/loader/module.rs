//! One library, mapped into memory.

use super::elf::{self, Dynamic, Headers, Memory, Name, ProgramHeader, Segment};
use super::placement::{Candidate, Placement};
use crate::error::{Error, Result};
use ebb_sys::arch;
use ebb_sys::library_file::LibraryFile;
use ebb_sys::memory::{Copying, HUGE_PAGE, Mapping, Protection, page_size};
use std::alloc::Layout;
use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{mem, ptr, slice};

/// Tells a module from every other, and so whose thread-locals are meant.
#[derive(Clone, Copy, Default)]
pub struct ModuleId {
    /// The address of the capsule's state.
    pub owner: usize,
    /// Counts the capsule's modules in the order in which they were mapped.
    pub number: usize,
}

/// One privately linked library.
pub struct Module {
    pub(crate) id: ModuleId,
    /// Its file's identity.
    file: [u64; 3],
    thread_local_layout: Layout,
    path: CString,
    build_id: CString,
    headers: Headers,
    /// It borrows from `mapping`. `dynamic` lends it out for no longer than the module lives.
    dynamic: Dynamic<'static>,
    mapping: Mapping,
}

/// A module's segments, where they are mapped.
struct Mapped<'a> {
    base: *const u8,
    loads: &'a [Segment],
}

impl<'a> Mapped<'a> {
    /// # Safety
    /// `loads` are mapped in `mapping`, and stay so for as long as any slice that is read from the result.
    unsafe fn new(mapping: &Mapping, loads: &'a [Segment]) -> Self {
        Self { base: mapping.at(0), loads }
    }
}

impl<'m> Memory<'m> for Mapped<'_> {
    fn up_to(&self, address: usize, len: usize) -> Option<&'m [u8]> {
        let load = self.loads.iter().find(|load| load.protection.read && load.holds(address, 1))?;
        let len = len.min((load.address + load.file_size).checked_sub(address)?);
        // SAFETY: the range is in a readable segment, which `new` was promised stays mapped. What is read this
        // way are tables and templates, which a link editor's output never changes while they are in use.
        Some(unsafe { slice::from_raw_parts(self.base.add(address), len) })
    }
}

fn page_floor(offset: usize) -> usize {
    offset / page_size() * page_size()
}

fn pages_of(load: &Segment) -> Range<usize> {
    page_floor(load.address)..load.range().end.next_multiple_of(page_size())
}

impl Module {
    /// Its absolute path.
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(self.path.to_bytes()).as_ref()
    }

    /// The same, as a C string that lasts as long as the module.
    pub fn c_path(&self) -> &CStr {
        &self.path
    }

    /// Its GNU build id in hexadecimal; empty if it has none.
    pub fn build_id(&self) -> &CStr {
        &self.build_id
    }

    /// Its addresses. The first is that of the file's address 0.
    pub fn range(&self) -> Range<usize> {
        self.mapping.range()
    }

    /// Whether `address` is in its code.
    pub fn has_code_at(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.base());
        self.headers.loads.iter().any(|load| load.protection.execute && load.holds(offset, 1))
    }

    /// The word at `address`, if that is in one of its segments that can be read.
    pub fn word_at(&self, address: usize) -> Option<usize> {
        let offset =
            address.checked_sub(self.base()).filter(|offset| offset.is_multiple_of(size_of::<usize>()))?;
        let holds = |load: &&Segment| load.protection.read && load.holds(offset, size_of::<usize>());
        self.headers.loads.iter().find(holds)?;
        // SAFETY: the word is aligned, and is in a readable segment that is mapped as long as `self` lives.
        Some(unsafe { self.mapping.at(offset).cast::<usize>().read_volatile() })
    }

    /// The addresses of the whole pages of each segment that has variables.
    pub fn writable_pages(&self) -> impl Iterator<Item = Range<usize>> {
        let writable = self.headers.loads.iter().filter(|load| load.protection.write);
        writable.map(pages_of).map(|pages| self.base() + pages.start..self.base() + pages.end)
    }

    pub(crate) fn base(&self) -> usize {
        self.mapping.start()
    }

    pub(crate) fn program_headers(&self) -> &[ProgramHeader] {
        &self.headers.raw
    }

    /// The address of the table through which an unwinder finds a function's frame description.
    pub fn unwind_index(&self) -> Option<usize> {
        self.headers.unwind_index.map(|index| self.base() + index.address)
    }

    pub(crate) fn dynamic(&self) -> &Dynamic<'_> {
        &self.dynamic
    }

    pub(super) fn is_mapped_from(&self, file: &LibraryFile) -> bool {
        self.file == file.identity()
    }

    /// The address of a function or a variable that it exports.
    pub fn export(&self, name: &CStr) -> Option<*const c_void> {
        let symbol = self.dynamic.find(&Name::new(name), None)?;
        Some(ptr::with_exposed_provenance(self.base().wrapping_add(symbol.value)))
    }

    pub(crate) fn thread_local_layout(&self) -> Layout {
        self.thread_local_layout
    }

    fn memory(&self) -> impl Memory<'_> {
        // SAFETY: the segments were mapped by `map`, and the return type ties each slice to `self`.
        unsafe { Mapped::new(&self.mapping, &self.headers.loads) }
    }

    /// What its thread-locals start as, once it is relocated. The rest of them is zeros.
    pub(crate) fn thread_local_template(&self) -> &[u8] {
        self.headers
            .thread_locals
            .and_then(|tls| self.memory().up_to(tls.address, tls.file_size))
            .unwrap_or_default()
    }

    pub(super) fn map(
        path: &Path,
        file: &LibraryFile,
        id: ModuleId,
        placement: &mut dyn Placement,
    ) -> Result<Self> {
        let metadata = &file.metadata;
        if !metadata.is_file() {
            return Err(Error::unusable("it is not a regular file; name the library itself"));
        }
        let head = file.head(elf::HEAD_SIZE).map_err(Error::while_trying("cannot read it"))?;
        let headers = Headers::parse(&head, file.len, arch::MACHINE, page_size()).map_err(Error::unusable)?;
        let (size, align) = headers.thread_locals.map_or((0, 1), |tls| (tls.size, tls.align));
        let thread_local_layout = Layout::from_size_align(size, align)
            .map_err(|_| Error::unusable("its thread-locals are too large"))?;
        let align = headers.loads.iter().map(|load| load.align).max().filter(|align| align.is_power_of_two());
        let align = align.unwrap_or(1).clamp(page_size(), HUGE_PAGE);
        let len = headers.size(page_size());
        let mut mapping = placement.reserve(&Candidate { head: &head, metadata, len, align })?;
        for load in &headers.loads {
            let pages = pages_of(load);
            let mapped = match placement.saved_segment(mapping.start() + pages.start) {
                Some(saved) => mapping.map_file_over(pages, load.protection, saved, Copying::OnWrite),
                None => map_segment(&mut mapping, file, load),
            };
            mapped.map_err(Error::while_trying("cannot map it"))?;
        }

        // SAFETY: the segments are mapped now, and the only slices that are kept go in the module with them.
        let memory = unsafe { Mapped::new(&mapping, &headers.loads) };
        let dynamic = Dynamic::parse(&memory, &headers.dynamic).map_err(Error::unusable)?;
        let build_id = headers.build_id(&memory).unwrap_or_default();
        let build_id: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
        let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Ok(Self {
            id,
            file: file.identity(),
            thread_local_layout,
            path: CString::new(path.as_os_str().as_bytes()).unwrap_or_default(),
            build_id: CString::new(build_id).unwrap_or_default(),
            headers,
            dynamic,
            mapping,
        })
    }

    /// The word at the file's `address`, if it is in a writable segment. It need not be aligned.
    #[inline]
    pub(crate) fn writable_word(&self, address: usize) -> Option<*mut usize> {
        // The writable segments come last.
        let is_in = |load: &Segment| load.protection.write && load.holds(address, size_of::<usize>());
        self.headers.loads.iter().rev().any(is_in).then(|| self.mapping.at(address).cast())
    }

    /// The offsets of the whole pages that only relocation writes.
    fn sealed_pages(&self) -> Range<usize> {
        self.headers.relro.map_or(0..0, |relro| page_floor(relro.address)..page_floor(relro.range().end))
    }

    /// Whether `address` is in one of those.
    pub(crate) fn is_sealed(&self, address: usize) -> bool {
        self.sealed_pages().contains(&address.wrapping_sub(self.base()))
    }

    /// Makes them read-only.
    pub(super) fn seal(&self) -> Result<()> {
        let pages = self.sealed_pages();
        if pages.is_empty() {
            return Ok(());
        }
        if pages.end > self.mapping.len() {
            return Err(Error::unusable(elf::corrupt("RELRO segment")));
        }
        self.mapping.protect(pages, Protection::READ).map_err(Error::while_trying("cannot protect it"))
    }

    pub(crate) fn drop_clean_pages(&self) {
        for load in self.headers.loads.iter().filter(|load| !load.protection.write) {
            // SAFETY: the segment is a read-only mapping of the file, so it was never written to.
            unsafe { self.mapping.drop_pages(page_floor(load.address)..load.range().end) };
        }
    }

    /// The addresses in an array of constructors or destructors. 0 and -1 stand for none.
    fn functions(&self, array: &Range<usize>) -> Vec<usize> {
        let entries = self.memory().table::<u64>(array.clone()).unwrap_or_default();
        entries
            .iter()
            .map(|&entry| entry as usize)
            .filter(|&entry| entry != 0 && entry != usize::MAX)
            .collect()
    }

    /// # Safety
    /// The module is relocated, its dependencies are constructed, and the thread is in its capsule.
    pub(super) unsafe fn construct(&self) {
        /// It takes `argc`, `argv` and the environment.
        type Constructor = unsafe extern "C" fn(c_int, *const *const c_char, *const *const c_char);
        let empty_list = [ptr::null()];
        let first = self.dynamic.init.map(|init| self.base() + init);
        for function in first.into_iter().chain(self.functions(&self.dynamic.init_array)) {
            // SAFETY: the library lists this function to be called now, with these arguments.
            unsafe {
                mem::transmute::<usize, Constructor>(function)(0, empty_list.as_ptr(), empty_list.as_ptr())
            };
        }
    }

    /// # Safety
    /// The module is constructed, its users are destructed, and the thread is in its capsule.
    pub(super) unsafe fn destruct(&self) {
        let last = self.dynamic.fini.map(|fini| self.base() + fini);
        for function in self.functions(&self.dynamic.fini_array).into_iter().rev().chain(last) {
            // SAFETY: the library lists this function to be called now.
            unsafe { mem::transmute::<usize, unsafe extern "C" fn()>(function)() };
        }
    }
}

/// Maps the part of `load` that is in the file, and makes the rest of it zeros.
fn map_segment(reserved: &mut Mapping, library: &LibraryFile, load: &Segment) -> io::Result<()> {
    let Range { start, end } = pages_of(load);
    let mut zero_pages = start..end;
    if load.file_size != 0 {
        let stored_end = load.address + load.file_size;
        zero_pages.start = stored_end.next_multiple_of(page_size());
        let stored = (&library.file, library.offset + page_floor(load.offset) as u64);
        reserved.map_file_over(start..zero_pages.start, load.protection, stored, Copying::AtOnce)?;
        if load.size > load.file_size {
            // SAFETY: the rest of the page was just mapped, and `Headers` checked that a segment with a zeroed
            // part is writable and shares no page with another.
            unsafe { reserved.at(stored_end).write_bytes(0, zero_pages.start - stored_end) };
        }
    }
    if zero_pages.is_empty() { Ok(()) } else { reserved.protect(zero_pages, load.protection) }
}
