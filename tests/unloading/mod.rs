//! Load, run, unload: nothing is left, and the measurement would notice.

use ebb_tests::{Build, Need, Run, command};

use crate::harness::{Case, case, scenario, source};

pub const CASES: &[Case] = &[
    case!(iris_fits_in_100_000_kib_of_address_space),
    case!(plain_dlopen_fails_the_same_measurement).needs(&[Need::Conda]),
];

fn iris_fits_in_100_000_kib_of_address_space() {
    let host = Build::host(source("unloading/cycles.c")).compile();
    command("sh").args(["-c", r#"ulimit -v 100000 && exec "$0" three_cycles"#]).arg(host).succeeds();
}

fn plain_dlopen_fails_the_same_measurement() {
    scenario("unloading/control.c", "control").succeeds();
}
