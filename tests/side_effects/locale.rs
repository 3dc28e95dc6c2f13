//! The runtime computes in the C locale, and the host keeps its own.

use std::fs;
use std::process::Command;

use ebb_tests::{Build, RUNTIME_VERSIONS, Run, runtime, runtime_version, scratch};

use crate::harness::{Case, case, generated, scenario, source};

pub const CASES: &[Case] = &[
    case!(a_decimal_comma_changes_no_answer_and_callbacks_see_it),
    case!(a_callback_may_change_its_threads_locale),
    case!(the_library_has_the_c_locale_and_libcs_hidden_state_to_itself),
];

const WAYS: [&str; 2] = ["process", "thread"];

/// Compiles the locale "comma" from nothing, and gives a host that can find it.
fn host_with_comma(name: &str, way: &str) -> Command {
    let folder = scratch(&format!("locale-{name}-{way}"));
    let characters: String = (0..128).map(|code| format!("<U{code:04X}> \\x{code:02x}\n")).collect();
    let charmap = format!("<code_set_name> ANSI_X3.4-1968\nCHARMAP\n{characters}END CHARMAP\n");
    fs::write(folder.join("charmap"), charmap).unwrap();
    let numeric = "LC_NUMERIC\ndecimal_point \"<U002C>\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";
    fs::write(folder.join("source"), numeric).unwrap();
    // Its status tells of the categories that are left out.
    let mut localedef = Command::new("localedef");
    let compiled = localedef
        .args(["-c", "-f", "./charmap", "-i", "./source", "./comma"])
        .current_dir(&folder)
        .finishes();
    assert!(folder.join("comma/LC_NUMERIC").exists(), "{compiled:?}");

    let mut host = scenario("side_effects/locale.c", name);
    host.env("LOCPATH", folder).arg(way);
    host
}

fn a_decimal_comma_changes_no_answer_and_callbacks_see_it() {
    let model = generated("c_library").join("decimals.onnx");
    for way in WAYS {
        for runtime in [runtime_version(RUNTIME_VERSIONS[0]), runtime()] {
            host_with_comma("computes", way).arg(&model).env("EBB_RUNTIME", runtime).succeeds();
        }
    }
}

fn a_callback_may_change_its_threads_locale() {
    host_with_comma("callback_changes_the_locale", "thread").succeeds();
}

fn the_library_has_the_c_locale_and_libcs_hidden_state_to_itself() {
    let library = Build::library(source("side_effects/stateful_runtime.c")).compile();
    for way in WAYS {
        host_with_comma("keeps_its_state", way).arg(&library).succeeds();
    }
}
