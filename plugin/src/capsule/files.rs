//! Served files: a folder that exists only for a capsule's code, on one thread, for one operation.
//!
//! Its files are patched together from pieces of real files and of memory. When the code maps part of one, it
//! gets either a mapping of the real file or a copy in its heap. So it can read a model that has no path, is
//! a slice of another file, or is not on disk at all, through the calls that it makes for any file.

use super::heap::Request;
use super::sys::{Mapping, open_for_reading, page_size};
use super::{Capsule, Inside, Visit, context};
use std::cell::RefCell;
use std::ffi::{CString, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;

/// Nothing can exist here, so a call that is not replaced fails cleanly.
pub const FOLDER: &str = "/proc/ebb";
/// Above any real descriptor, for the same reason.
const FIRST_DESCRIPTOR: c_int = 0x7ebb_0000;

/// A value, or an `errno`.
pub(super) type Answer<T> = Result<T, c_int>;

#[derive(Clone, Copy)]
pub enum Backing<'a> {
    /// A file, and whether it may be mapped instead of copied.
    File(&'a File, bool),
    /// The same, opened for each use, so that a thousand files do not need a thousand descriptors.
    Named(&'a Path, bool),
    Bytes(&'a [u8]),
}

fn errno(error: io::Error) -> c_int {
    error.raw_os_error().unwrap_or(libc::EIO)
}

impl Backing<'_> {
    pub fn read_exact(&self, offset: u64, to: &mut [u8]) -> io::Result<()> {
        // SAFETY: `to` has room for its own length.
        unsafe { self.read(offset, to.as_mut_ptr(), to.len()) }.map_err(io::Error::from_raw_os_error)
    }

    fn map(&self, offset: u64, len: usize) -> Option<Mapping> {
        match self {
            Self::File(file, true) => Mapping::of_file(file, offset, len).ok(),
            Self::Named(path, true) => Mapping::of_file(&open_for_reading(path).ok()?, offset, len).ok(),
            _ => None,
        }
    }

    /// # Safety
    /// `to` has room for `len` bytes.
    unsafe fn read(&self, mut offset: u64, mut to: *mut u8, mut len: usize) -> Answer<()> {
        let opened;
        let file = match self {
            Self::File(file, _) => file,
            Self::Named(path, _) => {
                opened = open_for_reading(path).map_err(errno)?;
                &opened
            }
            Self::Bytes(bytes) => {
                let from = bytes.get(offset as usize..).and_then(|rest| rest.get(..len)).ok_or(libc::EIO)?;
                // SAFETY: the caller's promise.
                unsafe { to.copy_from_nonoverlapping(from.as_ptr(), len) };
                return Ok(());
            }
        };
        while len != 0 {
            // SAFETY: the caller's promise.
            match unsafe { libc::pread(file.as_raw_fd(), to.cast(), len, offset as i64) } {
                // The file has been cut short since it was scanned.
                0 => return Err(libc::ENODATA),
                ..0 => match errno(io::Error::last_os_error()) {
                    libc::EINTR => {}
                    code => return Err(code),
                },
                got => (offset, to, len) = (offset + got as u64, to.wrapping_offset(got), len - got as usize),
            }
        }
        Ok(())
    }
}

/// `len` bytes at `start` of a served file, which are those at `offset` of `backing`.
pub struct Piece<'a> {
    pub start: u64,
    pub len: u64,
    pub backing: Backing<'a>,
    pub offset: u64,
}

pub struct ServedFile<'a> {
    pub name: String,
    /// In rising order. The gaps between them cannot be read.
    pub pieces: Vec<Piece<'a>>,
}

impl ServedFile<'_> {
    fn size(&self) -> u64 {
        self.pieces.last().map_or(0, |last| last.start + last.len)
    }

    fn piece_at(&self, position: u64) -> Option<&Piece<'_>> {
        let index = self.pieces.partition_point(|piece| piece.start + piece.len <= position);
        self.pieces.get(index).filter(|piece| piece.start <= position)
    }
}

pub(super) struct Folder<'a> {
    files: &'a [ServedFile<'a>],
    /// By descriptor: the file's index and the position in it.
    open: RefCell<Vec<Option<(usize, u64)>>>,
}

impl Capsule {
    /// Runs `work` with `files` in `FOLDER`. What the code has mapped of them outlives that.
    pub fn serve<R>(&self, files: &[ServedFile<'_>], work: impl FnOnce() -> R) -> R {
        let inside = self.enter();
        let folder = Folder { files, open: RefCell::default() };
        let _serving =
            Inside::new(Visit { folder: (&raw const folder).cast(), ..inside.context.visit.get() });
        work()
    }
}

fn with_folder<T>(work: impl FnOnce(&Folder<'_>) -> Option<T>) -> Option<T> {
    // SAFETY: see `Visit`.
    work(unsafe { context::current()?.visit.get().folder.as_ref() }?)
}

/// The folder itself, or a file in it.
pub(super) struct Entry<'a> {
    folder: &'a Folder<'a>,
    index: Option<usize>,
}

/// Runs `work` if `path` is a served one.
pub(super) fn with_path<T>(path: &[u8], work: impl FnOnce(&Entry) -> Answer<T>) -> Option<Answer<T>> {
    let rest =
        path.strip_prefix(FOLDER.as_bytes()).filter(|rest| matches!(rest.first(), None | Some(b'/')))?;
    with_folder(|folder| {
        let mut parts = rest.split(|&byte| byte == b'/').filter(|part| !matches!(part, [] | [b'.']));
        let index = match (parts.next(), parts.next()) {
            (None, _) => None,
            (Some(name), None) => Some(folder.files.iter().position(|file| file.name.as_bytes() == name)?),
            _ => return None,
        };
        Some(work(&Entry { folder, index }))
    })
}

impl Entry<'_> {
    /// `None` for the folder.
    pub fn size(&self) -> Option<u64> {
        self.index.map(|index| self.folder.files[index].size())
    }

