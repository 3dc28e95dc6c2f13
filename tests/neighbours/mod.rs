//! The plugin beside other users, other runtimes, other C++ libraries and other allocators.

use std::fs;

use ebb_tests::{Build, Need, Run, command, plugin, python, runtime_version, scratch};

use crate::harness::{Case, case, scenario, source};

pub const CASES: &[Case] = &[
    case!(two_runtime_versions_at_once),
    case!(old_and_new_plugin_overlap),
    case!(host_loads_its_own_runtime_first).needs(&[Need::Conda]),
    case!(host_loads_its_own_runtime_later).needs(&[Need::Conda]),
    case!(python_with_onnxruntime_imported),
    case!(cxx_host_with_libstdcxx),
    case!(cxx_host_with_libcxx).needs(&[Need::Clang]),
    case!(cxx_host_replaces_operator_new),
    case!(host_under_jemalloc).needs(&[Need::Jemalloc]),
    case!(host_under_tcmalloc).needs(&[Need::Tcmalloc]),
    case!(host_under_address_sanitizer).needs(&[Need::Asan]),
];

fn two_runtime_versions_at_once() {
    let mut host = scenario("neighbours/sharing.c", "two_versions");
    for version in ["1.20.1", "1.32.0"] {
        host.arg(runtime_version(version)).arg(version);
    }
    host.succeeds();
}

fn old_and_new_plugin_overlap() {
    let folder = scratch("overlapping_copies");
    let copies = ["old.so", "new.so"].map(|name| folder.join(name));
    for copy in &copies {
        fs::copy(plugin(), copy).unwrap();
    }
    scenario("neighbours/sharing.c", "overlapping_copies").args(copies).succeeds();
}

fn host_loads_its_own_runtime_first() {
    scenario("neighbours/own_runtime.c", "before_ebb").arg(runtime_version("1.22.1")).succeeds();
}

fn host_loads_its_own_runtime_later() {
    scenario("neighbours/own_runtime.c", "after_ebb").arg(runtime_version("1.22.1")).succeeds();
}

fn python_with_onnxruntime_imported() {
    let script = source("neighbours/ctypes_host.py");
    python().arg(script).env("EBB_RUNTIME", runtime_version("1.28.0")).succeeds();
}

fn cxx() -> Build {
    Build::host(source("neighbours/cxx.cpp"))
}

fn cxx_host_with_libstdcxx() {
    command(cxx().compile()).args(["exceptions", "libstdc++"]).succeeds();
}

fn cxx_host_with_libcxx() {
    command(cxx().compiler("clang++").flag("-stdlib=libc++").compile())
        .args(["exceptions", "libc++abi"])
        .succeeds();
}

fn cxx_host_replaces_operator_new() {
    command(cxx().flag("-DREPLACE_NEW").flag("-rdynamic").compile())
        .args(["exceptions", "libstdc++"])
        .succeeds();
}

#[track_caller]
fn under_allocator(flag: &str, name: &str, judged: &str) {
    let host = Build::host(source("neighbours/allocator.c")).flag("-Wl,--no-as-needed").flag(flag).compile();
    command(host).args(["other_allocator", name, judged]).succeeds();
}

fn host_under_jemalloc() {
    under_allocator("-l:libjemalloc.so.2", "jemalloc", "baseline");
}

fn host_under_tcmalloc() {
    under_allocator("-l:libtcmalloc_minimal.so.4", "tcmalloc", "baseline");
}

/// The sanitizer keeps freed memory on purpose.
fn host_under_address_sanitizer() {
    under_allocator("-fsanitize=address", "asan", "answers");
}
