//! The private linker's rarer paths, with small libraries that check their own relocations.

pub mod imports;

use std::fs;
use std::path::{Path, PathBuf};

use ebb_tests::{Build, Run, scratch};

use crate::bad_input::failing_start;
use crate::harness::{Case, case, readelf, source};

pub const CASES: &[Case] = &[
    case!(indirect_functions_versions_and_thread_locals),
    case!(packed_relative_relocations),
    case!(thread_local_descriptors),
    case!(only_the_old_hash_table),
    case!(code_that_shares_a_segment_with_the_headers),
    case!(addends_of_plt_and_got_slots_are_not_added),
    case!(static_thread_locals_are_refused_by_name),
    case!(a_dependency_is_found_on_the_library_path_or_named_as_missing),
    case!(rpath_comes_before_the_library_path),
    case!(runpath_comes_after_the_library_path),
];

const DEPENDENCY: &str = "liblinked_dependency.so";
const BESIDE: &str = "-Wl,-rpath,$ORIGIN/deps";

/// Builds both libraries with `flags`. Returns the runtime; the dependency is in `deps` beside it.
fn build(test: &str, flags: &[&str]) -> PathBuf {
    let library =
        |file: &str| flags.iter().fold(Build::library(source(file)), |build, flag| build.flag(flag));
    let versions = source("linking/linked_dependency.map");
    let dependency = library("linking/linked_dependency.c")
        .flag(format!("-Wl,-soname,{DEPENDENCY},--version-script"))
        .flag("-Xlinker")
        .flag(versions)
        .compile();
    let folder = scratch(&format!("linker-{test}"));
    fs::create_dir(folder.join("deps")).unwrap();
    fs::copy(&dependency, folder.join("deps").join(DEPENDENCY)).unwrap();
    fs::copy(library("linking/linked_runtime.c").flag(dependency).compile(), folder.join("runtime.so"))
        .unwrap();
    folder.join("runtime.so")
}

/// Requires `start` to fail with `text` and to leave nothing. Returns what the destructors printed.
#[track_caller]
fn start_says(runtime: &Path, library_path: &Path, text: &str) -> String {
    failing_start(runtime).env("LD_LIBRARY_PATH", library_path).arg(text).succeeds()
}

#[track_caller]
fn assert_links(runtime: &Path, library_path: &Path) {
    // The host tries twice, and each time the user is destroyed before its dependency.
    assert_eq!(start_says(runtime, library_path, "linked correctly"), "runtime dependency\n".repeat(2));
}

/// `feature` is what `readelf` must show, to prove that the flags had their effect.
#[track_caller]
fn links_with(flags: &[&str], feature: &str) {
    let runtime = build(feature, &[flags, &[BESIDE]].concat());
    let listing = readelf("--dynamic", &runtime) + &readelf("--relocs", &runtime);
    assert!(listing.contains(feature), "{listing}");
    assert_links(&runtime, Path::new(""));
}

/// A folder with a library of the dependency's name that defines none of its symbols.
fn decoy(test: &str) -> PathBuf {
    let folder = scratch(&format!("linker-decoy-{test}"));
    fs::copy(Build::library(source("linking/impostor.c")).compile(), folder.join(DEPENDENCY)).unwrap();
    folder
}

fn indirect_functions_versions_and_thread_locals() {
    links_with(&[], "_IRELATIVE");
}

fn packed_relative_relocations() {
    links_with(&["-Wl,-z,pack-relative-relocs"], "(RELR)");
}

fn thread_local_descriptors() {
    links_with(&["-mtls-dialect=gnu2"], "_TLSDESC");
}

fn only_the_old_hash_table() {
    links_with(&["-Wl,--hash-style=sysv"], "(HASH)");
}

fn code_that_shares_a_segment_with_the_headers() {
    links_with(&["-Wl,-z,noseparate-code,-z,now", "-fno-plt"], "BIND_NOW");
}

/// `-z mark-plt` writes such addends, but only binutils 2.42 and later have it.
fn addends_of_plt_and_got_slots_are_not_added() {
    const RELA_SIZE: usize = 24;
    const ADDEND: std::ops::Range<usize> = 16..24;
    let runtime = build("mark-plt", &[BESIDE]);
    let mut bytes = fs::read(&runtime).unwrap();
    for section in readelf("--relocs", &runtime).split(" at offset 0x").skip(1) {
        let offset = usize::from_str_radix(section.split(' ').next().unwrap(), 16).unwrap();
        let lines = section.lines().filter(|line| line.contains("R_X86_64_"));
        for (line, rela) in lines.zip(bytes[offset..].chunks_mut(RELA_SIZE)) {
            if line.contains("_JUMP_SLOT") || line.contains("_GLOB_DAT") {
                rela[ADDEND].copy_from_slice(&0x1030u64.to_le_bytes());
            }
        }
    }
    fs::write(&runtime, bytes).unwrap();
    assert!(readelf("--relocs", &runtime).contains("versioned@NEW + 1030"));
    assert_links(&runtime, Path::new(""));
}

fn static_thread_locals_are_refused_by_name() {
    let runtime = build("static-tls", &["-ftls-model=initial-exec", BESIDE]);
    assert_eq!(start_says(&runtime, Path::new(""), "static thread-local storage"), "");
}

fn a_dependency_is_found_on_the_library_path_or_named_as_missing() {
    let runtime = build("library-path", &[]);
    assert_eq!(start_says(&runtime, Path::new(""), DEPENDENCY), "");
    assert_links(&runtime, &runtime.with_file_name("deps"));
}

fn rpath_comes_before_the_library_path() {
    assert_links(&build("rpath", &[BESIDE, "-Wl,--disable-new-dtags"]), &decoy("rpath"));
}

fn runpath_comes_after_the_library_path() {
    let runtime = build("runpath", &[BESIDE, "-Wl,--enable-new-dtags"]);
    let moved = runtime.with_file_name("moved");
    fs::rename(runtime.with_file_name("deps"), &moved).unwrap();
    fs::rename(decoy("runpath"), runtime.with_file_name("deps")).unwrap();
    assert_links(&runtime, &moved);
}
