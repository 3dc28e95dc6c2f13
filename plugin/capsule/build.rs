//! Compiles the replacements that must be written in C, and spells out the list of safe imports.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

fn main() {
    let is_bionic = env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "android");
    let of_bionic = |name: &str| is_bionic.then(|| format!("src/crt/bionic/{name}"));

    let in_c = ["catch", "once", "printf", "sort"].map(|name| format!("src/crt/in_c/{name}.c"));
    println!("cargo::rerun-if-changed=src/crt/in_c");
    cc::Build::new()
        .files(in_c.into_iter().chain(of_bionic("printf.c")).inspect(|path| watch(path)))
        .flag("-fvisibility=hidden")
        .flag("-fasynchronous-unwind-tables")
        // Set in a build for another glibc than the machine's.
        .flags(env::var("DEP_EBB_GUEST_GLIBC_ARG").ok())
        .compile("ebb_crt");

    let lists =
        ["src/crt/safe.txt".into()].into_iter().chain(of_bionic("safe.txt")).inspect(|path| watch(path));
    let list: String =
        lists.map(|path| fs::read_to_string(path).expect("cannot read a list of safe imports")).collect();
    let list = list.replace(",\n", ",");
    let patterns = list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let sorted: BTreeSet<String> = patterns.flat_map(expand).collect();
    let folder = env::var_os("OUT_DIR").expect("Cargo names the output folder");
    fs::write(Path::new(&folder).join("safe_names.txt"), Vec::from_iter(sorted).join("\n"))
        .expect("cannot write the list of safe imports");
}

fn watch(path: &str) {
    println!("cargo::rerun-if-changed={path}");
}

/// Expands braces as a shell does, though they do not nest.
fn expand(pattern: &str) -> Vec<String> {
    let Some((head, rest)) = pattern.split_once('{') else { return vec![pattern.into()] };
    let (choices, tail) = rest.split_once('}').unwrap_or_else(|| panic!("{pattern} has an open brace"));
    choices.split(',').flat_map(|choice| expand(&format!("{head}{choice}{tail}"))).collect()
}
