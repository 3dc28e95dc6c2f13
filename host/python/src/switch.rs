//! `RunOptions.terminate`: a switch that stops the runs which have it, in any session.

use ebb_host::CancelToken;
use pyo3::prelude::*;
use std::sync::{Mutex, MutexGuard, PoisonError};

#[pyclass(frozen, module = "ebb._native")]
#[derive(Default)]
pub struct Switch(Mutex<State>);

#[derive(Default)]
struct State {
    is_on: bool,
    /// The runs that it has yet to stop, each with a number to find it by.
    runs: Vec<(u64, CancelToken)>,
    last_number: u64,
}

impl State {
    fn stop_runs_if_on(&mut self) {
        if self.is_on {
            // That fails only in the child of a fork, which does not have the run.
            self.runs.drain(..).for_each(|(_, token)| drop(token.cancel()));
        }
    }
}

impl Switch {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes `run`, and says whether the switch has cancelled its `token`.
    pub fn guard<T>(&self, token: &CancelToken, run: impl FnOnce() -> T) -> (T, bool) {
        let mut state = self.state();
        state.last_number += 1;
        let number = state.last_number;
        state.runs.push((number, token.clone()));
        state.stop_runs_if_on();
        drop(state);

        let outcome = run();
        let mut state = self.state();
        let place = state.runs.iter().position(|&(other, _)| other == number);
        let is_cancelled = place.map(|place| state.runs.swap_remove(place)).is_none();
        (outcome, is_cancelled)
    }
}

#[pymethods]
impl Switch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn is_on(&self) -> bool {
        self.state().is_on
    }

    fn turn(&self, on: bool) {
        let mut state = self.state();
        state.is_on = on;
        state.stop_runs_if_on();
    }
}
