//! Gives every case, in Rust or in C, the name `subject::case`, and runs those that the command line selects.
//!
//! Each is run again with isolated engines, as `isolated::subject::case`, unless `tests/in_process.txt` says why not.
//! Those of the subject `isolation` are run only in that way.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ebb_tests::{Need, set_isolated};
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

    fn into_trials(self) -> Vec<Trial> {
        let (_crate, name) = self.path.split_once("::").unwrap();
        let body = move || {
            if let Some(need) = self.needs.iter().find(|need| need.is_missing()) {
                return Completion::ignored_with(format!("skipped: needs {}", need.name()));
            }
            (self.body)();
            Completion::Completed
        };
        in_each_mode(name, body).map(|trial| trial.with_ignored_flag(self.ignored)).collect()
    }
}

/// The starts of the names of the cases that are not run again.
fn in_process_only() -> impl Iterator<Item = &'static str> {
    include_str!("../in_process.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn in_each_mode(
    name: &str,
    body: impl Fn() -> Completion + Clone + Send + 'static,
) -> impl Iterator<Item = Trial> {
    let is_about_isolation = name.starts_with("isolation::");
    let again = !is_about_isolation && !in_process_only().any(|start| name.starts_with(start));
    let modes =
        [Some((name.to_owned(), is_about_isolation)), again.then(|| (format!("isolated::{name}"), true))];
    modes.into_iter().flatten().map(move |(name, is_isolated)| {
        let body = body.clone();
        Trial::ignorable_test(name, move || {
            set_isolated(is_isolated);
            Ok(body())
        })
    })
}

fn trials_of(host: Host) -> Vec<Trial> {
    let host = Arc::new(host);
    let trials = |case: &String| {
        let name = format!("{}::{case}", host.subject);
        let (host, case) = (Arc::clone(&host), case.clone());
        let body = move || {
            host.run_case(&case);
            Completion::Completed
        };
        in_each_mode(&name, body).collect::<Vec<_>>()
    };
    host.cases.iter().flat_map(trials).collect()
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

    let mut trials: Vec<Trial> = drivers.concat().into_iter().flat_map(Case::into_trials).collect();
    trials.extend(Host::find_all().into_iter().flat_map(trials_of));
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    for pair in trials.windows(2) {
        assert_ne!(pair[0].name(), pair[1].name(), "two cases have one name");
    }
    for start in in_process_only() {
        assert!(
            trials.iter().any(|trial| trial.name().starts_with(start)),
            "in_process.txt names no case by {start}"
        );
    }
    if !filters.is_empty() {
        let selects = |filter: &String, name: &str| {
            if arguments.exact { name == filter } else { name.contains(filter) }
        };
        trials.retain(|trial| filters.iter().any(|filter| selects(filter, trial.name())));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
