//! The whole API gives what plain ONNX Runtime gives.

use std::fs;
use std::path::{Path, PathBuf};

use ebb_tests::{Build, Need, RUNTIME_VERSIONS, Run, runtime, runtime_from_npm, runtime_version, scratch};

use super::{Client, HEADERS, Library, as_on_plain};
use crate::harness::{Case, case, exhaustive, generated, show, source};

pub const CASES: &[Case] = &[
    case!(every_entry_of_every_table_is_a_thunk).needs(HEADERS),
    case!(the_check_sees_an_entry_that_is_no_thunk).needs(HEADERS),
    case!(threads_and_callbacks).needs(HEADERS),
    case!(allocators_bindings_and_adapters).needs(HEADERS),
    case!(options_and_errors).needs(HEADERS),
    case!(the_runtimes_log_goes_to_stderr).needs(HEADERS),
    case!(providers_fail_and_the_cpu_is_used).needs(&[Need::Conda, Need::Npm]),
    case!(operators_of_the_host).needs(HEADERS),
    case!(operators_of_a_host_with_another_cxx_library).needs(&[Need::Conda, Need::Clang]),
    case!(operators_in_libraries).needs(HEADERS),
    case!(a_library_may_own_sessions).needs(HEADERS),
    case!(onnx_operator_cases_on_the_oldest_runtime).needs(HEADERS),
    case!(onnx_operator_cases_on_the_newest_runtime).needs(HEADERS),
    case!(every_way_to_store_weights).needs(HEADERS),
];

fn oldest_and_newest() -> [PathBuf; 2] {
    [runtime_version(RUNTIME_VERSIONS[0]), runtime()]
}

#[track_caller]
fn on_both_runtimes(file: &str, scenarios: &[&str]) {
    for runtime in oldest_and_newest() {
        for scenario in scenarios {
            as_on_plain(|library| Client::on(&runtime, library, file, scenario));
        }
    }
}

fn every_entry_of_every_table_is_a_thunk() {
    for version in RUNTIME_VERSIONS {
        let runtime = runtime_version(version);
        let bytes = fs::read(&runtime).unwrap();
        let texts = bytes.split(|&byte| byte == 0).filter(|text| text.starts_with(b"Ort") && text.len() < 99);
        let names =
            texts.filter_map(|text| str::from_utf8(text).ok()).filter(|text| text.contains("_SinceV"));
        let client = Client::on(&runtime, Library::DropIn, "tables.c", "every_entry_is_a_thunk");
        let counts = client.with(|host| host.args(names).env("ORT_DISABLE_TELEMETRY", "1")).succeeds().stdout;
        show(&format!("{version}\n{counts}"));
        assert_eq!(counts.contains("experimental: 0"), version < "1.28");
    }
}

fn the_check_sees_an_entry_that_is_no_thunk() {
    let passing_on = Build::library(source("drop_in/passing_on.c")).compile();
    let client = Client::new(Library::Plain, "tables.c", "every_entry_is_a_thunk");
    let mut client = client.with(|host| host.env("CLIENT_LIBRARY", passing_on));
    assert!(client.command.finishes().stderr.contains("is no thunk"));
}

fn threads_and_callbacks() {
    on_both_runtimes(
        "api.cpp",
        &["any_thread_can_call", "runs_asynchronously", "global_pools", "the_hosts_own_workers", "loggers"],
    );
    Client::new(Library::DropIn, "api.cpp", "host_code_on_a_worker_leaves_one_arena").succeeds();
}

fn allocators_bindings_and_adapters() {
    on_both_runtimes("api.cpp", &["allocators", "the_hosts_allocator", "io_binding", "lora"]);
    Client::new(Library::DropIn, "api.cpp", "countless_allocators_and_loggers").succeeds();
}

fn options_and_errors() {
    on_both_runtimes(
        "api.cpp",
        &["errors", "options_that_change_the_model", "the_models_file_may_be_rewritten", "denormals"],
    );
    as_on_plain(|library| Client::new(library, "api.cpp", "model_editor"));
}

fn the_runtimes_log_goes_to_stderr() {
    for library in [Library::Plain, Library::DropIn] {
        let stderr = Client::new(library, "api.cpp", "default_logger").succeeds().stderr;
        assert!(stderr.contains("Session successfully initialized"), "{library:?}: {stderr}");
    }
}

/// npm's build has CUDA and TensorRT, and opens their libraries from its own folder.
fn providers_fail_and_the_cpu_is_used() {
    let folder = scratch("drop_in/providers");
    let runtime = folder.join("libonnxruntime.so.1");
    fs::copy(runtime_from_npm(), &runtime).unwrap();
    let trap = Build::library(source("drop_in/constructor.c")).flag("-DABORTS").compile();
    for name in ["shared", "cuda", "tensorrt"] {
        fs::copy(&trap, folder.join(format!("libonnxruntime_providers_{name}.so"))).unwrap();
    }
    let client = Client::on(&runtime, Library::DropIn, "api.cpp", "providers_fail_and_the_cpu_is_used");
    client.with(|host| host.arg(trap)).succeeds();
    fs::remove_dir_all(folder).unwrap();
}

