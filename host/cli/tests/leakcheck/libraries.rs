//! `--library`, against libraries that each leak one thing.

use std::fs;
use std::path::Path;
use std::process::Command;

use ebb_tests::{Build, Run, scratch};
use serde_json::{Value, json};

use crate::{assert_refused, each, leakcheck, report};

const CYCLES: usize = 8;

fn leaky() -> Build {
    Build::library("host/cli/tests/leakcheck/leaky.c")
}

fn pinned() -> Build {
    Build::library("host/cli/tests/leakcheck/pinned.cpp")
}

fn calling(library: &Path, symbol: &str) -> Command {
    let mut command = leakcheck();
    command.arg("--library").arg(library).args(["--call", symbol, "--cycles", &CYCLES.to_string()]);
    command
}

fn check(library: Build, symbol: &str) -> Value {
    report(&mut calling(&library.compile(), symbol))["subjects"][0].take()
}

#[test]
fn a_clean_library_passes_and_the_harness_itself_leaves_nothing() {
    let subject = report(calling(&leaky().compile(), "tidy").args(["-n", "300"]))["subjects"][0].take();
    assert_eq!(subject["passed"], true, "{subject}");
    assert_eq!(subject["leftovers"], json!([]));
    assert_eq!(each(&subject["phases"], "phase"), ["open", "call", "unload"]);
    assert!(subject["phases"][0]["change"]["mappings"].as_i64() > Some(0));
    assert_eq!(subject["after_each_cycle"]["virtual_bytes"], json!(vec![0; 300]));
    assert!(subject["per_cycle"].as_object().unwrap().values().all(|rate| rate == 0.0), "{subject}");
}

#[test]
fn each_leak_is_measured_exactly_and_named() {
    let leaks = [
        ("heap", "heap_bytes", 8192, None),
        ("mapping", "virtual_bytes", 1 << 20, Some(("anonymous", "r--p"))),
        ("mapped_file", "mappings", 1, Some(("file", "/ebb"))),
        ("thread", "threads", 1, Some(("thread", "\"for (ever)\""))),
        ("descriptor", "descriptors", 1, Some(("descriptor", "/dev/null"))),
        ("key", "keys", 1, Some(("key", "pthread key"))),
    ];
    for (symbol, metric, per_cycle, name) in leaks {
        // The linker's blocks take a few cycles to fill malloc's caches.
        let subject = report(calling(&leaky().compile(), symbol).args(["-n", "40"]))["subjects"][0].take();
        assert_eq!(subject["per_cycle"][metric], f64::from(per_cycle), "{symbol}: {subject}");
        assert!(each(&subject["breaches"], "metric").contains(&metric), "{symbol}: {subject}");
        for other in ["threads", "descriptors", "keys"].into_iter().filter(|&other| other != metric) {
            assert_eq!(subject["left"][other], 0, "{symbol}: {subject}");
        }
        if let Some((kind, words)) = name {
            let mut names = std::iter::zip(
                each(&subject["leftovers"], "kind"),
                each(&subject["leftovers"], "description"),
            );
            assert!(names.any(|name| name.0 == kind && name.1.contains(words)), "{symbol}: {subject}");
        }
    }
}

#[test]
fn what_glibc_keeps_of_a_thread_is_a_one_time_residue() {
    let subject = check(leaky(), "joined_thread");
    let mut kinds = each(&subject["leftovers"], "kind");
    kinds.sort_unstable();
    assert_eq!(kinds, ["cached_stack", "malloc_arena"]);
    assert_eq!(subject["per_cycle"]["virtual_bytes"], 0.0);
    assert!(subject["one_time"]["virtual_bytes"].as_i64() > Some(64 << 20));
    assert_eq!(subject["left"]["threads"], 0);
}

#[test]
fn the_stack_of_a_live_thread_is_not_called_cached() {
    let subject =
        report(calling(&leaky().compile(), "thread").args(["--pause", "50ms"]))["subjects"][0].take();
    let stacks = each(&subject["leftovers"], "kind").into_iter().filter(|&kind| kind == "thread_stack");
    assert_eq!(stacks.count(), CYCLES, "{subject}");
}

