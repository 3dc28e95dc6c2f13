//! Which ONNX Runtime library to use.

use crate::bail;
use crate::error::Result;
use ebb_capsule::{default_folders, library_path, system_libraries};
use ebb_ffi::{
    EBB_FOUND_BESIDE_PLUGIN, EBB_FOUND_ENVIRONMENT, EBB_FOUND_OPTION, EBB_FOUND_SYSTEM, EBB_FOUND_USER_CACHE,
};
use ebb_guest::SelfReference;
use ebb_sys::process::variable;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A runtime library, and how it was found.
pub struct Location {
    /// The library.
    pub path: PathBuf,
    /// One of the `EBB_FOUND_` numbers.
    pub found: u32,
}

/// Finds the runtime. A path that is given is never passed over: if it is wrong, that is an error.
pub fn locate(option: Option<&Path>, plugin: &SelfReference) -> Result<Location> {
    if let Some(path) = option {
        return named(path.into(), EBB_FOUND_OPTION, "the runtime_path option");
    }
    if let Some(path) = variable(c"EBB_RUNTIME") {
        return named(path, EBB_FOUND_ENVIRONMENT, "EBB_RUNTIME");
    }
    if let Some(path) =
        plugin.folder().and_then(|folder| newest_in(&folder.join("ebb")).or_else(|| newest_in(&folder)))
    {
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
    if let Err(cause) = path.metadata() {
        bail!(RuntimeUnavailable, "cannot open ONNX Runtime at {}, named by {by}: {cause}", path.display());
    }
    Ok(Location { path, found })
}

/// The numbers in a name such as `libonnxruntime.so.1.32.0`.
fn version(name: &[u8]) -> Option<Vec<u32>> {
    let numbers = str::from_utf8(name.strip_prefix(b"libonnxruntime.so")?).ok()?;
    let numbers = if numbers.is_empty() { numbers } else { numbers.strip_prefix('.')? };
    numbers.split_terminator('.').map(|number| number.parse().ok()).collect()
}

fn newest(paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let with_version = |path: PathBuf| {
        let version = version(path.file_name()?.as_bytes())?;
        path.is_file().then_some((version, path))
    };
    paths.into_iter().filter_map(with_version).max().map(|(_, path)| path)
}

fn newest_in(folder: &Path) -> Option<PathBuf> {
    newest(folder.read_dir().ok()?.flatten().map(|entry| entry.path()))
}

fn user_cache() -> Option<PathBuf> {
    let cache = variable::<PathBuf>(c"XDG_CACHE_HOME").filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(variable::<PathBuf>(c"HOME")?.join(".cache")))?;
    Some(cache.join("ebb").join(format!("runtime-{}", std::env::consts::ARCH)))
}

fn on_system() -> Option<PathBuf> {
    (library_path().iter().find_map(|folder| newest_in(folder)))
        .or_else(|| newest(system_libraries(|name| version(name).is_some())))
        .or_else(|| default_folders().find_map(|folder| newest_in(&folder)))
}

#[cfg(test)]
mod tests {
    use super::version;

    #[test]
    fn versions_compare_as_numbers_and_other_libraries_have_none() {
        assert!(version(b"libonnxruntime.so.1.32.0") > version(b"libonnxruntime.so.1.9.1"));
        assert_eq!(version(b"libonnxruntime.so"), Some(vec![]));
        assert_eq!(version(b"libonnxruntime.so.1.bak"), None);
        assert_eq!(version(b"libonnxruntime_providers_shared.so"), None);
    }
}
