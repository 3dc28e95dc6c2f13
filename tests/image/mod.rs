//! What `libebb.so` exports and imports, and what it asks of the system linker.
//!
//! These cases only read the file, so `scripts/test-aarch64` runs them on the cross-built plugin too.

use std::path::Path;

use ebb_tests::{Build, plugin};

use crate::harness::{Case, case, readelf, source};

pub const CASES: &[Case] = &[
    case!(exports_one_symbol),
    case!(imports_only_what_was_reviewed),
    case!(the_check_sees_an_unreviewed_import),
    case!(needs_neither_a_cxx_library_nor_the_runtime),
    case!(uses_no_static_tls_and_can_be_unloaded),
    case!(the_check_sees_static_tls),
];

/// A library's dynamic symbols, without their versions.
#[derive(Default)]
struct Symbols {
    exports: Vec<String>,
    imports: Vec<String>,
}

impl Symbols {
    fn of(library: &Path) -> Self {
        let mut symbols = Self::default();
        for line in readelf("--dyn-syms", library).lines() {
            if let [_, _, _, _, "GLOBAL" | "WEAK" | "UNIQUE", _, section, name, ..] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            {
                let list = if section == "UND" { &mut symbols.imports } else { &mut symbols.exports };
                list.push(name.split('@').next().unwrap().into());
            }
        }
        symbols
    }
}

fn exports_one_symbol() {
    assert_eq!(Symbols::of(&plugin()).exports, ["ebb_get_api"]);
}

fn unreviewed_imports(library: &Path) -> Vec<String> {
    let lines = include_str!("imports.txt").lines().filter(|line| !line.starts_with('#'));
    let reviewed: Vec<&str> = lines.flat_map(str::split_whitespace).collect();
    let mut imports = Symbols::of(library).imports;
    imports.retain(|name| !reviewed.contains(&name.strip_suffix("64").unwrap_or(name)));
    imports
}

fn imports_only_what_was_reviewed() {
    let unreviewed = unreviewed_imports(&plugin());
    assert!(
        unreviewed.is_empty(),
        "do without these, or review them for tests/image/imports.txt: {unreviewed:?}"
    );
}

fn the_check_sees_an_unreviewed_import() {
    assert_eq!(unreviewed_imports(&Build::library(source("image/random.c")).compile()), ["getrandom"]);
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
