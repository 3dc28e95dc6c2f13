//! What a library's imports of libc are bound to.

use std::fs;
use std::path::Path;
use std::process::Command;

use ebb_tests::{Build, Run, scratch};

use crate::bad_input::failing_start;
use crate::harness::{Case, case, readelf, source};

pub const CASES: &[Case] = &[
    case!(blocks_streams_and_threads_are_the_capsules),
    case!(fortified_functions_are_replaced_too),
    case!(exceptions_pass_through_call_once),
    case!(rusts_standard_library_works),
    case!(all_of_libm_is_safe),
    case!(any_other_import_is_refused_by_name),
];

/// What a library on `self_check.h` says when all is well.
const PASSED: &str = "all checks passed";

fn impostor() -> Build {
    Build::library(source("linking/impostor.c")).flag("-DENTRY")
}

fn check_libc_user(test: &str, library: &Path) {
    let folder = scratch(test);
    assert_eq!(failing_start(library).arg(PASSED).current_dir(&folder).succeeds(), "");
    assert_eq!(fs::read_to_string(folder.join("left_open")).unwrap(), "flushed");
}

fn blocks_streams_and_threads_are_the_capsules() {
    check_libc_user("libc-user", &Build::library(source("linking/libc_user.c")).flag("-O0").compile());
}

fn fortified_functions_are_replaced_too() {
    let library = Build::library(source("linking/libc_user.c")).flag("-D_FORTIFY_SOURCE=2").compile();
    let symbols = readelf("--dyn-syms", &library);
    for name in ["__realpath_chk", "__asprintf_chk", "__pread_chk", "__open_2", "__getdelim"] {
        assert!(symbols.contains(name), "{name}: {symbols}");
    }
    check_libc_user("fortified-libc-user", &library);
}

fn exceptions_pass_through_call_once() {
    failing_start(&Build::library(source("linking/throwing.cpp")).compile()).arg(PASSED).succeeds();
}

fn rusts_standard_library_works() {
    let library = scratch("rust-user").join("librust_user.so");
    let mut compiler = Command::new("rustc");
    compiler.args(["--edition=2024", "--crate-type=cdylib", "-o"]).arg(&library);
    compiler.arg(source("linking/rust_user.rs")).succeeds();
    assert_eq!(failing_start(&library).arg(PASSED).succeeds(), "");
}

/// The names that a part of the system's glibc offers to new programs, up to the newest release that is classed.
fn exports_of(library: &str) -> Vec<String> {
    const NEWEST_MINOR: u32 = 41;
    let path = Command::new("gcc").arg(format!("-print-file-name={library}")).succeeds();
    let symbols = readelf("--dyn-syms", Path::new(path.trim()));
    let versioned = symbols.split_whitespace().filter_map(|word| word.split_once("@@GLIBC_2."));
    let is_classed =
        |version: &str| version.split('.').next().unwrap().parse::<u32>().unwrap() <= NEWEST_MINOR;
    versioned.filter(|(_, version)| is_classed(version)).map(|(name, _)| name.into()).collect()
}

fn all_of_libm_is_safe() {
    let names = [exports_of("libm.so.6"), exports_of("libmvec.so.1")].concat();
    assert!(names.len() > 1000, "{names:?}");
    let table = scratch("all-of-libm").join("table.s");
    fs::write(&table, format!(".section .note.GNU-stack\n.data\n.quad {}\n", names.join(", "))).unwrap();
    let library = impostor().flag(r#"-DVERSION="0.0 linked""#).flag(table).flag("-lmvec").compile();
    failing_start(&library).arg("0.0 linked").succeeds();
}

fn any_other_import_is_refused_by_name() {
    for name in ["argz_add", "seekdir", "thrd_exit", "setusershell"] {
        let library = impostor().flag(format!("-DIMPORT={name}")).compile();
        failing_start(&library).arg(format!("it imports {name}, which Ebb refuses")).succeeds();
    }
}
