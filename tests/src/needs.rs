//! What some cases need and a contributor's machine may lack. `scripts/needs.sh` installs it where it can.

use std::env;

/// A tool or a fixture that only some cases need.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// GCC's AddressSanitizer.
    Asan,
    /// Clang, with libc++.
    Clang,
    /// What micromamba fetches: ONNX Runtime's headers, and conda-forge's builds of it.
    Conda,
    /// `libjemalloc.so.2`.
    Jemalloc,
    /// Lilv, the library of LV2 hosts.
    Lilv,
    /// The right to make user and network namespaces.
    Namespaces,
    /// What npm fetches: its build of ONNX Runtime.
    Npm,
    /// The `qemu-x86_64` command.
    Qemu,
    /// The `strace` command.
    Strace,
    /// `libtcmalloc_minimal.so.4`.
    Tcmalloc,
}

impl Need {
    /// Its name in `scripts/needs.sh`.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Whether `scripts/test` could not get it, and said so in `$EBB_TEST_MISSING`. Never true in CI.
    pub fn is_missing(self) -> bool {
        let in_ci = env::var_os("CI").is_some_and(|value| !value.is_empty());
        let missing = env::var("EBB_TEST_MISSING").unwrap_or_default();
        !in_ci && missing.split_whitespace().any(|name| name == self.name())
    }
}
