//! The headers as C and C++ users meet them: alone, in the examples, and as they were when released.

use ebb_tests::{Build, Run, command, iris, plugin, root, scratch};

use crate::generated;

#[test]
fn each_header_compiles_alone() {
    let cases: [(&str, &str, &[&str]); 6] = [
        ("gcc", "ebb.h", &["-xc", "-std=c99"]),
        ("clang", "ebb.h", &["-xc", "-std=c17"]),
        ("g++", "ebb.h", &["-xc++", "-std=c++11"]),
        ("g++", "ebb.hpp", &["-xc++", "-std=c++17", "-fno-exceptions", "-fno-rtti"]),
        ("g++", "ebb.hpp", &["-xc++", "-std=c++20"]),
        ("clang++", "ebb.hpp", &["-xc++", "-std=c++17", "-stdlib=libc++"]),
    ];
    for (compiler, header, flags) in cases {
        command(compiler)
            .args(["-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"])
            .args(flags)
            .arg("-include")
            .arg(root().join("ffi/include").join(header))
            .arg("/dev/null")
            .succeeds();
    }
}

#[test]
fn the_examples_classify_flowers() {
    for source in ["ffi/examples/classify.c", "ffi/examples/classify.cpp"] {
        let example = Build::program(source).compile();
        let output = command(&example).arg(plugin()).arg(iris()).succeeds();
        for line in ["flower 0: class 1", "flower 1: class 0", "flower 2: class 2"] {
            assert!(output.contains(line), "{source} printed {output}");
        }
        let failed = command(&example).arg(plugin()).arg("missing.onnx").finishes();
        assert!(failed.status.code() == Some(1) && failed.stderr.contains("missing.onnx"), "{failed:?}");
    }
}

#[test]
fn the_wrapper_works_with_and_without_exceptions() {
    for (compiler, flag) in [("g++", "-fexceptions"), ("clang++", "-fno-exceptions")] {
        let host =
            Build::host("tests/c/models/wrapper.cpp").compiler(compiler).flag("-O0").flag(flag).compile();
        command(host).arg(generated("small")).current_dir(scratch("models/wrapper")).succeeds();
    }
}

#[test]
fn a_program_built_for_the_released_header_still_runs() {
    let program = Build::program("tests/compat/1.0/every_entry.c").compile();
    command(program).current_dir(scratch("models/compat")).succeeds();
}
