//! The headers as C and C++ users meet them: alone, in the examples, and as they were when released.

use std::path::PathBuf;

use ebb_tests::{Build, Need, Run, command, iris, plugin, root, scratch};

use crate::harness::{Case, case, exhaustive, generated, scenario, source};

pub const CASES: &[Case] = &[
    case!(each_header_compiles_alone_with_gcc),
    case!(each_header_compiles_alone_with_clang).needs(&[Need::Clang]),
    case!(the_examples_classify_flowers),
    case!(the_wrapper_works_with_exceptions),
    case!(the_wrapper_works_without_exceptions).needs(&[Need::Clang]),
    case!(an_on_demand_model_comes_and_goes),
    case!(a_users_library_unloads_when_built_with_gcc),
    case!(a_users_library_unloads_when_built_with_clang).needs(&[Need::Clang]),
    case!(a_users_library_that_hides_its_symbols_unloads_from_a_c_program),
    case!(a_program_built_for_the_released_header_still_runs),
];

#[track_caller]
fn compiles_alone(compiler: &str, header: &str, flags: &[&str]) {
    command(compiler)
        .args(["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"])
        .args(flags)
        .arg("-include")
        .arg(root().join("ffi/include").join(header))
        .arg("/dev/null")
        .succeeds();
}

fn each_header_compiles_alone_with_gcc() {
    compiles_alone("gcc", "ebb.h", &["-xc", "-std=c99"]);
    compiles_alone("g++", "ebb.h", &["-xc++", "-std=c++11"]);
    compiles_alone("g++", "ebb.hpp", &["-xc++", "-std=c++20"]);
    compiles_alone("g++", "ebb_on_demand.hpp", &["-xc++", "-std=c++17", "-fno-exceptions", "-fno-rtti"]);
}

fn each_header_compiles_alone_with_clang() {
    compiles_alone("clang", "ebb.h", &["-xc", "-std=c17"]);
    compiles_alone("clang++", "ebb_on_demand.hpp", &["-xc++", "-std=c++17", "-stdlib=libc++"]);
}

fn the_examples_classify_flowers() {
    for source in ["ffi/examples/classify.c", "ffi/examples/classify.cpp"] {
        let example = Build::program(source).compile();
        let output = command(&example).arg(plugin()).arg(iris()).succeeds();
        for line in ["flower 0: class 1", "flower 1: class 0", "flower 2: class 2"] {
            assert!(output.contains(line), "{source} printed {output}");
        }
        let with_another_user =
            command(&example).arg(plugin()).arg(iris()).env("LD_PRELOAD", plugin()).succeeds();
        assert!(!with_another_user.contains("unloaded"), "{source} printed {with_another_user}");
        let failed = command(&example).arg(plugin()).arg("missing.onnx").finishes();
        assert!(failed.status.code() == Some(1) && failed.stderr.contains("missing.onnx"), "{failed:?}");
    }
}

#[track_caller]
fn wrapper_works(compiler: &'static str, flag: &str) {
    let host = Build::host(source("headers/wrapper.cpp")).compiler(compiler).flag("-O0").flag(flag).compile();
    let folder = scratch(&format!("headers/wrapper{flag}"));
    command(host).arg("every_call").arg(generated("small")).current_dir(folder).succeeds();
}

fn the_wrapper_works_with_exceptions() {
    wrapper_works("g++", "-fexceptions");
}

fn the_wrapper_works_without_exceptions() {
    wrapper_works("clang++", "-fno-exceptions");
}

fn an_on_demand_model_comes_and_goes() {
    let host = Build::host(source("headers/on_demand.cpp")).flag("-O0").compile();
    let cache = scratch("headers/on_demand").join("cache");
    command(host).arg("every_call").arg(cache).current_dir(generated("small")).succeeds();
}

fn users_library(compiler: &'static str, flags: &[&str]) -> PathBuf {
    let build = Build::library(source("headers/user_library.cpp")).compiler(compiler).flag("-g0");
    flags.iter().fold(build, Build::flag).compile()
}

/// Tries the `usual` builds or, in a full sweep, each standard at each level of optimization.
#[track_caller]
fn users_library_unloads(compiler: &'static str, usual: &[[&str; 2]]) {
    let levels = ["-O0", "-Og", "-O1", "-O2", "-O3", "-Os"];
    let all =
        ["-std=c++17", "-std=c++20", "-std=c++2b"].map(|standard| levels.map(|level| [standard, level]));
    for flags in if exhaustive() { all.as_flattened() } else { usual } {
        let library = users_library(compiler, flags);
        let symbols =
            command("readelf").args(["--wide", "--demangle", "--dyn-syms"]).arg(&library).succeeds();
        let unique: Vec<&str> = symbols.lines().filter(|line| line.contains(" UNIQUE ")).collect();
        assert!(unique.is_empty(), "{compiler} {flags:?} gave {unique:#?}");
        scenario("headers/application.c", "in_cpp").arg(library).succeeds();
    }
}

fn a_users_library_unloads_when_built_with_gcc() {
    users_library_unloads("g++", &[["-std=c++17", "-O0"], ["-std=c++20", "-O0"]]);
}

fn a_users_library_unloads_when_built_with_clang() {
    users_library_unloads("clang++", &[["-std=c++17", "-O0"]]);
}

/// A libstdc++ that comes in with a library binds to the templates that the library exports, and never leaves.
fn a_users_library_that_hides_its_symbols_unloads_from_a_c_program() {
    let script = format!("-Wl,--version-script={}", source("headers/user_library.map").display());
    scenario("headers/application.c", "in_c").arg(users_library("g++", &["-O0", &script])).succeeds();
}

fn a_program_built_for_the_released_header_still_runs() {
    let program = Build::program("tests/compat/1.0/every_entry.c").compile();
    command(program).current_dir(scratch("headers/compat")).succeeds();
}
