//! Finds the plugin.

use crate::library::{Library, unusable};
use crate::{Error, Result, paths, raw};
use std::path::{Path, PathBuf};

/// The versioned name comes first, since the bare one may be a link to another major version.
const NAMES: [&str; 2] = ["libebb.so.1", "libebb.so"];

/// Where a plugin was found. The variants are in the order of the search.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PluginOrigin {
    /// The path given to [`Plugin::open`](crate::Plugin::open).
    Option,
    /// The variable `EBB_PLUGIN`.
    Environment,
    /// The executable's folder, or `../lib` from there.
    BesideExecutable,
    /// The system's library path.
    System,
    /// The copy that the `bundled` feature carries.
    Bundled,
}

pub fn open_path(path: &Path) -> Result<Library> {
    // `dlopen` would search for a bare name, and the working folder may change before unload.
    let path = paths::absolute(path).map_err(|error| unusable(path, error))?;
    Library::open(&path)?
}

/// A plugin that is there but unusable ends the search: going on would hide a broken installation.
pub fn search() -> Result<(Library, PluginOrigin)> {
    let privileged = is_privileged();
    if let Some(path) = std::env::var_os("EBB_PLUGIN").filter(|path| !privileged && !path.is_empty()) {
        let library = open_path(path.as_ref());
        let library = library.map_err(|e| Error::new(e.kind(), format!("{e} (named by EBB_PLUGIN)")))?;
        return Ok((library, PluginOrigin::Environment));
    }
    // A set-user-id program must not trust its own folder, which anybody can choose with a hard link.
    if !privileged && let Some(path) = beside_executable() {
        return Ok((open_path(&path)?, PluginOrigin::BesideExecutable));
    }
    match Library::open(NAMES[0].as_ref()).or_else(|_| Library::open(NAMES[1].as_ref())) {
        Ok(library) => Ok((library?, PluginOrigin::System)),
        Err(error) => last_resort(error),
    }
}

fn is_privileged() -> bool {
    // SAFETY: `getauxval` has no preconditions.
    let value = |key| unsafe { libc::getauxval(key) };
    if cfg!(target_os = "android") {
        // SELinux sets `AT_SECURE` in every app.
        value(libc::AT_UID) != value(libc::AT_EUID) || value(libc::AT_GID) != value(libc::AT_EGID)
    } else {
        value(libc::AT_SECURE) != 0
    }
}

fn beside_executable() -> Option<PathBuf> {
    let executable = paths::read_link(c"/proc/self/exe").ok().or_else(started_as)?;
    let folder = executable.parent()?;
    let folders = [folder.to_owned(), paths::join(folder.parent().unwrap_or(folder), "lib")];
    folders.iter().flat_map(|folder| NAMES.map(|name| paths::join(folder, name))).find(|path| path.is_file())
}

/// The executable, by the path that it was started with. That is all there is without `/proc`.
fn started_as() -> Option<PathBuf> {
    // SAFETY: `getauxval` has no preconditions.
    let name = unsafe { libc::getauxval(libc::AT_EXECFN) };
    // SAFETY: it is null, or terminated text on the first thread's stack, which lasts as long as the process.
    let path = unsafe { raw::path(name as *const _) };
    // A relative path means what it did only while the working folder is the one that the shell left.
    if path.is_relative()
        && std::fs::canonicalize(std::env::var_os("PWD")?).ok()? != std::env::current_dir().ok()?
    {
        return None;
    }
    path.canonicalize().ok()
}

#[cfg(not(feature = "bundled"))]
fn last_resort(system: Error) -> Result<(Library, PluginOrigin)> {
    let message = format!(
        "no plugin beside the executable, in its ../lib or on the library path ({system}). \
         Set EBB_PLUGIN to the path of libebb.so, or turn on the `bundled` feature of ebb-host"
    );
    Err(Error::new(crate::ErrorKind::PluginUnavailable, message))
}

#[cfg(feature = "bundled")]
fn last_resort(_system: Error) -> Result<(Library, PluginOrigin)> {
    Ok((crate::bundled::open()?, PluginOrigin::Bundled))
}
