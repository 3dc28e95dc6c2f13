//! The plugin beside other users, other runtimes, other C++ libraries and other allocators.

use std::fs;

use ebb_tests::{Build, Run, command, plugin, python, root, runtime_version, scratch};

use crate::{case, source};

#[test]
fn two_users_of_one_plugin() {
    case("sharing", "two_users").succeeds();
}

#[test]
fn users_come_and_go_on_several_threads() {
    case("sharing", "users_on_several_threads").succeeds();
}

#[test]
fn two_runtime_versions_at_once() {
    let mut host = case("sharing", "two_versions");
    for version in ["1.20.1", "1.32.0"] {
        host.arg(runtime_version(version)).arg(version);
    }
    host.succeeds();
}

#[test]
fn old_and_new_plugin_overlap() {
    let folder = scratch("overlapping_copies");
    let copies = ["old.so", "new.so"].map(|name| folder.join(name));
    for copy in &copies {
        fs::copy(plugin(), copy).unwrap();
    }
    case("sharing", "overlapping_copies").args(copies).succeeds();
}

#[test]
fn host_loads_its_own_runtime_first() {
    case("own_runtime", "before_ebb").arg(runtime_version("1.22.1")).succeeds();
}

#[test]
fn host_loads_its_own_runtime_later() {
    case("own_runtime", "after_ebb").arg(runtime_version("1.22.1")).succeeds();
}

#[test]
fn python_with_onnxruntime_imported() {
    let script = root().join("tests/python/ctypes_host.py");
    python().arg(script).env("EBB_RUNTIME", runtime_version("1.28.0")).succeeds();
}

fn cxx() -> Build {
    Build::host(source("cxx.cpp"))
}

#[test]
fn cxx_host_with_libstdcxx() {
    command(cxx().compile()).arg("libstdc++").succeeds();
}

#[test]
fn cxx_host_with_libcxx() {
    command(cxx().compiler("clang++").flag("-stdlib=libc++").compile()).arg("libc++abi").succeeds();
}

#[test]
fn cxx_host_replaces_operator_new() {
    command(cxx().flag("-DREPLACE_NEW").flag("-rdynamic").compile()).arg("libstdc++").succeeds();
}

#[track_caller]
fn under_allocator(flag: &str, name: &str, judged: &str) {
    let host = Build::host(source("cycle.c")).flag("-Wl,--no-as-needed").flag(flag).compile();
    command(host).args(["other_allocator", name, judged]).succeeds();
}

#[test]
fn host_under_jemalloc() {
    under_allocator("-l:libjemalloc.so.2", "jemalloc", "baseline");
}

#[test]
fn host_under_tcmalloc() {
    under_allocator("-l:libtcmalloc_minimal.so.4", "tcmalloc", "baseline");
}

/// The sanitizer keeps freed memory on purpose.
#[test]
fn host_under_address_sanitizer() {
    under_allocator("-fsanitize=address", "asan", "answers");
}