fn operators_of_the_host() {
    let scenarios = [
        "exceptions_become_errors",
        "an_exception_on_a_worker_becomes_an_error",
        "a_kernel_can_use_the_whole_api",
        "an_exception_leaves_a_loop_that_has_no_workers",
        "registered_by_a_function",
    ];
    on_both_runtimes("operators.cpp", &scenarios);
    Client::new(Library::DropIn, "operators.cpp", "a_leaked_session_is_released_without_the_hosts_code")
        .succeeds();
}

/// Plugins often bring their own C++ library and unwinder.
fn operators_of_a_host_with_another_cxx_library() {
    let counter =
        || Build::library(source("custom_operators/counter.cpp")).flag("-O0").flag("-DWITH_STATIC_TLS");
    let counter =
        || counter().flag("-static-libstdc++").flag("-static-libgcc").flag("-Wl,--exclude-libs,ALL");
    let with_static = counter();
    let with_libcxx = counter().compiler("clang++").flag("-stdlib=libc++");
    // To libstdc++, libc++'s exceptions are of no known type.
    for (build, complaint) in [(with_static, "nothing to count"), (with_libcxx, "unknown exception")] {
        let client = Client::new(Library::DropIn, "operators.cpp", "a_library_keeps_the_drop_in");
        client.with(|host| host.arg(build.compile()).args(["1", complaint])).succeeds();
    }
}

fn operators_in_libraries() {
    let triple = || Build::library(source("custom_operators/triple.c"));
    let counter = || Build::library(source("custom_operators/counter.cpp")).flag("-O0");
    let run = |scenario: &str, build: Build, arguments: [&str; 2]| {
        let fails = scenario.contains("throws").then_some(("EBB_OPERATORS_FAIL", "1"));
        for runtime in oldest_and_newest() {
            let client = Client::on(&runtime, Library::DropIn, "operators.cpp", scenario);
            client.with(|host| host.arg(build.compile()).args(arguments).envs(fails)).succeeds();
        }
    };
    let of_triple = ["6", "nothing to triple"];
    let of_counter = ["1", "nothing to count"];
    // The capsule links these.
    run("a_library", triple(), of_triple);
    run("a_library", counter(), of_counter);
    run("a_library_of_a_leaked_session", counter(), of_counter);
    run("a_library_that_throws_as_it_registers", counter(), of_counter);
    run("a_library_keeps_the_drop_in", counter().flag("-DWITH_ENDLESS_THREAD"), of_counter);
    run("a_library_keeps_the_drop_in", counter().flag("-DWITH_CALLING_THREAD"), of_counter);
    let lender = Build::library(source("drop_in/lender.cpp")).flag("-O0");
    run("a_library_whose_allocator_a_leaked_session_uses", lender, of_counter);
    // And these are left to the system linker.
    run("a_library", triple().flag("-DWITH_DLOPEN"), of_triple);
    run("a_library_whose_handle_the_host_closes", triple(), of_triple);
    run("a_library_keeps_the_drop_in", triple().flag("-DWITH_DLOPEN"), of_triple);
    run("a_library_keeps_the_drop_in", counter().flag("-DWITH_STATIC_TLS"), of_counter);
    run("a_library_that_throws_as_it_registers", counter().flag("-DWITH_STATIC_TLS"), of_counter);
}

fn a_library_may_own_sessions() {
    let model = generated("small").join("step.onnx");
    for runtime in oldest_and_newest() {
        let library = Build::library(source("drop_in/owner.cpp")).flag("-O0").flag(&runtime).compile();
        for scenario in ["a_library", "a_library_of_a_leaked_session", "a_library_at_exit"] {
            let client = Client::on(&runtime, Library::DropIn, "operators.cpp", scenario);
            let mut client = client
                .with(|host| host.arg(&library).args(["3", "nothing to pass on"]).env("OWNED_MODEL", &model));
            assert_eq!(client.succeeds().stdout, "destroyed x\ndestroyed x\n", "{scenario}");
        }
    }
}

/// How many cases ran. The rest fail on plain too, with the same error.
#[track_caller]
fn run_suite(runtime: &Path, suite: PathBuf, source: &str, stride: usize) -> usize {
    let lines = as_on_plain(|library| {
        let client = Client::on(runtime, library, "suite.cpp", "run_suite");
        client.with(|host| host.arg(&suite).arg(source).arg(stride.to_string()))
    });
    let ran = lines.lines().filter(|line| line.contains(": ran ")).count();
    show(&format!("{} from {source}: {ran} of {} ran\n", suite.display(), lines.lines().count()));
    ran
}

fn onnx_operator_cases(runtime: &Path, source: &str, least: usize) {
    let suites = generated("operators");
    let ran = run_suite(runtime, suites.join("fed"), source, 1)
        + run_suite(runtime, suites.join("locale"), source, 1);
    assert!(ran >= least, "only {ran} cases ran");
    let stride = if exhaustive() { 1 } else { 5 };
    assert!(run_suite(runtime, suites.join("embedded"), source, stride) >= least * 9 / 10 / stride);
}

fn onnx_operator_cases_on_the_oldest_runtime() {
    onnx_operator_cases(&oldest_and_newest()[0], "bytes", 870);
}

fn onnx_operator_cases_on_the_newest_runtime() {
    onnx_operator_cases(&runtime(), "file", 1690);
}

fn every_way_to_store_weights() {
    for source in ["file", "bytes"] {
        assert!(run_suite(&runtime(), generated("storage"), source, 1) > 15);
    }
    assert_eq!(run_suite(&runtime(), generated("real"), "file", 1), 6);
}
