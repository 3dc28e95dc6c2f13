//! Finds a library's dependencies where the system linker would, without asking it to load them.
#![forbid(unsafe_code)]

use super::module::Module;
use super::{elf, ld_cache};
use ebb_sys::{arch, file, linker, process};
use std::ffi::{CStr, OsStr, OsString};
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// The folders of a colon-separated list, with `$ORIGIN` standing for the folder of `owner`.
fn folders(list: &[u8], owner: Option<&Path>) -> Vec<PathBuf> {
    let expand =
        |entry: &[u8]| match entry.strip_prefix(b"$ORIGIN").or_else(|| entry.strip_prefix(b"${ORIGIN}")) {
            Some(rest) => Some(path_of(&[owner?.parent()?.as_os_str().as_bytes(), rest].concat())),
            None => (!entry.is_empty()).then(|| path_of(entry)),
        };
    list.split(|&byte| byte == b':').filter_map(expand).collect()
}

/// The folders of `LD_LIBRARY_PATH`, which the system linker tries first.
pub fn library_path() -> Vec<PathBuf> {
    process::variable::<OsString>(c"LD_LIBRARY_PATH")
        .map_or_else(Vec::new, |list| folders(list.as_bytes(), None))
}

/// The libraries for this architecture in the system linker's cache whose names are `wanted`.
pub fn system_libraries(wanted: impl Fn(&[u8]) -> bool) -> Vec<PathBuf> {
    let file = std::fs::read(linker::CACHE_FILE).unwrap_or_default();
    let named = ld_cache::entries(&file).filter(|entry| wanted(entry.name));
    named.map(|entry| path_of(entry.path)).filter(|path| !is_for_another_machine(path)).collect()
}

/// The folders that the system linker tries last.
pub fn default_folders() -> impl Iterator<Item = PathBuf> {
    linker::default_folders().map(PathBuf::from)
}

/// A file that cannot be opened is not passed over: opening it again gives the error to report.
fn is_for_another_machine(path: &Path) -> bool {
    let mut head = [0; size_of::<elf::FileHeader>()];
    let read = file::open_for_reading(path).and_then(|file| file.read_exact_at(&mut head, 0));
    read.is_ok() && elf::identify(&head, arch::MACHINE).is_err()
}

/// The file for `name`. `importers` is the module that needs it, then the one that needed that, and so on.
pub fn find(name: &CStr, importers: &[&Module]) -> Option<PathBuf> {
    let file = path_of(name.to_bytes());
    if name.to_bytes().contains(&b'/') {
        return Some(file);
    }
    let listed = |list: Option<&CStr>, importer: &Module| {
        folders(list.unwrap_or_default().to_bytes(), Some(importer.path()))
    };
    let runpath = importers[0].dynamic().runpath;
    // A RUNPATH switches every RPATH off, and is itself not inherited.
    let with_rpath =
        importers.iter().filter(|importer| runpath.is_none() && importer.dynamic().runpath.is_none());
    let first_folders = (with_rpath.flat_map(|importer| listed(importer.dynamic().rpath, importer)))
        .chain(library_path())
        .chain(listed(runpath, importers[0]));
    let cached = iter::once_with(|| system_libraries(|entry| entry == name.to_bytes())).flatten();
    (first_folders.map(|folder| folder.join(&file)))
        .chain(cached)
        .chain(default_folders().map(|folder| folder.join(&file)))
        .find(|path| path.is_file() && !is_for_another_machine(path))
}
