//! Decides what each import of the library is bound to.

use super::glibc::{self, Console};
use super::{failing, posix};
use crate::loader::{Binder, Binding};
use crate::state::State;
use std::ptr;

pub struct Imports<'a> {
    state: &'a State,
    console: &'a Console,
    /// Sorted.
    safe: Vec<&'static str>,
}

impl<'a> Imports<'a> {
    pub fn new(state: &'a State, console: &'a Console) -> Self {
        let lines = include_str!("safe.txt").lines().chain(state.profile.safe_imports.lines());
        let names = lines.filter(|line| !line.starts_with('#')).flat_map(str::split_ascii_whitespace);
        let mut safe: Vec<_> = names.collect();
        safe.sort_unstable();
        Self { state, console, safe }
    }
}

impl Binder for Imports<'_> {
    fn binding(&self, name: &str) -> Binding {
        if let Some(function) = posix::replacement(name).or_else(|| glibc::replacement(name)) {
            Binding::Replaced(function)
        } else if let Some(function) = failing::replacement(name) {
            Binding::Failing(function)
        } else if matches!(name, "stdout" | "stderr") {
            Binding::Replaced(self.console.variable())
        } else if self.safe.binary_search(&name).is_ok() {
            Binding::Safe
        } else {
            Binding::Refused
        }
    }

    fn tls_descriptor_function(&self) -> unsafe extern "C" fn() {
        ebb_sys::arch::prepare_tls_descriptors();
        posix::thread_locals::descriptor_function
    }

    fn tls_owner(&self) -> *const () {
        ptr::from_ref(self.state).cast()
    }
}
