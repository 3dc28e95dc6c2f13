//! Ebb's folders in the user's cache.

use std::env;
use std::path::PathBuf;

use ebb_cli::error::{Cause, Failure, Result};

/// `ebb/<name>` under `$XDG_CACHE_HOME` or `~/.cache`. `option` is the flag that names another folder.
pub fn user_cache(name: &str, option: &str) -> Result<PathBuf> {
    // The XDG specification says to ignore a relative path.
    let absolute = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    cache.map(|cache| cache.join("ebb").join(name)).ok_or_else(|| {
        Failure::new(
            Cause::Usage,
            format!("neither XDG_CACHE_HOME nor HOME is set; name a folder with {option}"),
        )
    })
}