#[test]
fn a_pinned_library_is_explained() {
    let cases = [
        (leaky().flag("-Wl,-z,nodelete"), "tidy", "nodelete"),
        (pinned().flag("-DUNIQUE"), "touch", "unique_symbols"),
        (pinned(), "touch", "thread_local_destructor"),
    ];
    for (library, symbol, reason) in cases {
        let path = library.compile().canonicalize().unwrap();
        let subject = check(library, symbol);
        let leftovers = subject["leftovers"].as_array().unwrap();
        let pinned = leftovers.iter().find(|leftover| leftover["path"] == json!(path));
        assert_eq!(pinned.map(|leftover| &leftover["pinned_by"]), Some(&json!([reason])), "{subject}");
        assert_eq!(subject["passed"], false);
        assert_eq!(subject["per_cycle"]["mappings"], 0.0);
    }
}

#[test]
fn a_dependency_of_a_pinned_library_is_explained() {
    let user = pinned().flag("-DUNIQUE").flag("-Wl,--no-as-needed").flag(leaky().compile());
    let subject = check(user, "touch");
    let names = each(&subject["leftovers"], "description");
    assert!(
        names.iter().any(|name| name.contains("libleaky.so") && name.ends_with("needed by libpinned.so")),
        "{names:?}"
    );
}

#[test]
fn limits_decide_the_exit_status() {
    let library = leaky().compile();
    let passes = |symbol, limits: &[&str]| report(calling(&library, symbol).args(limits))["passed"] == true;
    assert!(passes("descriptor", &["--max", "descriptors=8"]));
    assert!(!passes("descriptor", &["--max", "descriptors=7"]));
    assert!(passes("key", &["--max", "keys=none"]));
    assert!(!passes("heap_once", &[]));
    assert!(passes("heap_once", &["-n", "40", "--max", "heap=64KiB", "--max-growth", "heap=0"]));
    assert!(passes("heap_slowly", &["-n", "40"]));
    assert!(!passes("heap_slowly", &["-n", "40", "--max-growth", "heap=63"]));
}

#[test]
fn the_text_has_the_table_the_names_and_the_verdict() {
    let finished = calling(&leaky().compile(), "descriptor").args(["-n", "30"]).finishes();
    for words in ["baseline", "per cycle", "to /dev/null", "and 18 more", "FAIL: descriptors +30 (limit +0)"]
    {
        assert!(finished.stdout.contains(words), "{words}: {finished:?}");
    }
    let text = calling(&leaky().compile(), "heap_slowly").args(["-n", "40"]).succeeds();
    assert!(text.contains("libc heap was still rising, +64 B per cycle"), "{text}");
}

#[test]
fn a_library_that_ends_the_process_fails() {
    assert_eq!(
        check(leaky(), "crash")["crash"],
        "the process died of signal 6 (Aborted) during call in cycle 1"
    );
    let subject = check(leaky(), "quit");
    assert_eq!(subject["crash"], "the process exited with status 0 during call in cycle 1");
    assert_eq!(subject["passed"], false);
}

#[test]
fn bad_arguments_are_refused() {
    let library = leaky().compile();
    assert_refused(&mut calling(&library, "absent"), 3, "undefined symbol: absent");
    assert_refused(&mut calling("./absent.so".as_ref(), "tidy"), 3, "./absent.so");
    assert_refused(&mut calling(&ebb_tests::iris(), "tidy"), 3, "invalid ELF header");
    assert_refused(&mut calling("libc.so.6".as_ref(), "getpid"), 3, "loaded before the baseline");
    assert_refused(calling(&library, "tidy").arg("--compare"), 2, "--compare");
    assert_refused(calling(&library, "tidy").args(["-n", "0"]), 2, "--cycles");
    assert_refused(calling(&library, "tidy").args(["--max", "rss=1"]), 2, "no metric 'rss'");
    assert_refused(
        calling(&library, "tidy").args(["-n", "1", "--max-growth", "heap=0"]),
        2,
        "at least 2 cycles",
    );
    assert_refused(calling(&library, "tidy").args(["--plot", "absent/plot.svg"]), 7, "absent/plot.svg");
    assert_refused(leakcheck().args(["--call", "tidy"]), 2, "--library");
}

#[test]
fn a_name_in_the_plot_stays_text() {
    let folder = scratch("leakcheck-plot");
    let name = "<script>&\x1b.so";
    fs::copy(leaky().compile(), folder.join(name)).unwrap();
    calling(name.as_ref(), "tidy").current_dir(&folder).args(["--plot", "plot.svg"]).succeeds();
    let read =
        "import sys, xml.etree.ElementTree as xml; print(*xml.parse(sys.argv[1]).getroot().itertext())";
    let text = ebb_tests::python().args(["-c", read]).arg(folder.join("plot.svg")).succeeds();
    assert!(text.contains(r"<script>&\u{1b}.so"), "{text}");
}
