//! What `libebb.so` exports, and asks of the system linker.
//!
//! These cases only read the file, so `scripts/test-aarch64` runs them on the cross-built plugin too.

use std::path::Path;

use ebb_tests::{Build, plugin};

use crate::harness::{Case, case, readelf, source};

pub const CASES: &[Case] = &[
    case!(exports_one_symbol),
    case!(needs_neither_a_cxx_library_nor_the_runtime),
    case!(uses_no_static_tls_and_can_be_unloaded),
    case!(the_check_sees_static_tls),
];

fn exports_one_symbol() {
    let symbols = readelf("--dyn-syms", &plugin());
    let defined: Vec<&str> = symbols
        .lines()
        .filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, _, _, "GLOBAL" | "WEAK" | "UNIQUE", _, section, name, ..] if section != "UND" => {
                Some(name)
            }
            _ => None,
        })
        .collect();
    assert_eq!(defined, ["ebb_get_api"]);
}

fn needs_neither_a_cxx_library_nor_the_runtime() {
    let dynamic = readelf("--dynamic", &plugin());
    let needed: Vec<&str> = dynamic.lines().filter(|line| line.contains("(NEEDED)")).collect();
    assert!(needed.iter().any(|line| line.contains("[libc.so.")), "{dynamic}");
    for line in needed {
        let allowed =
            ["[libc.so.", "[libm.so.", "[libdl.so.", "[libpthread.so.", "[libgcc_s.so.", "[ld-linux"];
        assert!(allowed.iter().any(|name| line.contains(name)), "{line}");
    }
}

/// Whether a library has a relocation for static thread-local storage, as x86-64 or aarch64 names it.
fn relocates_static_tls(library: &Path) -> bool {
    let relocations = readelf("--relocs", library);
    assert!(relocations.contains("_RELATIVE"), "readelf does not name these relocations: {relocations}");
    ["R_X86_64_TPOFF", "R_AARCH64_TLS_TPREL"].iter().any(|name| relocations.contains(name))
}

fn uses_no_static_tls_and_can_be_unloaded() {
    let dynamic = readelf("--dynamic", &plugin());
    assert!(!dynamic.contains("STATIC_TLS") && !dynamic.contains("NODELETE"), "{dynamic}");
    assert!(!relocates_static_tls(&plugin()));
}

/// The control, built for the plugin's architecture.
fn the_check_sees_static_tls() {
    let is_aarch64 = readelf("--file-header", &plugin()).contains("AArch64");
    let compiler = if is_aarch64 { "aarch64-linux-gnu-gcc" } else { "gcc" };
    let library = Build::library(source("image/thread_local.c")).compiler(compiler);
    assert!(!relocates_static_tls(&library.compile()));
    assert!(relocates_static_tls(&library.flag("-ftls-model=initial-exec").compile()));
}
