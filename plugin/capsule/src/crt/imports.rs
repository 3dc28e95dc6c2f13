//! Decides what each import of the library is bound to.

use super::console::{self, Console};
use super::{c_library, failing, fortified, in_c, posix};
use crate::loader::{Binder, Binding};
use crate::state::State;
use std::cmp::Ordering;
use std::ffi::{CStr, c_char, c_void};

/// The names that the `safe.txt` files stand for, sorted, one on each line.
const SAFE_NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/safe_names.txt"));

pub struct Imports<'a> {
    state: &'a State,
    /// `None` if the library may print.
    console: Option<&'a Console>,
}

impl<'a> Imports<'a> {
    pub fn new(state: &'a State, console: Option<&'a Console>) -> Self {
        Self { state, console }
    }

    fn is_safe(&self, name: &str) -> bool {
        let lines = self.state.profile.safe_imports.lines().filter(|line| !line.starts_with('#'));
        has_line(SAFE_NAMES, name) || lines.flat_map(str::split_whitespace).any(|safe| safe == name)
    }
}

/// A binary search of sorted ASCII lines. An index of them would take pages that the library's start needs.
fn has_line(mut sorted: &str, wanted: &str) -> bool {
    while !sorted.is_empty() {
        let line_start = sorted[..sorted.len() / 2].rfind('\n').map_or(0, |newline| newline + 1);
        let (before, rest) = sorted.split_at(line_start);
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        sorted = match wanted.cmp(line) {
            Ordering::Less => before,
            Ordering::Equal => return true,
            Ordering::Greater => after,
        };
    }
    false
}

fn replacement(name: &str) -> Option<*const ()> {
    let tables = [c_library::replacement, posix::replacement, fortified::replacement, in_c::replacement];
    tables.iter().find_map(|replacement| replacement(name))
}

fn is_replaced_only_to_silence(name: &str) -> bool {
    console::is_replaced_only_to_silence(name) || c_library::is_replaced_only_to_silence(name)
}

/// A function that the library looks for among the process's is the one that it would get by importing it.
pub(super) unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *const c_void {
    // SAFETY: the library passes a C string.
    let text = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    let is_global = [libc::RTLD_DEFAULT, libc::RTLD_NEXT].contains(&handle);
    match replacement(&text).or_else(|| failing::replacement(&text)) {
        Some(function) if is_global => function.cast(),
        // SAFETY: the arguments are the library's own.
        _ => unsafe { posix::objects::dlsym(handle, name) },
    }
}

impl Binder for Imports<'_> {
    fn binding(&self, name: &str) -> Binding {
        if name == "dlsym" {
            Binding::Replaced(dlsym as *const ())
        } else if self.console.is_none() && is_replaced_only_to_silence(name) {
            Binding::Safe
        } else if let Some(function) = replacement(name) {
            Binding::Replaced(function)
        } else if let Some(console) = self.console.filter(|_| matches!(name, "stdout" | "stderr")) {
            Binding::Replaced(console.variable())
        } else if let Some(function) = failing::replacement(name) {
            Binding::Failing(function)
        } else if self.is_safe(name) {
            Binding::Safe
        } else {
            Binding::Refused
        }
    }

    fn tls_descriptor_function(&self) -> unsafe extern "C" fn() {
        ebb_sys::arch::prepare_tls_descriptors();
        posix::thread_locals::descriptor_function
    }
}

/// The imports of a library that is added to a capsule, and that the system linker can load instead. So whatever
/// would work only there is refused.
pub struct FaithfulImports<'a> {
    pub imports: Imports<'a>,
    /// What stands in for the profile's entry.
    pub entry: Option<usize>,
}

impl Binder for FaithfulImports<'_> {
    fn binding(&self, name: &str) -> Binding {
        match self.imports.binding(name) {
            // What it opened would be handed the capsule's blocks, and would not be found by its run path.
            _ if name == "dlopen" => Binding::Refused,
            Binding::Failing(_) => Binding::Refused,
            binding => binding,
        }
    }

    fn tls_descriptor_function(&self) -> unsafe extern "C" fn() {
        self.imports.tls_descriptor_function()
    }

    /// The system linker looks in libc first. So a library's own `free` never gets a block from libc's `strdup`.
    fn interposed(&self, name: &CStr) -> Option<*const ()> {
        let entry = self.entry.filter(|_| name == self.imports.state.profile.entry);
        entry.map(std::ptr::with_exposed_provenance).or_else(|| replacement(&name.to_string_lossy()))
    }

    fn refuses_hook(&self, name: &str) -> bool {
        // These are the compiler's own, for profiling, transactional memory and the like.
        !["__", "_ITM_", "_ZGTt"].iter().any(|prefix| name.starts_with(prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_safe_name_is_found_and_no_other() {
        let names: Vec<&str> = SAFE_NAMES.lines().collect();
        assert!(SAFE_NAMES.is_ascii() && names.len() > 1000);
        for name in &names {
            assert!(has_line(SAFE_NAMES, name), "{name}");
            for near in [&name[..name.len() - 1], &name[1..], &format!("{name}_")] {
                assert_eq!(has_line(SAFE_NAMES, near), names.binary_search(&near).is_ok(), "{near}");
            }
        }
    }
}
