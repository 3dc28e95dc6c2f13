//! Load, run, unload: the answers are right and nothing is left.

use ebb_tests::{Build, Run, command, python, root, scratch};

use crate::{case, source};

#[test]
fn iris_leaves_nothing() {
    case("cycle", "iris").arg("1").succeeds();
}

#[test]
fn minilm_with_two_threads_and_an_exception_leaves_nothing() {
    case("cycle", "minilm").succeeds();
}

/// More cycles than a process has pthread keys.
#[test]
fn eleven_hundred_cycles_leave_nothing() {
    case("cycle", "iris").arg("1100").succeeds();
}

#[test]
fn forgotten_handles_are_released_and_stale() {
    case("cycle", "forgotten_handles").succeeds();
}

#[test]
fn shutdown_works_when_forgotten_handles_have_used_up_memory() {
    case("cycle", "handles_until_memory_runs_out").succeeds();
}

#[test]
fn handles_are_refused_while_the_system_has_no_memory() {
    case("cycle", "spare_handles_and_no_memory").succeeds();
}

#[test]
fn host_holds_forty_keys() {
    case("cycle", "many_keys").succeeds();
}

#[test]
fn iris_fits_in_100_000_kib_of_address_space() {
    let host = Build::host(source("cycle.c")).compile();
    command("sh").args(["-c", r#"ulimit -v 100000 && exec "$0" iris 3"#]).arg(host).succeeds();
}

#[test]
fn outputs_equal_the_python_package() {
    let outputs = scratch("outputs_equal_python").join("outputs");
    case("cycle", "save_outputs").arg(&outputs).succeeds();
    python().arg(root().join("tests/python/same_outputs.py")).arg(&outputs).succeeds();
}

#[test]
fn plain_dlopen_fails_the_same_measurement() {
    case("own_runtime", "control").succeeds();
}
