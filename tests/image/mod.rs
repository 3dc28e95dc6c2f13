//! What `libebb.so` and the drop-in export and import, and what they ask of the system linker.
//!
//! These cases only read the files, so `scripts/test-aarch64` runs them on the cross-built ones too.

use std::path::Path;
use std::process::Command;

use ebb_tests::{Build, Run, drop_in, plugin, runtime};

use crate::harness::{Case, case, readelf, source};

pub const CASES: &[Case] = &[
    case!(exports_one_symbol),
    case!(imports_only_what_was_reviewed),
    case!(the_drop_in_exports_what_the_runtime_does),
    case!(the_check_sees_an_unreviewed_import),
    case!(needs_neither_a_cxx_library_nor_the_runtime),
    case!(uses_no_static_tls_and_can_be_unloaded),
    case!(the_check_sees_static_tls),
    case!(cxx_exceptions_meet_no_clean_up_of_rusts),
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

fn the_drop_in_exports_what_the_runtime_does() {
    let mut exports = Symbols::of(&drop_in()).exports;
    exports.sort();
    let providers = ["CPU", "CUDA", "Dnnl", "MIGraphX", "Nnapi", "ROCM", "Tensorrt"];
    assert_eq!(exports[0], "OrtGetApiBase");
    assert_eq!(
        exports[1..],
        providers.map(|name| format!("OrtSessionOptionsAppendExecutionProvider_{name}"))
    );
    let of_runtime = Symbols::of(&runtime()).exports;
    assert!(
        of_runtime.iter().all(|name| exports.contains(name) || name.starts_with("VERS_")),
        "{of_runtime:?}"
    );
    assert!(readelf("--dynamic", &drop_in()).contains("soname: [libonnxruntime.so.1]"));
}

fn unreviewed_imports(library: &Path) -> Vec<String> {
    let lines = include_str!("imports.txt").lines().filter(|line| !line.starts_with('#'));
    let reviewed: Vec<&str> = lines.flat_map(str::split_whitespace).collect();
    let mut imports = Symbols::of(library).imports;
    imports.retain(|name| !reviewed.contains(&name.strip_suffix("64").unwrap_or(name)));
    imports
}

fn imports_only_what_was_reviewed() {
    let unreviewed = [plugin(), drop_in()].map(|library| unreviewed_imports(&library)).concat();
    assert!(
        unreviewed.is_empty(),
        "do without these, or review them for tests/image/imports.txt: {unreviewed:?}"
    );
}

fn the_check_sees_an_unreviewed_import() {
    assert_eq!(unreviewed_imports(&Build::library(source("image/random.c")).compile()), ["getrandom"]);
}

fn needs_neither_a_cxx_library_nor_the_runtime() {
    let dynamic = readelf("--dynamic", &plugin()) + &readelf("--dynamic", &drop_in());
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
    let dynamic = readelf("--dynamic", &plugin()) + &readelf("--dynamic", &drop_in());
    assert!(!dynamic.contains("STATIC_TLS") && !dynamic.contains("NODELETE"), "{dynamic}");
    assert!(!relocates_static_tls(&plugin()) && !relocates_static_tls(&drop_in()));
}

/// The control, built for the plugin's architecture.
fn the_check_sees_static_tls() {
    let is_aarch64 = readelf("--file-header", &plugin()).contains("AArch64");
    let compiler = if is_aarch64 { "aarch64-linux-gnu-gcc" } else { "gcc" };
    let library = Build::library(source("image/thread_local.c")).compiler(compiler);
    assert!(!relocates_static_tls(&library.compile()));
    assert!(relocates_static_tls(&library.flag("-ftls-model=initial-exec").compile()));
}

/// The starts of the functions that have something to do when an exception passes through them.
fn functions_with_clean_up(library: &Path) -> Vec<u64> {
    let frames = readelf("--debug-dump=frames", library);
    let with_table =
        frames.split("\n\n").filter(|entry| entry.contains(" FDE ") && entry.contains("Augmentation data"));
    let start = |entry: &str| u64::from_str_radix(entry.split_once("pc=")?.1.split_once("..")?.0, 16).ok();
    with_table.filter_map(start).collect()
}

/// The capsule's unwinder cannot run it, and the compiler does not know.
fn cxx_exceptions_meet_no_clean_up_of_rusts() {
    let with_clean_up = functions_with_clean_up(&drop_in());
    let symbols = Command::new("readelf").args(["--wide", "--syms", "--demangle"]).arg(drop_in()).succeeds();
    let have_clean_up = |name: &str| -> Vec<bool> {
        let functions = symbols.lines().filter(|line| line.contains(" FUNC ") && line.ends_with(name));
        let starts =
            functions.map(|line| u64::from_str_radix(line.split_whitespace().nth(1).unwrap(), 16).unwrap());
        starts.map(|start| with_clean_up.contains(&start)).collect()
    };
    for name in [
        "operators::create",
        "operators::create_v2",
        "operators::compute",
        "operators::destroy",
        "parallel_for::step",
        "method_of_host::method",
        "allocators::allocate_for",
        "call_entry::allocate",
        "HostException::throw_to_library",
    ] {
        let found = have_clean_up(name);
        assert!(!found.is_empty() && !found.contains(&true), "{name}: {found:?}");
    }
    // This may have been inlined into those.
    assert!(!have_clean_up("proxies::call_or_throw").contains(&true));
    assert_eq!(have_clean_up("sessions::create"), [true], "the control");
}
