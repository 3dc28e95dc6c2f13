//! What a served file is made of.

use ebb_sys::errno::{self, Errno};
use ebb_sys::file::{open_for_reading, read_exact_at};
use ebb_sys::memory::Mapping;
use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::path::Path;
use std::sync::Arc;

/// Where the bytes of a piece really are.
#[derive(Clone, Copy)]
pub enum Backing<'a> {
    /// In an open file.
    File {
        /// The file.
        file: &'a File,
        /// Whether the library may be given a mapping of it instead of a copy.
        may_map: bool,
    },
    /// In a file that is opened for each use, so that a thousand files do not need a thousand descriptors.
    Path {
        /// The file's path.
        path: &'a Path,
        /// Whether the library may be given a mapping of it instead of a copy.
        may_map: bool,
    },
    /// In memory, from which they are always copied.
    Bytes(&'a [u8]),
}

impl Backing<'_> {
    /// Fills `to` from `offset`.
    pub fn read_exact(&self, offset: u64, to: &mut [u8]) -> io::Result<()> {
        // SAFETY: the layouts are the same, and `read` writes nothing uninitialized.
        let to = unsafe { &mut *(std::ptr::from_mut(to) as *mut [MaybeUninit<u8>]) };
        Ok(self.read(offset, to)?)
    }

    pub(super) fn read(&self, offset: u64, to: &mut [MaybeUninit<u8>]) -> Result<(), Errno> {
        match self {
            Self::File { file, .. } => read_exact_at(file, offset, to),
            Self::Path { path, .. } => {
                let file = open_for_reading(path).map_err(|error| errno::of(&error))?;
                read_exact_at(&file, offset, to)
            }
            Self::Bytes(bytes) => {
                let from =
                    bytes.get(offset as usize..).and_then(|rest| rest.get(..to.len())).ok_or(Errno::IO)?;
                // SAFETY: the two have the same length, and cannot overlap, since `to` is borrowed exclusively.
                unsafe { to.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(from.as_ptr(), from.len()) };
                Ok(())
            }
        }
    }

    /// What `map` makes of its file. `None` if that may not be mapped.
    pub(super) fn map<T>(&self, map: impl FnOnce(&File) -> Option<T>) -> Option<T> {
        match self {
            Self::File { file, may_map: true } => map(file),
            Self::Path { path, may_map: true } => map(&open_for_reading(path).ok()?),
            _ => None,
        }
    }
}

/// Part of a mapping of a file.
pub struct View {
    pub mapping: Arc<Mapping>,
    /// Where the part starts in the mapping.
    pub offset: usize,
}

impl View {
    /// `len` bytes from `offset`, a multiple of the page size, in a mapping of their own. `None` if the file cannot be
    /// mapped: on some file systems, or at the kernel's limit on the number of mappings.
    pub fn of(file: &File, offset: u64, len: usize) -> Option<Self> {
        Some(Self { mapping: Arc::new(Mapping::of_file(file, offset, len).ok()?), offset: 0 })
    }
}

/// A run of bytes in a served file.
pub struct Piece<'a> {
    /// Where it starts in the served file.
    pub start: u64,
    /// How many bytes it has.
    pub len: u64,
    /// Where they are.
    pub backing: Backing<'a>,
    /// Where they start in `backing`.
    pub offset: u64,
}

/// A file in the served folder.
pub struct ServedFile<'a> {
    /// Its path there, as [`Self::name_of`] spells it. The folders on the way are served too.
    pub name: String,
    /// In rising order. The gaps between them cannot be read.
    pub pieces: Vec<Piece<'a>>,
}

impl ServedFile<'_> {
    /// A relative path without its empty and `.` parts.
    pub fn name_of(path: &[u8]) -> Vec<u8> {
        let parts = path.split(|&byte| byte == b'/').filter(|part| !matches!(part, [] | [b'.']));
        parts.collect::<Vec<_>>().join(&b'/')
    }

    /// Fills `to` from `position`.
    pub fn read_exact(&self, mut position: u64, mut to: &mut [u8]) -> io::Result<()> {
        while !to.is_empty() {
            let piece = self.piece_from(position).ok_or(io::ErrorKind::UnexpectedEof)?;
            let (now, later) = to.split_at_mut(to.len().min(piece.len as usize));
            piece.backing.read_exact(piece.offset, now)?;
            position += now.len() as u64;
            to = later;
        }
        Ok(())
    }

    pub(super) fn size(&self) -> u64 {
        self.pieces.last().map_or(0, |last| last.start + last.len)
    }

    /// What is left of the piece at `position`, from there on.
    pub(super) fn piece_from(&self, position: u64) -> Option<Piece<'_>> {
        let index = self.pieces.partition_point(|piece| piece.start + piece.len <= position);
        let piece = self.pieces.get(index)?;
        let skipped = position.checked_sub(piece.start)?;
        Some(Piece {
            start: position,
            len: piece.len - skipped,
            backing: piece.backing,
            offset: piece.offset + skipped,
        })
    }

    /// Reads until `to` is full, or up to a gap or the end. Gives the number of bytes read.
    pub(super) fn read(&self, position: u64, to: &mut [MaybeUninit<u8>]) -> Result<usize, Errno> {
        let mut done = 0;
        while done < to.len()
            && let Some(piece) = self.piece_from(position + done as u64)
        {
            let step = (to.len() - done).min(piece.len as usize);
            piece.backing.read(piece.offset, &mut to[done..][..step])?;
            done += step;
        }
        Ok(done)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_crosses_pieces_and_stops_at_a_gap() {
        let piece = |start, len, offset| Piece { start, len, backing: Backing::Bytes(b"abcdefgh"), offset };
        let file =
            ServedFile { name: "f".into(), pieces: vec![piece(0, 2, 6), piece(2, 3, 0), piece(9, 1, 4)] };
        let read = |position, len| {
            let mut buffer = vec![MaybeUninit::new(0); len];
            let count = file.read(position, &mut buffer).unwrap();
            // SAFETY: every byte was initialized when the buffer was made.
            String::from_iter(buffer[..count].iter().map(|byte| char::from(unsafe { byte.assume_init() })))
        };
        assert_eq!(file.size(), 10);
        assert_eq!(read(1, 3), "hab");
        assert_eq!(read(0, 10), "ghabc");
        assert_eq!(read(5, 10), "");
        assert_eq!(read(9, 10), "e");
        assert_eq!(read(10, 1), "");
    }
}
