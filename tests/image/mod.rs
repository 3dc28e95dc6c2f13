//! What `libebb.so` exports, and asks of the system linker.

use ebb_tests::plugin;

use crate::harness::{Case, case, readelf};

pub const CASES: &[Case] = &[
    case!(exports_one_symbol),
    case!(needs_neither_a_cxx_library_nor_the_runtime),
    case!(uses_no_static_tls_and_can_be_unloaded),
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

fn uses_no_static_tls_and_can_be_unloaded() {
    let dynamic = readelf("--dynamic", &plugin());
    assert!(!dynamic.contains("STATIC_TLS") && !dynamic.contains("NODELETE"), "{dynamic}");
    let relocations = readelf("--relocs", &plugin());
    assert!(relocations.contains("_RELATIVE") && !relocations.contains("_TPOFF"));
}
