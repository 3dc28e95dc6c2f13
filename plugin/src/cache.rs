//! The entry point about the cache of prepared models and snapshots.

use crate::arguments::{path, text};
use crate::entry::enter;
use ebb_ffi::*;
use ebb_guest::Context;
use engine::{bail, cache};
use std::ffi::{CString, c_char, c_void};

/// What a visitor returns to have the entry removed.
const REMOVE: i32 = 1;

pub unsafe extern "C" fn visit_cache(
    folder: *const c_char,
    visitor: ebb_cache_fn,
    user: *mut c_void,
    error: *mut ebb_error,
) -> ebb_status {
    let visit = |context: &Context| {
        // SAFETY: the caller passes null or a C string.
        let folder = path(unsafe { text(folder, "cache_dir") }?);
        let Some(visitor) = visitor else { bail!(InvalidArgument, "visit is NULL") };
        for entry in cache::entries(folder)? {
            let c_string = |text: &str| CString::new(text).unwrap_or_default();
            let name = c_string(&entry.name);
            let source = c_string(&entry.source);
            let runtime_version = c_string(&entry.runtime_version);
            let shown = ebb_cache_entry {
                state: entry.state,
                name: name.as_ptr(),
                source: source.as_ptr(),
                runtime_version: runtime_version.as_ptr(),
                size_bytes: entry.size,
                last_used: entry.last_used,
                snapshot: entry.is_snapshot.into(),
                ..ebb_cache_entry::default()
            };
            // SAFETY: the caller gave this pair for this call, and the entry's strings outlive the visit.
            if context.call_back(|| unsafe { visitor(user, &shown) }) == REMOVE {
                entry.remove(folder)?;
            }
        }
        Ok(())
    };
    // SAFETY: the caller gives null or room for the error.
    unsafe { enter(error, visit) }
}
