//! What the plugin does when the system refuses it a mapping, a file or a thread.

use ebb_tests::{Build, Run, command};

use crate::harness::{Case, case, source};

pub const CASES: &[Case] = &[
    case!(each_mmap_fails_in_turn),
    case!(each_open_fails_in_turn),
    case!(each_pthread_create_fails_in_turn),
];

#[track_caller]
fn fails_in_turn(function: &str) {
    command(Build::host(source("faults/faults.c")).flag("-rdynamic").compile())
        .args(["in_turn", function])
        .succeeds();
}

fn each_mmap_fails_in_turn() {
    fails_in_turn("mmap");
}

fn each_open_fails_in_turn() {
    fails_in_turn("open");
}

fn each_pthread_create_fails_in_turn() {
    fails_in_turn("pthread_create");
}
