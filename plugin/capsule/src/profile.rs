//! What one particular library needs of its capsule.

use std::ffi::CStr;

/// What one particular library needs of its capsule. Start from [`Profile::new`].
pub struct Profile {
    /// A function that it exports. A library without it is refused as some other one.
    pub entry: &'static CStr,
    /// Variables that it sees in place of the process's, as names and values.
    pub environment: &'static [(&'static CStr, &'static CStr)],
    /// Variables that it reads, but that change nothing with that environment. A snapshot serves whatever they are.
    pub idle_variables: &'static [&'static str],
    /// libc functions that are harmless in this library's hands, beside those that are in any. The names are
    /// separated by white space, and a line that starts with `#` is a comment.
    pub safe_imports: &'static str,
    /// How the file names start of libraries that it opens itself, and that cannot work beside a private copy of
    /// it. For those, `dlopen` fails.
    pub refused_libraries: &'static [&'static str],
    /// About how much it allocates in small blocks as it starts. That much is faulted in at once.
    pub start_up_bytes: usize,
    /// The sizes of the small blocks that its workers allocate between jobs, when no call need be under way.
    pub idle_blocks: &'static [usize],
}

impl Profile {
    /// The profile of a library that needs nothing special.
    pub const fn new(entry: &'static CStr) -> Self {
        Self {
            entry,
            environment: &[],
            idle_variables: &[],
            safe_imports: "",
            refused_libraries: &[],
            start_up_bytes: 0,
            idle_blocks: &[],
        }
    }
}
