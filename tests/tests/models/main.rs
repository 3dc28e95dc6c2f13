//! Models through the C ABI and `ebb.hpp`: every kind of value, memory reports and limits, and the ways to load.
//!
//! The checks are in the hosts under `tests/c/models`, and the models come from `tests/generate`. Some tests
//! take a sample so that CI stays quick; with `EBB_TEST_ALL=1` they run in full.

mod headers;
mod suites;

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ebb_tests::{Build, Run, command, fixture, fixtures, python, root, scratch};

fn exhaustive() -> bool {
    std::env::var_os("EBB_TEST_ALL").is_some()
}

/// The output folder of `tests/generate/<name>.py`, kept among the fixtures until a script or package changes.
fn generated(name: &str) -> PathBuf {
    let (scripts, parent) = (root().join("tests/generate"), fixtures().join("generated"));
    let mut inputs: Vec<_> = fs::read_dir(&scripts).unwrap().map(|entry| entry.unwrap().path()).collect();
    inputs.retain(|path| path.is_file());
    inputs.sort();
    inputs.push(root().join("scripts/requirements.txt"));
    let mut hasher = DefaultHasher::new();
    inputs.iter().for_each(|path| fs::read(path).unwrap().hash(&mut hasher));
    // Suites hold absolute paths, and answers whose last bits depend on the processor.
    let processor = fs::read_to_string("/proc/cpuinfo").unwrap();
    (root(), fixture("venv"), processor.lines().find(|line| line.starts_with("flags"))).hash(&mut hasher);
    let version = hasher.finish().to_string();

    fs::create_dir_all(&parent).unwrap();
    let stamp = parent.join(format!("{name}.stamp"));
    let lock = File::options().create(true).append(true).open(&stamp).unwrap();
    lock.lock().unwrap();
    let folder = parent.join(name);
    if fs::read_to_string(&stamp).unwrap() != version {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        print!("{}", python().arg(scripts.join(format!("{name}.py"))).arg(&folder).succeeds());
        fs::write(&stamp, version).unwrap();
    }
    folder
}

fn host(name: &str) -> PathBuf {
    // Unoptimized, they compile in half the time. Exported, their stand-ins for libc's functions take effect.
    Build::host(format!("tests/c/models/{name}.cpp")).flag("-O0").flag("-rdynamic").compile()
}

/// Runs each test of a host in a process of its own, and reports all that fail.
fn passes_all_tests(name: &str, models: &Path, libraries: &[(&str, PathBuf)]) {
    let host = host(name);
    let limit = Duration::from_secs(if exhaustive() || name == "large" { 3600 } else { 180 });
    let tests = command(&host).succeeds();
    assert!(!tests.is_empty());
    let mut failed = Vec::new();
    for test in tests.lines() {
        let folder = scratch(&format!("models/{test}"));
        let mut command = command(&host);
        command.arg(test).current_dir(&folder).env("EBB_GENERATED", models).envs(libraries.to_vec());
        let finished = command.finishes_within(limit);
        print!("{test}: {}\n{}", finished.status, finished.stdout);
        if finished.status.success() {
            fs::remove_dir_all(folder).unwrap();
        } else {
            println!("{}", finished.stderr);
            failed.push(test);
        }
    }
    assert!(failed.is_empty(), "{} failed {failed:?}", host.display());
}

macro_rules! hosts {
    ($($name:ident),*) => {$(
        #[test]
        fn $name() {
            passes_all_tests(stringify!($name), &generated("small"), &[]);
        }
    )*};
}

hosts!(values, runs, properties, memory, limits, loading, cache);

#[test]
fn options() {
    let pinned = Build::library("tests/c/models/pinned.cpp").flag("-O0");
    let libraries = [
        ("EBB_OPERATORS", Build::library("tests/c/models/triple.c").compile()),
        ("EBB_OPERATORS_PINNED", pinned.compile()),
        ("EBB_OPERATORS_UNPINNED", pinned.flag("-fno-gnu-unique").compile()),
    ];
    passes_all_tests("options", &generated("small"), &libraries);
}

#[test]
#[ignore = "needs 7 GB of disk; run scripts/test-large"]
fn large() {
    let models = scratch("models/large");
    python().arg(root().join("tests/generate/large.py")).arg(&models).succeeds();
    passes_all_tests("large", &models, &[]);
    fs::remove_dir_all(models).unwrap();
}
