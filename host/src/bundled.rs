//! The copy of the plugin that the `bundled` feature carries.

use crate::library::{self, Library};
use crate::{Error, ErrorKind, Result, paths};
use rustix::fs::{MemfdFlags, memfd_create};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

static IMAGE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libebb.so"));

/// Loads it from a memory file, which needs no writable folder and vanishes with the library.
pub fn open() -> Result<Library> {
    let file = unpack().map_err(cannot_unpack)?;
    let mut folder = descriptor_folder().map_err(cannot_unpack)?;
    // The linker matches libraries by name, and an earlier one may have had this descriptor number.
    let number = file.as_raw_fd().to_string();
    while library::is_loaded(&paths::join(&folder, &number)) {
        folder.push(".");
    }
    let mut library = Library::open(&paths::join(&folder, number))??;
    library.backing = Some(file);
    Ok(library)
}

fn unpack() -> io::Result<File> {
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

fn cannot_unpack(error: io::Error) -> Error {
    let message = format!(
        "cannot unpack the bundled plugin, which needs memfd_create and /proc: {error}. \
         Set EBB_PLUGIN to the path of libebb.so"
    );
    Error::new(ErrorKind::PluginUnavailable, message)
}
