//! How programs find the drop-in, and how it finds the runtime.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use ebb_tests::{Build, Finished, Run, command, drop_in, runtime, runtime_version, scratch};

use super::HEADERS;
use crate::harness::{Case, case, scenario, source};

pub const CASES: &[Case] = &[
    case!(serves_a_program_linked_against_any_release).needs(HEADERS),
    case!(finds_the_runtime_and_never_itself).needs(HEADERS),
    case!(without_a_runtime_one_line_says_why).needs(HEADERS),
    case!(the_plugin_never_takes_it_for_the_runtime),
];

/// A program that was linked against this release, and looks for it beside itself. It prints the runtime's version.
fn linked_against(release: &str, folder: &Path) -> Command {
    let versions = folder.join("versions");
    fs::write(&versions, format!("VERS_{release} {{ global: Ort*; }};")).unwrap();
    let compile = |output: &str, flags: &[&str]| {
        let mut compiler = Command::new("gcc");
        compiler.current_dir(folder).arg("-isystem").arg(ebb_tests::fixture("include"));
        compiler.arg(source("drop_in/versioned.c")).args(flags).args(["-o", output]).succeeds();
    };
    // Before 1.19 the soname is the whole version, for which an installation has links.
    let soname = format!("libonnxruntime.so.{}", if release < "1.19" { release } else { "1" });
    if !folder.join(&soname).exists() {
        symlink("libonnxruntime.so.1", folder.join(&soname)).unwrap();
    }
    compile("stub.so", &["-DRUNTIME", "-shared", &format!("-Wl,-soname,{soname},--version-script=versions")]);
    compile("program", &["stub.so", "-Wl,-rpath,$ORIGIN"]);
    command(folder.join("program"))
}

#[track_caller]
fn quietly(program: &mut Command) -> String {
    let Finished { status, stdout, stderr } = program.finishes();
    assert!(status.success() && stderr.is_empty(), "{status}: {stderr}");
    stdout.trim_end().into()
}

/// A folder whose `libonnxruntime.so.1` is a copy of the drop-in.
fn replaced(name: &str) -> PathBuf {
    let folder = scratch(&format!("drop_in/{name}"));
    fs::copy(drop_in(), folder.join("libonnxruntime.so.1")).unwrap();
    folder
}

fn serves_a_program_linked_against_any_release() {
    let folder = replaced("releases");
    for release in ["1.17.0", "1.17.3", "1.18.1", "1.20.1", "1.24.4", "1.32.0", "1.40.2"] {
        let mut program = linked_against(release, &folder);
        assert_eq!(quietly(program.env("EBB_RUNTIME", runtime_version("1.22.1"))), "1.22.1");
    }
}

/// With no variable, and no runtime in the user's cache.
fn searching(folder: &Path) -> Command {
    let mut program = linked_against("1.20.1", folder);
    program.env_remove("EBB_RUNTIME").env("XDG_CACHE_HOME", folder);
    program
}

fn finds_the_runtime_and_never_itself() {
    let folder = replaced("search");
    let place = |library: &Path, name: &str| {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        symlink(library, folder.join(name)).unwrap();
    };
    let mut program = searching(&folder);
    // Each is preferred to the one before, and copies of the drop-in with higher numbers are passed over.
    place(&runtime_version("1.20.1"), "path/libonnxruntime.so.1.20.1");
    place(&drop_in(), "path/libonnxruntime.so.9");
    place(&drop_in(), "libonnxruntime.so.9");
    assert_eq!(quietly(program.env("LD_LIBRARY_PATH", folder.join("path"))), "1.20.1");

    fs::create_dir_all(folder.join("prefix/lib/ebb/drop-in")).unwrap();
    let installed = folder.join("prefix/lib/ebb/drop-in/libonnxruntime.so.1");
    fs::rename(folder.join("libonnxruntime.so.1"), &installed).unwrap();
    place(&installed, "libonnxruntime.so.1");
    place(&runtime_version("1.22.1"), "prefix/lib/ebb/libonnxruntime.so.1.22.1");
    assert_eq!(quietly(&mut program), "1.22.1");

    place(&runtime_version("1.28.0"), "libonnxruntime.so.1.28.0");
    assert_eq!(quietly(&mut program), "1.28.0");
}

fn without_a_runtime_one_line_says_why() {
    let folder = replaced("nothing");
    let mut program = searching(&folder);
    let not_a_runtime = Build::library(source("image/random.c")).compile();
    let named = [
        (drop_in(), "is Ebb's drop-in"),
        (folder.join("missing"), "cannot open"),
        (not_a_runtime, "other library"),
    ];
    for (path, reason) in [(PathBuf::new(), "ebb runtime install")].into_iter().chain(named) {
        let Finished { status, stdout, stderr } = program.env("EBB_RUNTIME", path).finishes();
        assert!(status.success() && stdout == "no table\n", "{status}: {stdout}");
        assert!(
            stderr.lines().count() == 1 && stderr.starts_with("ebb: ") && stderr.contains(reason),
            "{stderr}"
        );
    }
}

fn the_plugin_never_takes_it_for_the_runtime() {
    let folder = replaced("plugin");
    symlink(runtime(), folder.join("libonnxruntime.so")).unwrap();
    let mut host = scenario("drop_in/searching.c", "prints_the_runtime");
    host.env_remove("EBB_RUNTIME").env("XDG_CACHE_HOME", &folder).env("LD_LIBRARY_PATH", &folder);
    assert_eq!(Path::new(&host.succeeds()), folder.join("libonnxruntime.so"));
}
