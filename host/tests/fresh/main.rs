//! Cases that need a process of their own: leaks, allocations and the search for the plugin.
//!
//! The runner starts this program again for each case, with the case's name in a variable.

mod allocations;
mod leaks;
mod search;

use ebb_host::{Model, Outputs, TensorView};
use ebb_tests::{Run, command};
use std::process::ExitCode;

const CASE: &str = "EBB_TEST_CASE";

macro_rules! cases {
    ($($(#[$only:meta])* $module:ident::$name:ident),* $(,)?) => {
        &[$($(#[$only])* (concat!(stringify!($module), "::", stringify!($name)), $module::$name)),*]
    };
}

const CASES: &[(&str, fn())] = cases![
    leaks::iris,
    leaks::minilm_with_two_threads,
    leaks::a_thousand_cycles,
    leaks::forgotten_handles,
    leaks::forty_pthread_keys,
    leaks::small_address_space,
    leaks::bad_input,
    leaks::on_demand_with_swaps,
    leaks::plain_dlopen_fails_the_same_measurement,
    allocations::a_run_allocates_nothing_in_the_host,
    allocations::a_submitted_run_allocates_nothing_in_the_host,
    search::order,
    #[cfg(feature = "bundled")]
    leaks::bundled,
];

fn main() -> ExitCode {
    match std::env::var(CASE).as_deref() {
        Ok(search::PROBE) => search::probe(),
        Ok(name) => CASES.iter().find(|case| case.0 == name).expect("no such case").1(),
        Err(_) => return run_all(),
    }
    ExitCode::SUCCESS
}

fn run_all() -> ExitCode {
    let (flags, filters): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    let mut status = ExitCode::SUCCESS;
    for (name, _) in
        CASES.iter().filter(|case| filters.is_empty() || filters.iter().any(|f| case.0.contains(f)))
    {
        if flags.iter().any(|flag| flag == "--list") {
            println!("{name}: test");
            continue;
        }
        let finished = command(std::env::current_exe().unwrap()).env(CASE, name).finishes();
        if finished.status.success() {
            println!("test {name} ... ok {}", finished.stdout.trim());
        } else {
            println!("test {name} ... FAILED ({})\n{}{}", finished.status, finished.stdout, finished.stderr);
            status = ExitCode::FAILURE;
        }
    }
    status
}

fn classify(iris: &Model) -> Outputs {
    let outputs = iris.run([("input", TensorView::new(&[1, 4], &[7.7f32, 2.6, 6.9, 2.3]).unwrap())]).unwrap();
    assert_eq!(outputs.tensor::<i64>("output_label").unwrap().data(), [2]);
    outputs
}
