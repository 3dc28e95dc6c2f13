//! Builds the libraries of custom operators that `custom_operators.cpp` loads.

use std::path::PathBuf;
use std::time::Duration;

use ebb_tests::{Build, Need, command};

use crate::harness::{Case, case, engine_host, generated, run_in_scratch, source};

const HEADERS: &[Need] = &[Need::Conda];

pub const CASES: &[Case] = &[
    case!(an_operator_runs_fails_and_unloads).needs(HEADERS),
    case!(each_engine_has_its_own_copy_which_is_counted_and_unloads).needs(HEADERS),
    case!(a_library_that_fails_to_register_unloads).needs(HEADERS),
    case!(a_replaced_library_is_linked_anew).needs(HEADERS),
    case!(a_library_brings_its_own_dependencies).needs(HEADERS),
    case!(a_librarys_own_free_is_outranked_as_by_libcs).needs(HEADERS),
    case!(a_timeout_refuses_no_memory_to_a_librarys_kernel).needs(HEADERS),
    case!(a_library_that_needs_the_system_linker_works_in_one_engine).needs(HEADERS),
    case!(such_a_library_passes_to_another_engine_once_it_is_free).needs(HEADERS),
    case!(a_library_that_the_host_has_opened_is_shared_with_it).needs(HEADERS),
    case!(a_thread_that_never_ends_keeps_the_runtime_and_does_not_block_shutdown).needs(HEADERS),
];

#[track_caller]
fn run(scenario: &str, library: &Build, arguments: &[&str]) {
    let mut host = command(engine_host("custom_operators/custom_operators.cpp"));
    host.arg(scenario).arg(library.compile()).args(arguments).env("EBB_GENERATED", generated("small"));
    run_in_scratch(&mut host, &format!("custom_operators/{scenario}"), Duration::from_secs(180));
}

fn triple() -> Build {
    Build::library(source("custom_operators/triple.c"))
}

fn counter() -> Build {
    Build::library(source("custom_operators/counter.cpp")).flag("-O0")
}

fn elsewhere() -> PathBuf {
    Build::library(source("custom_operators/elsewhere.c")).compile()
}

fn an_operator_runs_fails_and_unloads() {
    run("triple", &triple(), &[]);
}

fn each_engine_has_its_own_copy_which_is_counted_and_unloads() {
    run("is_each_engines_own", &counter(), &[]);
    run("goes_with_an_engine_that_has_a_pool", &counter(), &[]);
    run("counts_against_the_limit", &counter(), &[]);
}

fn a_library_that_fails_to_register_unloads() {
    run("fails_to_register", &counter(), &[]);
}

fn a_replaced_library_is_linked_anew() {
    run("is_linked_anew_when_its_file_is_replaced", &counter(), &[]);
}

fn a_library_brings_its_own_dependencies() {
    let library = counter()
        .flag("-DWITH_OUTSIDE_FUNCTION")
        .flag("-Wl,--no-as-needed")
        .flag(elsewhere())
        .flag("-static-libstdc++");
    run("works_and_unloads", &library, &["101"]);
}

fn a_librarys_own_free_is_outranked_as_by_libcs() {
    let library = counter().flag("-DWITH_OWN_FREE").flag("-fno-builtin");
    run("works_and_unloads", &library, &["1"]);
}

fn a_timeout_refuses_no_memory_to_a_librarys_kernel() {
    let slow = || counter().flag("-DWITH_SLOW_KERNEL");
    for library in [slow(), slow().flag("-DWITH_STATIC_TLS")] {
        run("survives_a_timeout_inside_its_kernel", &library, &[]);
    }
}

fn a_library_that_needs_the_system_linker_works_in_one_engine() {
    let dlopen_elsewhere = format!("-DWITH_DLOPEN={:?}", elsewhere());
    for (library, first_count, reason) in [
        (counter().flag("-DWITH_STATIC_TLS"), "1", "relocation"),
        (counter().flag("-DWITH_OPENMP").flag("-fopenmp"), "1", "libgomp"),
        (counter().flag("-DWITH_OUTSIDE_FUNCTION"), "1001", "from_elsewhere"),
        (counter().flag("-DWITH_HOOK"), "2001", "from_hook"),
        (counter().flag(dlopen_elsewhere), "101", "dlopen"),
        (counter().flag("-DWITH_SETENV"), "1", "setenv"),
    ] {
        run("is_left_to_the_system", &library, &[first_count, reason]);
    }
}

fn such_a_library_passes_to_another_engine_once_it_is_free() {
    run("passes_from_engine_to_engine", &triple().flag("-DWITH_DLOPEN"), &[]);
}

fn a_library_that_the_host_has_opened_is_shared_with_it() {
    run("shares_its_state_with_a_host_that_has_opened_it", &counter(), &[]);
}

fn a_thread_that_never_ends_keeps_the_runtime_and_does_not_block_shutdown() {
    run("leaves_a_thread", &counter().flag("-DWITH_ENDLESS_THREAD"), &[]);
}
