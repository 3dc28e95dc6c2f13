//! Gives every case, in Rust or in C, the name `subject::case`, and runs those that the command line selects.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ebb_tests::Need;
use libtest_mimic::{Arguments, Completion, Trial};

use super::hosts::Host;

/// A case that a Rust function drives. It fails by panicking.
#[derive(Clone, Copy)]
pub struct Case {
    path: &'static str,
    body: fn(),
    needs: &'static [Need],
    ignored: bool,
}

/// The case for a function of this module. A function that is in no list of cases is reported as dead code.
macro_rules! case {
    ($function:ident) => {
        $crate::harness::Case::new(concat!(module_path!(), "::", stringify!($function)), $function)
    };
}
pub(crate) use case;

impl Case {
    pub const fn new(path: &'static str, body: fn()) -> Self {
        Self { path, body, needs: &[], ignored: false }
    }

    /// Makes it skip where one of these is missing.
    pub const fn needs(self, needs: &'static [Need]) -> Self {
        Self { needs, ..self }
    }

    /// Makes it run only with `--ignored`.
    pub const fn ignored(self) -> Self {
        Self { ignored: true, ..self }
    }

    fn into_trial(self) -> Trial {
        let (_crate, name) = self.path.split_once("::").unwrap();
        let trial = Trial::ignorable_test(name, move || {
            if let Some(need) = self.needs.iter().find(|need| need.is_missing()) {
                return Ok(Completion::ignored_with(format!("skipped: needs {}", need.name())));
            }
            (self.body)();
            Ok(Completion::Completed)
        });
        trial.with_ignored_flag(self.ignored)
    }
}

fn trials_of(host: Host) -> Vec<Trial> {
    let host = Arc::new(host);
    let trial = |case: &String| {
        let host = Arc::clone(&host);
        let case = case.clone();
        Trial::test(format!("{}::{case}", host.subject), move || {
            host.run_case(&case);
            Ok(())
        })
    };
    host.cases.iter().map(trial).collect()
}

static SHOWS_OUTPUT: AtomicBool = AtomicBool::new(false);

/// Prints what a case has measured, under `--nocapture` or `--show-output`.
pub fn show(text: &str) {
    if SHOWS_OUTPUT.load(Ordering::Relaxed) {
        print!("{text}");
    }
}

/// Separates the filters from the other arguments, as libtest takes any number and libtest-mimic only one.
fn parse_command_line() -> (Arguments, Vec<String>) {
    const TAKE_A_VALUE: [&str; 6] = ["--color", "--format", "--logfile", "--skip", "--test-threads", "-Z"];
    let mut options: Vec<String> = Vec::new();
    let mut filters = Vec::new();
    for word in std::env::args() {
        let is_value = options.last().is_none_or(|last| TAKE_A_VALUE.contains(&last.as_str()));
        if is_value || word.starts_with('-') {
            options.push(word);
        } else {
            filters.push(word);
        }
    }
    (Arguments::from_iter(options), filters)
}

/// Runs the cases of these drivers, and those that the C and C++ sources declare.
pub fn run(drivers: &[&[Case]]) -> ExitCode {
    let (arguments, filters) = parse_command_line();
    SHOWS_OUTPUT.store(arguments.nocapture || arguments.show_output, Ordering::Relaxed);

    let mut trials: Vec<Trial> = drivers.concat().into_iter().map(Case::into_trial).collect();
    trials.extend(Host::find_all().into_iter().flat_map(trials_of));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    for pair in trials.windows(2) {
        assert_ne!(pair[0].name(), pair[1].name(), "two cases have one name");
    }
    if !filters.is_empty() {
        let selects = |filter: &String, name: &str| {
            if arguments.exact { name == filter } else { name.contains(filter) }
        };
        trials.retain(|trial| filters.iter().any(|filter| selects(filter, trial.name())));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
