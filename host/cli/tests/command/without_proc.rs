//! The command in a chroot or a sandbox that has no `/proc`.

use std::fs;

use ebb_tests::Need;

use crate::*;

/// Runs `program` with no plugin named, where an empty file system covers `/proc`.
fn without_proc(program: impl AsRef<Path>, words: &str) -> Command {
    let mut hidden = command("unshare");
    hidden.args([
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        r#"mount -t tmpfs none /proc && exec "$@""#,
        "sh",
    ]);
    hidden.arg(program.as_ref()).args(words.split_whitespace()).current_dir(&*FILES).env_remove("EBB_PLUGIN");
    hidden
}

/// A copy of the command in `bin` of a new prefix.
fn install(name: &str) -> PathBuf {
    let prefix = scratch(name);
    fs::create_dir(prefix.join("bin")).unwrap();
    command("cp").arg(env!("CARGO_BIN_EXE_ebb")).arg(prefix.join("bin")).succeeds();
    prefix
}

#[test]
fn the_built_in_plugin_runs_and_only_the_processs_memory_is_missing() {
    if Need::Namespaces.is_missing() {
        return eprintln!("skipped: it needs namespaces");
    }
    let program = install("command-no-proc").join("bin/ebb");
    let temporary = scratch("command-no-proc-tmp");
    let ebb = |words| {
        let mut ebb = without_proc(&program, words);
        ebb.env("TMPDIR", &temporary);
        ebb
    };
    let text = ebb("run").succeeds();
    assert!(text.contains("versicolor") && !text.contains("after unload"), "{text}");
    let run = report(&mut ebb("run"));
    assert_eq!([&run["memory"], &run["unloaded"]], [&Value::Null, &true.into()]);
    assert!(ebb("inspect dense.onnx --memory").succeeds().contains("to hold"));
    assert_eq!(report(&mut ebb("bench dense.onnx --runs 1"))["runs"], 1);
    assert!(ebb("run --isolate").succeeds().contains("versicolor"));
    assert_fails(&mut ebb("leakcheck"), 7, "/proc");
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn an_installed_plugin_is_found() {
    if Need::Namespaces.is_missing() {
        return eprintln!("skipped: it needs namespaces");
    }
    let prefix = install("command-no-proc-installed");
    fs::create_dir(prefix.join("lib")).unwrap();
    fs::copy(ebb_tests::plugin(), prefix.join("lib/libebb.so.1")).unwrap();
    for program in [prefix.join("bin/ebb"), "bin/ebb".into()] {
        let which = report(without_proc(&program, "runtime which").current_dir(&prefix));
        assert_eq!(which["plugin"]["origin"], "beside_executable", "{program:?}");
    }
}
