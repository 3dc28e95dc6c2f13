//! Every supported runtime, the modules that an engine reports, and the order in which runtimes are found.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use ebb_ffi::{
    EBB_FOUND_BESIDE_PLUGIN, EBB_FOUND_ENVIRONMENT, EBB_FOUND_OPTION, EBB_FOUND_SYSTEM, EBB_FOUND_USER_CACHE,
};
use ebb_tests::{
    MORE_RUNTIME_VERSIONS, Need, RUNTIME_VERSIONS, Run, plugin, runtime_from_npm, runtime_version,
    runtime_with_rpath, scratch,
};

use crate::harness::{Case, case, readelf, scenario};

pub const CASES: &[Case] = &[
    case!(official_runtimes_work_with_no_warning),
    case!(npms_runtime_works_with_no_warning).needs(&[Need::Npm]),
    case!(runtime_gets_its_own_libstdcxx_through_its_rpath).needs(&[Need::Conda]),
    case!(runtimes_are_found_in_the_documented_order),
];

const HOST: &str = "runtimes/runtimes.c";

fn tagged<'a>(output: &'a str, tag: &'a str) -> impl Iterator<Item = &'a str> {
    output.lines().filter_map(move |line| line.strip_prefix(tag)?.strip_prefix(' '))
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).expect("a hexadecimal number")
}

/// A line of `/proc/self/maps`.
#[derive(Debug)]
struct Mapping<'a> {
    start: u64,
    permissions: &'a str,
    offset: u64,
    path: &'a str,
}

impl<'a> Mapping<'a> {
    fn parse(line: &'a str) -> Self {
        let [range, permissions, offset, _device, _inode, path] = line.splitn(6, ' ').collect::<Vec<_>>()[..]
        else {
            panic!("not a mapping: {line}");
        };
        let (start, _end) = range.split_once('-').unwrap();
        Self { start: hex(start), permissions, offset: hex(offset), path: path.trim() }
    }
}

/// Checks one `module` line against the kernel's mappings and the file's notes, and returns the file.
fn check_module(module: &str, output: &str) -> PathBuf {
    let [base, size, build_id, path] = module.splitn(4, ' ').collect::<Vec<_>>()[..] else {
        panic!("not a module: {module}");
    };
    let file = fs::canonicalize(path).unwrap();
    // The host may have the same file mapped elsewhere, so look only inside the module's range.
    let range = hex(base)..hex(base) + hex(size);
    let inside: Vec<Mapping> =
        tagged(output, "map").map(Mapping::parse).filter(|mapping| range.contains(&mapping.start)).collect();
    let name = file.to_str().unwrap();
    assert_eq!(inside[0].start, range.start, "{module}: {inside:?}");
    assert_eq!((inside[0].offset, inside[0].path), (0, name), "the base is the file's first byte");
    assert!(inside.iter().all(|mapping| ["", name].contains(&mapping.path)), "{module}: {inside:?}");
    assert!(
        inside.iter().any(|mapping| mapping.permissions == "rw-p"),
        "the data, which comes last, is inside"
    );

    let notes = readelf("--notes", &file);
    let noted = notes.split_once("Build ID: ").and_then(|(_, rest)| rest.split_whitespace().next());
    assert_eq!(build_id, noted.unwrap_or(""), "{path}");
    file
}

/// Runs both models to baseline, and returns the private modules.
fn check_runtime(runtime: &Path, version: &str) -> Vec<PathBuf> {
    let output = scenario(HOST, "use").arg(runtime).succeeds();
    assert_eq!(tagged(&output, "version").collect::<Vec<_>>(), [version]);
    assert_eq!(tagged(&output, "log").collect::<Vec<_>>(), [""; 0], "{runtime:?} has warnings");

    let modules: Vec<PathBuf> = tagged(&output, "module").map(|line| check_module(line, &output)).collect();
    assert_eq!(modules[0], fs::canonicalize(runtime).unwrap());
    for name in ["libstdc++", "libgcc_s"] {
        assert!(modules.iter().any(|path| path.to_string_lossy().contains(name)), "{name}: {modules:?}");
    }
    modules
}

fn official_runtimes_work_with_no_warning() {
    for version in RUNTIME_VERSIONS.into_iter().chain(MORE_RUNTIME_VERSIONS) {
        check_runtime(&runtime_version(version), version);
    }
}

fn npms_runtime_works_with_no_warning() {
    check_runtime(&runtime_from_npm(), "1.31.1");
}

fn runtime_gets_its_own_libstdcxx_through_its_rpath() {
    let modules = check_runtime(&runtime_with_rpath(), "1.24.2");
    assert!(modules.iter().all(|path| path.parent() == modules[0].parent()), "{modules:?}");
}

fn put_runtime(folder: &Path, version: &str, name: &str) {
    fs::create_dir_all(folder).unwrap();
    symlink(runtime_version(version), folder.join(name)).unwrap();
}

/// Fills each place in turn, from the last to the first. Each must win over all that are filled already.
fn runtimes_are_found_in_the_documented_order() {
    let home = scratch("search_order");
    let beside = home.join("app");
    let system = home.join("system");
    fs::create_dir(&beside).unwrap();
    fs::copy(plugin(), beside.join("libebb.so")).unwrap();
    let host = |name: &str| {
        let mut host = scenario(HOST, name);
        host.env("EBB_PLUGIN", beside.join("libebb.so")).env("HOME", &home).env("LD_LIBRARY_PATH", &system);
        host.env_remove("EBB_RUNTIME").env_remove("XDG_CACHE_HOME");
        host
    };
    let expect = |host: &mut std::process::Command, place: u32, version: &str| {
        assert_eq!(host.succeeds(), format!("{place} {version}\n"));
    };
    let cache = format!("ebb/runtime-{}", std::env::consts::ARCH);

    host("nothing_found").succeeds();

    put_runtime(&system, "1.32.0", "libonnxruntime.so.1");
    expect(&mut host("search"), EBB_FOUND_SYSTEM, "1.32.0");

    put_runtime(&home.join(".cache").join(&cache), "1.28.0", "libonnxruntime.so.1.28.0");
    expect(&mut host("search"), EBB_FOUND_USER_CACHE, "1.28.0");
    put_runtime(&home.join("xdg").join(&cache), "1.20.1", "libonnxruntime.so.1.20.1");
    expect(host("search").env("XDG_CACHE_HOME", home.join("xdg")), EBB_FOUND_USER_CACHE, "1.20.1");

    // Versions are compared as numbers: as text, 1.9 would be the higher.
    put_runtime(&beside, "1.20.1", "libonnxruntime.so.1.9.0");
    put_runtime(&beside, "1.22.1", "libonnxruntime.so.1.22.1");
    expect(&mut host("search"), EBB_FOUND_BESIDE_PLUGIN, "1.22.1");
    put_runtime(&beside.join("ebb"), "1.32.0", "libonnxruntime.so.1.32.0");
    expect(&mut host("search"), EBB_FOUND_BESIDE_PLUGIN, "1.32.0");

    let mut host = host("search");
    expect(host.env("EBB_RUNTIME", runtime_version("1.20.1")), EBB_FOUND_ENVIRONMENT, "1.20.1");
    expect(host.arg(runtime_version("1.28.0")), EBB_FOUND_OPTION, "1.28.0");
}
