//! Address space, owned by type: a [`Mapping`] is unmapped when it drops, and safe code can make one only by
//! mapping new pages, or by cutting or joining those that it has.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::{io, mem, ptr};

/// The size of a transparent huge page where base pages are 4 KiB.
pub const HUGE_PAGE: usize = 2 << 20;

/// The size of a base page.
#[inline]
pub fn page_size() -> usize {
    // SAFETY: reads the auxiliary vector, which always has this entry.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Whether huge pages are [`HUGE_PAGE`] in size. With larger base pages they are 32 MiB or more, which is too
/// coarse to round anything up to.
pub fn has_small_huge_pages() -> bool {
    page_size() == 4096
}

/// What may be done with a page.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[expect(missing_docs)]
pub struct Protection {
    pub read: bool,
    pub write: bool,
    pub execute: bool,
}

#[expect(missing_docs)]
impl Protection {
    pub const NONE: Self = Self { read: false, write: false, execute: false };
    pub const READ: Self = Self { read: true, ..Self::NONE };
    pub const READ_WRITE: Self = Self { write: true, ..Self::READ };
    pub const READ_EXECUTE: Self = Self { execute: true, ..Self::READ };

    fn bits(self) -> c_int {
        let bit = |is_set, bit| if is_set { bit } else { 0 };
        bit(self.read, libc::PROT_READ)
            | bit(self.write, libc::PROT_WRITE)
            | bit(self.execute, libc::PROT_EXEC)
    }
}

/// Hints that never change what memory holds.
#[derive(Clone, Copy)]
pub enum Advice {
    /// Back it with huge pages.
    HugePages,
    /// Do not, even where they are the default.
    NoHugePages,
    /// Fault it in now, writable.
    Populate,
}

/// When the pages of a writable view of a file are copied.
#[derive(Clone, Copy, PartialEq)]
pub enum Copying {
    /// As it is mapped, which is quicker than a fault for each page if most will be written.
    AtOnce,
    /// As each is first written.
    OnWrite,
}

/// Gives advice about whole pages, and says whether the kernel took it.
pub fn advise(pages: Range<usize>, advice: Advice) -> bool {
    let advice = match advice {
        Advice::HugePages => libc::MADV_HUGEPAGE,
        Advice::NoHugePages => libc::MADV_NOHUGEPAGE,
        Advice::Populate => libc::MADV_POPULATE_WRITE,
    };
    // SAFETY: none of these changes any content, and the kernel refuses a range that is not mapped.
    unsafe { libc::madvise(pointer(pages.start), pages.len(), advice) == 0 }
}

/// How many bytes of these whole pages are in memory.
pub fn resident_bytes(pages: Range<usize>) -> usize {
    let page = page_size();
    let mut flags = [0u8; 2048];
    let stride = flags.len() * page;
    let mut resident = 0;
    for start in pages.clone().step_by(stride) {
        let len = stride.min(pages.end - start);
        // SAFETY: the kernel writes one byte for each page of `len`, which `flags` has room for.
        if unsafe { libc::mincore(pointer(start), len, flags.as_mut_ptr()) } == 0 {
            resident += flags[..len / page].iter().filter(|&&flag| flag & 1 != 0).count() * page;
        }
    }
    resident
}

/// Changes the protection of whole pages.
///
/// # Safety
/// The caller owns the pages, and nothing will use them in a way that `protection` forbids.
pub(crate) unsafe fn protect(pages: Range<usize>, protection: Protection) -> io::Result<()> {
    // SAFETY: the pages are the caller's to change.
    match unsafe { libc::mprotect(pointer(pages.start), pages.len(), protection.bits()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

/// A range of address space, which is unmapped on drop. It may be empty.
///
/// It hands out addresses and never references, so whoever reads or writes through one must keep the mapping
/// alive and its protection suitable.
#[derive(Debug, Default)]
#[must_use]
pub struct Mapping {
    start: usize,
    len: usize,
}

impl Mapping {
    /// Zeroed, writable pages.
    pub fn anonymous(len: usize) -> io::Result<Self> {
        Self::new(0, len, Protection::READ_WRITE, libc::MAP_ANONYMOUS, None)
    }

    /// Zeroed pages of which most may never be touched, at `hint` if that is free.
    pub fn sparse(hint: usize, len: usize, protection: Protection) -> io::Result<Self> {
        Self::new(hint, len, protection, libc::MAP_ANONYMOUS | libc::MAP_NORESERVE, None)
    }

    /// Zeroed pages that start at a multiple of `align`, at `hint` if that suits. `len` is whole pages.
    pub fn aligned(hint: usize, len: usize, align: usize, protection: Protection) -> io::Result<Self> {
        let exact = Self::new(hint, len, protection, libc::MAP_ANONYMOUS, None)?;
        if exact.start.is_multiple_of(align) {
            return Ok(exact);
        }
        drop(exact);
        let padded_len = len.checked_add(align).ok_or(io::ErrorKind::OutOfMemory)?;
        let mut lead = Self::new(0, padded_len, protection, libc::MAP_ANONYMOUS, None)?;
        let mut aligned = lead.split_off(lead.start.next_multiple_of(align) - lead.start);
        let _tail = aligned.split_off(len);
        Ok(aligned)
    }

    /// A writable, copy-on-write view of a file. `offset` is a multiple of the page size.
    pub fn of_file(file: &File, offset: u64, len: usize) -> io::Result<Self> {
        Self::new(0, len, Protection::READ_WRITE, libc::MAP_NORESERVE, Some((file, offset)))
    }

    /// Zeroed pages, or a copy-on-write view of a file from an offset, at `address` and nowhere else. If that is taken,
    /// the error is `AlreadyExists`.
    pub fn fixed(
        address: usize,
        len: usize,
        protection: Protection,
        file: Option<(&File, u64)>,
    ) -> io::Result<Self> {
        /// The `libc` crate does not have it for every C library.
        const MAP_FIXED_NOREPLACE: c_int = 0x10_0000;
        let backing = if file.is_some() { 0 } else { libc::MAP_ANONYMOUS };
        let flags = backing | libc::MAP_NORESERVE | MAP_FIXED_NOREPLACE;
        let mapping = Self::new(address, len, protection, flags, file)?;
        // Before Linux 4.17 the address is only a hint.
        if mapping.start == address { Ok(mapping) } else { Err(io::ErrorKind::AlreadyExists.into()) }
    }

    /// A writable view of the start of a file, which every other such view sees the changes of.
    pub(crate) fn shared(file: &File, len: usize) -> io::Result<Self> {
        Self::new(0, len, Protection::READ_WRITE, libc::MAP_SHARED, Some((file, 0)))
    }

    pub(crate) fn stack(len: usize) -> io::Result<Self> {
        let flags = libc::MAP_ANONYMOUS | libc::MAP_STACK | libc::MAP_NORESERVE;
        Self::new(0, len, Protection::READ_WRITE, flags, None)
    }

    fn new(
        hint: usize,
        len: usize,
        protection: Protection,
        flags: c_int,
        file: Option<(&File, u64)>,
    ) -> io::Result<Self> {
        let (fd, offset) = file.map_or((-1, 0), |(file, offset)| (file.as_raw_fd(), offset as i64));
        let flags = if flags & libc::MAP_SHARED == 0 { flags | libc::MAP_PRIVATE } else { flags };
        // SAFETY: no caller passes MAP_FIXED, so the kernel replaces nothing.
        match unsafe { libc::mmap(pointer(hint), len, protection.bits(), flags, fd, offset) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.expose_provenance(), len }),
        }
    }

    /// Takes over pages that were mapped some other way, or that [`into_raw`](Self::into_raw) gave up.
    ///
    /// # Safety
    /// The range is empty, or starts a page and is the caller's to unmap.
    pub unsafe fn from_raw(range: Range<usize>) -> Self {
        Self { start: range.start, len: range.len() }
    }

    /// Leaves unmapping to the caller.
    pub fn into_raw(self) -> Range<usize> {
        mem::ManuallyDrop::new(self).range()
    }

    /// The first address.
    #[inline]
    pub fn start(&self) -> usize {
        self.start
    }

    /// The length that was asked for, which need not be whole pages.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it holds no page.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The addresses.
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start..self.start + self.len
    }

    /// A pointer to the byte at `offset`.
    #[inline]
    pub fn at(&self, offset: usize) -> *mut u8 {
        pointer(self.start.wrapping_add(offset)).cast()
    }

    /// Keeps the first `offset` bytes and gives the rest. Panics unless that is whole pages of this mapping.
    pub fn split_off(&mut self, offset: usize) -> Self {
        assert!(offset <= self.len && offset.is_multiple_of(page_size()));
        let rest = Self { start: self.start + offset, len: self.len - offset };
        self.len = offset;
        rest
    }

    /// Takes over `next`. Panics unless that starts where this ends.
    pub fn append(&mut self, next: Self) {
        assert!(self.range().end == next.start);
        self.len += next.into_raw().len();
    }

    /// Gives advice about all of it, and says whether the kernel took it.
    pub fn advise(&self, advice: Advice) -> bool {
        advise(self.range(), advice)
    }

    /// The addresses of `part`, which is given in offsets. Panics unless it lies within this mapping.
    fn addresses(&self, part: Range<usize>) -> Range<usize> {
        assert!(part.start <= part.end && part.end <= self.len);
        self.start + part.start..self.start + part.end
    }

    /// Changes the protection of the whole pages at these offsets.
    pub fn protect(&self, part: Range<usize>, protection: Protection) -> io::Result<()> {
        // SAFETY: the pages are this mapping's, and it has given out no reference to them.
        unsafe { protect(self.addresses(part), protection) }
    }

    /// Replaces the whole pages at these offsets by a copy-on-write view of a file.
    pub fn map_file_over(
        &mut self,
        part: Range<usize>,
        protection: Protection,
        (file, offset): (&File, u64),
        copying: Copying,
    ) -> io::Result<()> {
        let pages = self.addresses(part);
        let is_copied_now = protection.write && copying == Copying::AtOnce;
        let flags = libc::MAP_PRIVATE | libc::MAP_FIXED | if is_copied_now { libc::MAP_POPULATE } else { 0 };
        let fd = file.as_raw_fd();
        // SAFETY: MAP_FIXED replaces only pages of this mapping, which is borrowed exclusively.
        match unsafe {
            libc::mmap(pointer(pages.start), pages.len(), protection.bits(), flags, fd, offset as i64)
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Takes the pages at these offsets out of the process's memory. They come back as they were first mapped.
    ///
    /// # Safety
    /// Nothing needs what was written to them.
    pub unsafe fn drop_pages(&self, part: Range<usize>) {
        let pages = self.addresses(part);
        // SAFETY: the pages are this mapping's, and the caller gives up what was written to them.
        unsafe { libc::madvise(pointer(pages.start), pages.len(), libc::MADV_DONTNEED) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        if !self.is_empty() {
            // SAFETY: every way to make a `Mapping` makes it the only owner of its range.
            unsafe { libc::munmap(pointer(self.start), self.len) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_aligned_mapping_has_its_alignment_and_no_more_than_its_length() {
        for align in [page_size(), 1 << 20, 64 << 20] {
            let mapping = Mapping::aligned(0, 3 * page_size(), align, Protection::NONE).unwrap();
            assert_eq!(mapping.start() % align, 0);
            assert_eq!(mapping.len(), 3 * page_size());
        }
    }

    #[test]
    fn parts_keep_their_content_when_cut_and_joined() {
        let mut low = Mapping::anonymous(2 * page_size()).unwrap();
        let high = low.split_off(page_size());
        // SAFETY: the page is mapped and writable.
        unsafe { high.at(0).write(7) };
        low.append(high);
        // SAFETY: the page is still mapped.
        assert_eq!(unsafe { low.at(page_size()).read() }, 7);
        assert_eq!(resident_bytes(low.range()), page_size());
    }

    #[test]
    #[should_panic]
    fn a_mapping_cannot_reach_past_its_end() {
        let _ = Mapping::anonymous(page_size()).unwrap().protect(0..2 * page_size(), Protection::NONE);
    }

    #[test]
    #[should_panic]
    fn mappings_that_do_not_touch_cannot_be_joined() {
        let mut low = Mapping::anonymous(3 * page_size()).unwrap();
        let high = low.split_off(2 * page_size());
        let _middle = low.split_off(page_size());
        low.append(high);
    }
}
