//! Which ONNX Runtime library to use.

use crate::capsule::process::Pin;
use crate::capsule::{sys, system_folders, system_libraries};
use crate::error::{Result, error};
use ebb_ffi::*;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The numbers in a name such as `libonnxruntime.so.1.32.0`.
fn version(name: &[u8]) -> Option<Vec<u32>> {
    let numbers = str::from_utf8(name.strip_prefix(b"libonnxruntime.so")?).ok()?;
    let numbers = if numbers.is_empty() { numbers } else { numbers.strip_prefix('.')? };
    numbers.split_terminator('.').map(|number| number.parse().ok()).collect()
}

fn newest(paths: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let versioned =
        |path: PathBuf| Some((version(path.file_name()?.as_bytes()).filter(|_| path.is_file())?, path));
    paths.into_iter().filter_map(versioned).max().map(|(_, path)| path)
}

fn newest_in(folder: &Path) -> Option<PathBuf> {
    newest(folder.read_dir().ok()?.flatten().map(|entry| entry.path()))
}

fn user_cache() -> Option<PathBuf> {
    let cache = sys::variable(c"XDG_CACHE_HOME").map(PathBuf::from).filter(|cache| cache.is_absolute());
    let cache = cache.or_else(|| Some(Path::new(&sys::variable(c"HOME")?).join(".cache")))?;
    Some(cache.join("ebb").join(format!("runtime-{}", std::env::consts::ARCH)))
}

fn on_system() -> Option<PathBuf> {
    let (first, last) = system_folders();
    let search = |folders: Vec<PathBuf>| folders.iter().find_map(|folder| newest_in(folder));
    search(first)
        .or_else(|| newest(system_libraries(|name| version(name).is_some())))
        .or_else(|| search(last))
}

/// The library, and the `EBB_FOUND_` number of the reason. A path that is given is never passed over: if it
/// is wrong, that is an error.
pub fn locate(option: Option<&Path>, plugin: &Pin) -> Result<(PathBuf, u32)> {
    let given = (option.map(|path| (path.to_owned(), EBB_FOUND_OPTION, "the runtime_path option")))
        .or_else(|| Some((sys::variable(c"EBB_RUNTIME")?.into(), EBB_FOUND_ENVIRONMENT, "EBB_RUNTIME")));
    if let Some((path, found, by)) = given {
        return match path.metadata() {
            Ok(_) => Ok((path, found)),
            Err(cause) => Err(error!(
                EBB_RUNTIME_UNAVAILABLE,
                "cannot open ONNX Runtime at {}, named by {by}: {cause}",
                path.display()
            )),
        };
    }
    let beside =
        plugin.folder().and_then(|folder| newest_in(&folder.join("ebb")).or_else(|| newest_in(&folder)));
    (beside.map(|path| (path, EBB_FOUND_BESIDE_PLUGIN)))
        .or_else(|| Some((newest_in(&user_cache()?)?, EBB_FOUND_USER_CACHE)))
        .or_else(|| Some((on_system()?, EBB_FOUND_SYSTEM)))
        .ok_or_else(|| {
            error!(
                EBB_RUNTIME_UNAVAILABLE,
                "no libonnxruntime.so was found beside the plugin, in the user's cache or on the library path; \
                 run `ebb runtime install`, or set EBB_RUNTIME"
            )
        })
}
