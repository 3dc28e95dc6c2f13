//! The caller's paths, as a helper has to be given them.
#![forbid(unsafe_code)]

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// One that leads into this process, such as `/proc/self/fd/5`, would otherwise lead into the helper.
pub fn for_helper(path: &Path) -> PathBuf {
    let into = |own: &str, part: &str| {
        let rest = path.strip_prefix(own).ok()?;
        Some(Path::new("/proc").join(Path::new("/proc/self").read_link().ok()?).join(part).join(rest))
    };
    into("/proc/self", "").or_else(|| into("/dev/fd", "fd")).unwrap_or_else(|| path.into())
}

/// The same for a C string.
pub fn c_path_for_helper(path: &CStr) -> CString {
    let path = for_helper(OsStr::from_bytes(path.to_bytes()).as_ref());
    CString::new(path.into_os_string().into_vec()).expect("it has gained no zero")
}
