//! Served files: a folder that exists only for the library, on one thread, for one piece of work.
//!
//! Its files are patched together from pieces of real files and of memory. When the library maps part of one,
//! it gets either a mapping of the real file or a copy in its heap. So it can read a file that has no path, is
//! a slice of another, or is not on disk at all, through the calls that it makes for any file.

mod file;
mod open;

pub use file::{Backing, Piece, ServedFile, View};
pub use open::{Descriptor, Entry, SERVED_FOLDER, Vfs};
