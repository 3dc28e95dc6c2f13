//! Which ONNX Runtime library to use.

use crate::bail;
use crate::error::Result;
use ebb_capsule::{default_folders, library_path, system_libraries};
use ebb_ffi::{
    EBB_FOUND_BESIDE_PLUGIN, EBB_FOUND_ENVIRONMENT, EBB_FOUND_OPTION, EBB_FOUND_SYSTEM, EBB_FOUND_USER_CACHE,
};
use ebb_sys::library_file::{self, LibraryFile};
use ebb_sys::linker::{HEAD_SIZE, Library};
use ebb_sys::process::variable;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The drop-in has the runtime's names. What tells it apart is a note with this text, in its first page.
pub const DROP_IN_MARK: [u8; 16] = *b"Ebb's drop-in\0\0\0";

/// A runtime library, and how it was found.
pub struct Location {
    /// The library.
    pub path: PathBuf,
    /// One of the `EBB_FOUND_` numbers.
    pub found: u32,
}

/// Finds the runtime. A path that is given is never passed over: if it is wrong, that is an error.
pub fn locate(option: Option<&Path>) -> Result<Location> {
    if let Some(path) = option {
        return named(path.into(), EBB_FOUND_OPTION, "the runtime_path option");
    }
    if let Some(path) = variable(c"EBB_RUNTIME") {
        return named(path, EBB_FOUND_ENVIRONMENT, "EBB_RUNTIME");
    }
    if let Some(path) = beside_plugin() {
        return Ok(Location { path, found: EBB_FOUND_BESIDE_PLUGIN });
    }
    if let Some(path) = user_cache().and_then(|folder| newest_in(&folder)) {
        return Ok(Location { path, found: EBB_FOUND_USER_CACHE });
    }
    if let Some(path) = on_system() {
        return Ok(Location { path, found: EBB_FOUND_SYSTEM });
    }
    bail!(
        RuntimeUnavailable,
        "no libonnxruntime.so was found beside the plugin, in the user's cache or on the library path; \
         run `ebb runtime install`, or set EBB_RUNTIME"
    )
}

fn named(path: PathBuf, found: u32, by: &str) -> Result<Location> {
    if let Err(cause) = library_file::metadata(&path) {
        bail!(RuntimeUnavailable, "cannot open ONNX Runtime at {}, named by {by}: {cause}", path.display());
    }
    if is_drop_in(&path) {
        bail!(RuntimeUnavailable, "{}, named by {by}, is Ebb's drop-in and not ONNX Runtime", path.display());
    }
    Ok(Location { path, found })
}

/// Whether the runtime at `path` was built with providers that are libraries of their own, beside it.
pub fn has_provider_libraries(path: &Path) -> bool {
    let is_provider = |name: &[u8]| {
        name.starts_with(b"libonnxruntime_providers_")
            && !name.starts_with(b"libonnxruntime_providers_shared.")
    };
    let entries = path.canonicalize().ok().and_then(|path| path.parent()?.read_dir().ok());
    entries.into_iter().flatten().flatten().any(|entry| is_provider(entry.file_name().as_bytes()))
}

fn is_drop_in(path: &Path) -> bool {
    let head = LibraryFile::open(path).and_then(|file| file.head(HEAD_SIZE));
    head.is_ok_and(|head| head.windows(DROP_IN_MARK.len()).any(|bytes| bytes == DROP_IN_MARK))
}

/// An installation has the plugin in `lib`, the runtime in `lib/ebb`, and the drop-in in `lib/ebb/drop-in`. A program
/// may reach the last through a link.
fn beside_plugin() -> Option<PathBuf> {
    let own = Library::own()?;
    let folder: PathBuf = own.folder()?;
    let in_installation = || {
        let file = folder.join(own.path()?.file_name()?).canonicalize().ok()?;
        newest_in(file.parent().filter(|folder| folder.ends_with("ebb/drop-in"))?.parent()?)
    };
    newest_in(&folder.join("ebb")).or_else(|| newest_in(&folder)).or_else(in_installation)
}

/// For a runtime in the drop-in's own folder, where a name cannot have a version.
const SECOND_NAME: &[u8] = b"libonnxruntime_real.so";

/// The numbers in a name such as `libonnxruntime.so.1.32.0`.
fn version(name: &[u8]) -> Option<Vec<u32>> {
    if name == SECOND_NAME {
        return Some(Vec::new());
    }
    let numbers = str::from_utf8(name.strip_prefix(b"libonnxruntime.so")?).ok()?;
    let numbers = if numbers.is_empty() { numbers } else { numbers.strip_prefix('.')? };
    numbers.split_terminator('.').map(|number| number.parse().ok()).collect()
}

/// Passes over other libraries, such as the providers' own.
fn newest(paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let with_version = |path: PathBuf| {
        let version = version(path.file_name()?.as_bytes())?;
        (library_file::exists(&path) && !is_drop_in(&path)).then_some((version, path))
    };
    paths.into_iter().filter_map(with_version).max().map(|(_, path)| path)
}

fn newest_in(folder: &Path) -> Option<PathBuf> {
    newest(library_file::list(folder))
}

fn user_cache() -> Option<PathBuf> {
    let cache = variable::<PathBuf>(c"XDG_CACHE_HOME").filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(variable::<PathBuf>(c"HOME")?.join(".cache")))?;
    Some(cache.join("ebb").join(format!("runtime-{}", std::env::consts::ARCH)))
}

fn on_system() -> Option<PathBuf> {
    (library_path().iter().find_map(|folder| newest_in(folder)))
        .or_else(|| newest(system_libraries(b"libonnxruntime")))
        .or_else(|| default_folders().find_map(|folder| newest_in(&folder)))
}

#[cfg(test)]
mod tests {
    use super::version;

    #[test]
    fn versions_compare_as_numbers_and_other_libraries_have_none() {
        assert!(version(b"libonnxruntime.so.1.32.0") > version(b"libonnxruntime.so.1.9.1"));
        assert_eq!(version(b"libonnxruntime.so"), Some(vec![]));
        assert_eq!(version(b"libonnxruntime_real.so"), Some(vec![]));
        assert_eq!(version(b"libonnxruntime.so.1.bak"), None);
        assert_eq!(version(b"libonnxruntime_providers_shared.so"), None);
    }
}
