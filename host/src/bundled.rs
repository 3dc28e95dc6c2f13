//! The copy of the plugin that the `bundled` feature carries.

use crate::library::{self, Backing, Library};
use crate::{Error, ErrorKind, Result, paths};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fmt::Display;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use tempfile::TempDir;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libebb.so"));

impl Backing for File {}
impl Backing for TempDir {}

/// Loads it from a memory file, which needs no writable folder and vanishes with the library. Only `/proc` has
/// a path to such a file, so without that it takes a temporary one.
pub fn open() -> Result<Library> {
    let Ok((file, mut folder)) = descriptor_folder().and_then(|folder| Ok((memory_file()?, folder))) else {
        return open_temporary_file();
    };
    // The linker matches libraries by name, and an earlier one may have had this descriptor number.
    let number = file.as_raw_fd().to_string();
    while library::is_loaded(&paths::join(&folder, &number)) {
        folder.push(".");
    }
    let mut library = Library::open(&paths::join(&folder, number))??;
    library.backing = Some(Box::new(file));
    Ok(library)
}

/// The folder is private, and stays until the library is closed, since the plugin looks for a runtime beside
/// itself, and an isolated engine runs its file.
fn open_temporary_file() -> Result<Library> {
    let folder = tempfile::Builder::new().prefix("ebb-").permissions(Permissions::from_mode(0o700)).tempdir();
    let folder = folder.map_err(cannot_unpack)?;
    let path = paths::join(folder.path(), "libebb.so");
    fs::write(&path, IMAGE).map_err(cannot_unpack)?;
    let mut library = Library::open(&path).map_err(cannot_unpack)??;
    library.backing = Some(Box::new(folder));
    Ok(library)
}

fn memory_file() -> io::Result<File> {
    let create = |flags| memfd_create(c"libebb.so", MemfdFlags::CLOEXEC | flags);
    // Linux 6.3 and later may need MFD_EXEC, and earlier kernels refuse it.
    let mut file = File::from(create(MemfdFlags::EXEC).or_else(|_| create(MemfdFlags::empty()))?);
    file.write_all(IMAGE)?;
    Ok(file)
}

/// `/proc/self/fd` with the process's number in place of "self", so that a debugger can follow the path too.
fn descriptor_folder() -> io::Result<PathBuf> {
    let process = paths::join("/proc".as_ref(), paths::read_link(c"/proc/self")?);
    Ok(paths::join(&process, "fd"))
}

fn cannot_unpack(error: impl Display) -> Error {
    let message = format!(
        "cannot unpack the bundled plugin, which needs memfd_create and /proc, or else a $TMPDIR that allows programs: {error}. \
         Set EBB_PLUGIN to the path of libebb.so"
    );
    Error::new(ErrorKind::PluginUnavailable, message)
}
