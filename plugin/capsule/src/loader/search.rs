//! Finds a library's dependencies where the system linker would, without asking it to load them.
#![forbid(unsafe_code)]

use super::module::Module;
use super::search_path::Tokens;
use super::{elf, ld_cache};
use ebb_sys::library_file::{self, LibraryFile};
use ebb_sys::linker::{self, Library};
use ebb_sys::{arch, process};
use std::ffi::{CStr, OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

fn path_of(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// The file of the library that the host has loaded under this name.
fn loaded_by_host(name: &CStr) -> Option<PathBuf> {
    let library = Library::already_loaded(name)?;
    let path = library.path()?;
    Some(if path.is_absolute() { path.into() } else { library.folder::<PathBuf>()?.join(path.file_name()?) })
}

/// The value of `$LIB`. The system linker does not tell it, but it is how libc's own folder ends: `lib64`, `lib` or
/// `lib/x86_64-linux-gnu`.
fn lib_token() -> Option<PathBuf> {
    let libc = loaded_by_host(linker::LIBC)?;
    let is_lib = |folder: &&Path| folder.file_name().is_some_and(|name| name.as_bytes().starts_with(b"lib"));
    let folder = libc.parent()?;
    Some(folder.strip_prefix(folder.ancestors().find(is_lib)?.parent()?).ok()?.into())
}

/// The folders of a list in which `$ORIGIN` is the folder of the host's program.
fn folders_of_host(list: &[u8], separators: &[u8]) -> Vec<PathBuf> {
    let program = std::env::current_exe().ok();
    let lib = lib_token();
    Tokens { origin: program.as_deref().and_then(Path::parent), lib: lib.as_deref() }
        .folders(list, separators)
}

/// The RPATH of the host's program, which all libraries inherit.
fn rpath_of_host() -> Vec<PathBuf> {
    let program = Library::program();
    program
        .as_ref()
        .and_then(Library::rpath)
        .map_or_else(Vec::new, |list| folders_of_host(list.to_bytes(), b":"))
}

/// What the system linker made of `LD_LIBRARY_PATH`, or of its own `--library-path`, as the process began.
fn library_path_at_start_up() -> Vec<PathBuf> {
    let mut folders: Vec<PathBuf> = Vec::new();
    if let Some(libc) = Library::already_loaded(linker::LIBC) {
        libc.search_folders(|folder| folders.push(folder.into()));
    }
    // It lists the program's RPATH before them and each default folder after them, and marks neither.
    let mut defaults: Vec<PathBuf> = default_folders().collect();
    while let Some(last) = folders.pop_if(|last| defaults.contains(last)) {
        defaults.retain(|folder| *folder != last);
    }
    let rpath = rpath_of_host();
    folders.into_iter().skip_while(|folder| rpath.contains(folder)).collect()
}

/// The folders of `LD_LIBRARY_PATH`: those that the system linker uses, and then any that the host has set since.
pub fn library_path() -> Vec<PathBuf> {
    let now =
        process::variable::<OsString>(c"LD_LIBRARY_PATH").map(|list| folders_of_host(list.as_bytes(), b":;"));
    library_path_at_start_up().into_iter().chain(now.unwrap_or_default()).collect()
}

/// The libraries for this processor in the system linker's cache whose names begin with `prefix`. To match a whole
/// name, end that with its NUL.
pub fn system_libraries(prefix: &[u8]) -> Vec<PathBuf> {
    let suits_processor = |entry: &ld_cache::Entry| {
        let folder = path_of(entry.path).parent().unwrap_or(Path::new(""));
        !entry.needs_particular_processor
            || arch::library_subfolders().iter().any(|end| folder.ends_with(end))
    };
    let file = linker::CACHE_FILE.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let entries = ld_cache::entries(&file, prefix).filter(suits_processor);
    entries.map(|entry| path_of(entry.path).into()).filter(|path: &PathBuf| is_candidate(path)).collect()
}

/// The folders that the system linker tries last.
pub fn default_folders() -> impl Iterator<Item = PathBuf> {
    linker::default_folders().map(PathBuf::from)
}

/// The system linker passes over a file that it may not read, or that is for another machine. After any other
/// failure the file is taken, so that opening it again gives the error to report.
fn is_candidate(path: &Path) -> bool {
    if !library_file::exists(path) {
        return false;
    }
    match LibraryFile::open(path).and_then(|file| file.head(size_of::<elf::FileHeader>())) {
        Ok(head) => head.len() < size_of::<elf::FileHeader>() || elf::identify(&head, arch::MACHINE).is_ok(),
        Err(error) => error.kind() != ErrorKind::PermissionDenied,
    }
}

fn first_in(folders: impl IntoIterator<Item = PathBuf>, file: &Path) -> Option<PathBuf> {
    folders.into_iter().find_map(|folder| {
        let subfolders = arch::library_subfolders().iter().chain(&[""]);
        subfolders.map(|subfolder| folder.join(subfolder).join(file)).find(|path| is_candidate(path))
    })
}

/// The file for `name`. `importers` is the module that needs it, then the one that needed that, and so on.
///
/// The order is the system linker's, with one exception. That prefers a library which the host has loaded, since a
/// process can have only one of a name. A capsule has its own, so here one that the importers bring comes first.
pub fn find(name: &CStr, importers: &[&Module]) -> Option<PathBuf> {
    let lib = lib_token();
    let tokens = Tokens { origin: importers[0].path().parent(), lib: lib.as_deref() };
    if name.to_bytes().contains(&b'/') {
        return tokens.expand(name.to_bytes());
    }
    let file = path_of(name.to_bytes());
    let in_list = |list: Option<&CStr>, owner: &Module| {
        let tokens = Tokens { origin: owner.path().parent(), ..tokens };
        first_in(tokens.folders(list?.to_bytes(), b":"), file)
    };
    let in_library_path = || first_in(library_path(), file);

    // A RUNPATH switches every RPATH off, and is itself not inherited.
    let runpath = importers[0].dynamic().runpath;
    let mut with_rpath =
        importers.iter().filter(|owner| runpath.is_none() && owner.dynamic().runpath.is_none());
    if let Some(brought) = with_rpath.find_map(|owner| in_list(owner.dynamic().rpath, owner)) {
        return Some(brought);
    }
    if let Some(brought) = in_list(runpath, importers[0]) {
        return Some(in_library_path().unwrap_or(brought));
    }
    (loaded_by_host(name).filter(|path| is_candidate(path)))
        .or_else(|| first_in(runpath.map_or_else(rpath_of_host, |_| Vec::new()), file))
        .or_else(in_library_path)
        .or_else(|| system_libraries(name.to_bytes_with_nul()).into_iter().next())
        .or_else(|| first_in(default_folders(), file))
}
