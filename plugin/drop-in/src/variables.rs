//! The environment variables, for those who cannot change a program's code. They are read once, as the engine starts.
#![forbid(unsafe_code)]

use crate::report::say;
use bytesize::ByteSize;
use ebb_sys::process::variable;
use std::ffi::{CStr, OsString};
use std::path::{self, PathBuf};

pub struct Variables {
    pub map_weights: bool,
    pub cache_dir: Option<PathBuf>,
    /// For all models together.
    pub memory_limit: Option<u64>,
    pub report: Option<PathBuf>,
}

impl Variables {
    pub fn read() -> Self {
        // A daemon changes its working folder after it has started.
        let path = |name| variable::<PathBuf>(name).map(|path| path::absolute(&path).unwrap_or(path));
        Self {
            map_weights: parsed(c"EBB_WEIGHTS", "`copy` or `map`", is_map).unwrap_or(false),
            cache_dir: path(c"EBB_CACHE_DIR"),
            memory_limit: parsed(c"EBB_MEMORY_LIMIT", "a size such as 512MiB or 2GB", size),
            report: path(c"EBB_MEMORY_REPORT"),
        }
    }
}

/// A value that makes no sense must not stop a program that could run without it.
fn parsed<T>(name: &CStr, expected: &str, parse: fn(&str) -> Option<T>) -> Option<T> {
    let text = variable::<OsString>(name)?;
    let value = text.to_str().and_then(|text| parse(&text.trim().to_lowercase()));
    if value.is_none() {
        say(format_args!("{} is ignored: it is {text:?}, and should be {expected}", name.to_string_lossy()));
    }
    value
}

fn is_map(text: &str) -> Option<bool> {
    matches!(text, "copy" | "map").then(|| text == "map")
}

/// A bare `K`, `M`, `G` or `T` is binary, as for the command.
fn size(text: &str) -> Option<u64> {
    let binary = if text.ends_with(['k', 'm', 'g', 't']) { "i" } else { "" };
    format!("{text}{binary}").parse().ok().map(|ByteSize(bytes)| bytes).filter(|&bytes| bytes != 0)
}
