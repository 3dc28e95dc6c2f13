//! The served folder as the library sees it: paths, descriptors, and what can be done with them.

use super::file::{ServedFile, View};
use crate::heap::{Allocator, CACHE_LINE, Caller};
use crate::ledger::{CountedMapping, Ledger, Served};
use ebb_sys::errno::Errno;
use ebb_sys::memory::page_size;
use std::cell::RefCell;
use std::ffi::{CString, c_int, c_void};
use std::fs::File;
use std::io::SeekFrom;
use std::mem::MaybeUninit;
use std::slice;

/// Where the library finds served files. Nothing can exist there, so a call that is not replaced fails cleanly.
pub const SERVED_FOLDER: &str = "/proc/ebb";
/// Above any real descriptor, so that a call that is not replaced fails cleanly.
const FIRST_DESCRIPTOR: c_int = 0x7ebb_0000;

type Result<T> = std::result::Result<T, Errno>;

pub struct Vfs<'a> {
    files: &'a [ServedFile<'a>],
    /// By descriptor, counted from the first.
    open_files: RefCell<Vec<Option<OpenFile>>>,
}

#[derive(Clone, Copy)]
struct OpenFile {
    /// In `Vfs::files`.
    index: usize,
    position: u64,
}

impl<'a> Vfs<'a> {
    pub fn new(files: &'a [ServedFile<'a>]) -> Self {
        Self { files, open_files: RefCell::default() }
    }

    /// What is at `path`, if that is served.
    pub fn entry(&self, path: &[u8]) -> Option<Entry<'_>> {
        let rest = path.strip_prefix(SERVED_FOLDER.as_bytes())?;
        if !matches!(rest.first(), None | Some(b'/')) {
            return None;
        }
        let name = ServedFile::name_of(rest);
        if name.is_empty() {
            return Some(Entry { vfs: self, name: "", index: None });
        }
        self.files.iter().enumerate().find_map(|(index, file)| {
            let index = match file.name.as_bytes().strip_prefix(&*name)? {
                [] => Some(index),
                [b'/', ..] => None,
                _ => return None,
            };
            Some(Entry { vfs: self, name: &file.name[..name.len()], index })
        })
    }

    /// The open file that `fd` stands for, if that is served.
    pub fn descriptor(&self, fd: c_int) -> Option<Descriptor<'_>> {
        let slot = usize::try_from(fd.checked_sub(FIRST_DESCRIPTOR)?).ok()?;
        let open = (*self.open_files.borrow().get(slot)?)?;
        Some(Descriptor { vfs: self, slot, open })
    }
}

/// The served folder, or a file or a folder in it.
pub struct Entry<'a> {
    vfs: &'a Vfs<'a>,
    /// Empty for the served folder itself.
    name: &'a str,
    /// `None` for a folder.
    index: Option<usize>,
}

impl Entry<'_> {
    /// `None` for a folder.
    pub fn size(&self) -> Option<u64> {
        self.index.map(|index| self.vfs.files[index].size())
    }

    pub fn inode(&self) -> u64 {
        self.index.map_or(1, |index| index as u64 + 2)
    }

    pub fn path(&self) -> CString {
        let path = if self.name.is_empty() {
            SERVED_FOLDER.into()
        } else {
            format!("{SERVED_FOLDER}/{}", self.name)
        };
        CString::new(path).unwrap_or_default()
    }

    pub fn open(&self) -> Result<c_int> {
        let open = OpenFile { index: self.index.ok_or(Errno::ISDIR)?, position: 0 };
        let mut open_files = self.vfs.open_files.borrow_mut();
        let slot = open_files.iter().position(Option::is_none).unwrap_or(open_files.len());
        if slot == open_files.len() {
            open_files.push(None);
        }
        open_files[slot] = Some(open);
        Ok(FIRST_DESCRIPTOR + slot as c_int)
    }
}

/// An open served file.
pub struct Descriptor<'a> {
    vfs: &'a Vfs<'a>,
    slot: usize,
    open: OpenFile,
}

/// Tells the watcher that `bytes` are served, and fails if it has stopped the work.
fn announce(allocator: &Allocator, bytes: usize) -> Result<()> {
    let Some(watcher) = allocator.activity.watcher() else { return Ok(()) };
    watcher.served(bytes as u64);
    if watcher.is_stopped() { Err(Errno::CANCELED) } else { Ok(()) }
}

impl Descriptor<'_> {
    fn file(&self) -> &ServedFile<'_> {
        &self.vfs.files[self.open.index]
    }

    pub fn entry(&self) -> Entry<'_> {
        Entry { vfs: self.vfs, name: &self.file().name, index: Some(self.open.index) }
    }

    pub fn close(self) {
        self.vfs.open_files.borrow_mut()[self.slot] = None;
    }

    fn move_to(self, position: u64) {
        self.vfs.open_files.borrow_mut()[self.slot] = Some(OpenFile { position, ..self.open });
    }

    pub fn seek(self, target: SeekFrom) -> Result<i64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.open.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.file().size().checked_add_signed(offset),
        };
        let position = position.and_then(|position| i64::try_from(position).ok()).ok_or(Errno::INVAL)?;
        self.move_to(position as u64);
        Ok(position)
    }

    pub fn read_at(&self, allocator: &Allocator, position: u64, to: &mut [MaybeUninit<u8>]) -> Result<usize> {
        let count = self.file().read(position, to)?;
        announce(allocator, count)?;
        Ok(count)
    }

    pub fn read(self, allocator: &Allocator, to: &mut [MaybeUninit<u8>]) -> Result<usize> {
        let position = self.open.position;
        let count = self.read_at(allocator, position, to)?;
        self.move_to(position + count as u64);
        Ok(count)
    }

    /// Gives `len` bytes that the library may write to and must unmap. They need not start a page, and they
    /// must lie in one piece. `view` stands for [`View::of`].
    pub fn map(
        &self,
        allocator: &Allocator,
        ledger: &Ledger,
        position: u64,
        len: usize,
        view: impl FnOnce(&File, u64, usize) -> Option<View>,
    ) -> Result<*mut c_void> {
        let piece = self.file().piece_from(position).filter(|piece| len as u64 <= piece.len);
        let piece = piece.ok_or(Errno::NODEV)?;
        announce(allocator, len)?;

        let lead = piece.offset as usize % page_size();
        if let Some(view) = piece.backing.map(|file| view(file, piece.offset - lead as u64, lead + len)) {
            let start = view.mapping.at(view.offset + lead);
            let counted = CountedMapping::new(view.mapping, lead + len, allocator.sub_heap());
            ledger.add_served(start.addr(), Served::Mapped(counted));
            return Ok(start.cast());
        }

        let block = allocator.allocate(len, CACHE_LINE, Caller::Prepared);
        if block.is_null() {
            return Err(Errno::NOMEM);
        }
        // SAFETY: the block is new, and has room for `len` bytes.
        let copy = unsafe { slice::from_raw_parts_mut(block.cast(), len) };
        if let Err(code) = piece.backing.read(piece.offset, copy) {
            // SAFETY: the block is live, and nobody else has seen it.
            unsafe { allocator.free(block) };
            return Err(code);
        }
        ledger.add_served(block.addr(), Served::Copied);
        Ok(block)
    }
}