    pub fn number(&self) -> u64 {
        self.index.map_or(1, |index| index as u64 + 2)
    }

    pub fn path(&self) -> CString {
        let path =
            self.index.map_or(FOLDER.into(), |index| format!("{FOLDER}/{}", self.folder.files[index].name));
        CString::new(path).unwrap_or_default()
    }

    pub fn open(&self) -> Answer<c_int> {
        let mut open = self.folder.open.borrow_mut();
        let slot =
            open.iter().position(Option::is_none).unwrap_or_else(|| (open.push(None), open.len() - 1).1);
        open[slot] = Some((self.index.ok_or(libc::EISDIR)?, 0));
        Ok(FIRST_DESCRIPTOR + slot as c_int)
    }
}

/// An open served file.
pub(super) struct Descriptor<'a> {
    pub entry: Entry<'a>,
    file: &'a ServedFile<'a>,
    slot: usize,
    position: u64,
}

/// Runs `work` if `fd` is a served one.
pub(super) fn with_descriptor<T>(
    fd: c_int,
    work: impl FnOnce(&Descriptor) -> Answer<T>,
) -> Option<Answer<T>> {
    let slot = usize::try_from(fd.checked_sub(FIRST_DESCRIPTOR)?).ok()?;
    with_folder(|folder| {
        let (index, position) = (*folder.open.borrow().get(slot)?)?;
        Some(work(&Descriptor {
            entry: Entry { folder, index: Some(index) },
            file: &folder.files[index],
            slot,
            position,
        }))
    })
}

/// Tells the watcher that `bytes` are about to be served, unless it has stopped.
fn announce(visit: &Visit, bytes: usize) -> Answer<()> {
    let Some(watcher) = visit.watcher() else { return Ok(()) };
    watcher.served(bytes as u64);
    if watcher.is_stopped() { Err(libc::ECANCELED) } else { Ok(()) }
}

impl Descriptor<'_> {
    pub fn close(&self) -> Answer<c_int> {
        self.entry.folder.open.borrow_mut()[self.slot] = None;
        Ok(0)
    }

    fn move_to(&self, to: u64) {
        if let Some((_, position)) = &mut self.entry.folder.open.borrow_mut()[self.slot] {
            *position = to;
        }
    }

    pub fn seek(&self, offset: i64, from: c_int) -> Answer<i64> {
        let origin = match from {
            libc::SEEK_SET => 0,
            libc::SEEK_CUR => self.position,
            libc::SEEK_END => self.file.size(),
            _ => return Err(libc::EINVAL),
        };
        let to =
            origin.checked_add_signed(offset).and_then(|to| i64::try_from(to).ok()).ok_or(libc::EINVAL)?;
        self.move_to(to as u64);
        Ok(to)
    }

    /// Reads at `offset`, or else at the position, which then moves.
    ///
    /// # Safety
    /// `to` has room for `len` bytes.
    pub unsafe fn read(&self, offset: Option<u64>, to: *mut u8, len: usize) -> Answer<isize> {
        let (start, mut done) = (offset.unwrap_or(self.position), 0);
        while done < len
            && let Some(piece) = self.file.piece_at(start + done as u64)
        {
            let within = start + done as u64 - piece.start;
            let step = (len - done).min((piece.len - within) as usize);
            // SAFETY: `done + step` is at most `len`.
            unsafe { piece.backing.read(piece.offset + within, to.add(done), step) }?;
            done += step;
        }
        announce(&context::expect().visit.get(), done)?;
        if offset.is_none() {
            self.move_to(start + done as u64);
        }
        Ok(done as isize)
    }

    /// The address of `len` bytes that the code may write to and must unmap. It need not be a page's.
    pub fn map(&self, offset: u64, len: usize) -> Answer<usize> {
        let piece = self.file.piece_at(offset).filter(|piece| len as u64 <= piece.start + piece.len - offset);
        let piece = piece.ok_or(libc::ENODEV)?;
        let offset = piece.offset + (offset - piece.start);
        let context = context::expect();
        let visit = context.visit.get();
        let (capsule, (heap, account)) = visit.capsule().zip(visit.heap()).ok_or(libc::ENODEV)?;
        announce(&visit, len)?;

        // A mapping can fail where a copy does not: on some file systems, or at the kernel's limit on their number.
        let lead = offset as usize % page_size();
        if let Some(mapping) = piece.backing.map(offset - lead as u64, lead + len) {
            let address = mapping.start + lead;
            capsule.ledger.note_mapped(address, mapping, account);
            return Ok(address);
        }
        let block = heap.allocate(context, account, len, 64, Request::Plain);
        if block.is_null() {
            return Err(libc::ENOMEM);
        }
        // SAFETY: the block is new and has room for `len` bytes.
        unsafe {
            piece.backing.read(offset, block.cast(), len).inspect_err(|_| _ = heap.release(context, block))
        }?;
        capsule.ledger.note_copied(block as usize);
        Ok(block as usize)
    }
}
