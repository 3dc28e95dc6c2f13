//! One loaded model, and its life: in use, idle or closed.

use crate::errors::{OrRaise, exception};
use crate::run::{Adapter, Extras};
use crate::switch::Switch;
use crate::{info, log, run};
use ebb_host::{Engine, ErrorKind, Plugin};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Closing it or dropping it gives everything back, whatever adapters are left.
#[pyclass(frozen, weakref, module = "ebb._native")]
pub struct Model {
    target: run::Target,
    state: Mutex<State>,
}

struct State {
    /// `None` once it is closed.
    plugin: Option<Plugin>,
    runs: usize,
    last_used: Instant,
}

/// A run under way, during which the model is not idle.
struct Use<'a>(&'a Model);

impl Drop for Use<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.runs = state.runs.saturating_sub(1);
        state.last_used = Instant::now();
    }
}

impl Model {
    pub fn new(plugin: Plugin, engine: Engine, model: ebb_host::Model) -> Self {
        let state = State { plugin: Some(plugin), runs: 0, last_used: Instant::now() };
        Self { target: run::Target::new(engine, model), state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn begin_use(&self) -> Option<Use<'_>> {
        let mut state = self.state();
        state.plugin.as_ref()?;
        state.runs += 1;
        Some(Use(self))
    }

    /// Makes a call that may take long, or may log.
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        call: impl FnOnce(&run::Target) -> ebb_host::Result<T> + Send,
    ) -> PyResult<T> {
        let outcome = py.detach(|| call(&self.target));
        log::deliver(py)?;
        outcome.or_raise(py)
    }
}

/// The child of a fork may be unable to, and then nothing more can be done.
fn unload(plugin: Option<Plugin>) {
    if let Some(Err(error)) = plugin.map(Plugin::unload)
        && !matches!(error.kind(), ErrorKind::Forked | ErrorKind::InvalidHandle)
    {
        tracing::warn!(target: "ebb", "a model stays loaded: {error}");
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        unload(self.state().plugin.take());
    }
}

#[pymethods]
impl Model {
    fn info(&self) -> info::Info<'_> {
        info::describe(self.target.model.info())
    }

    fn run<'py>(
        &self,
        output_names: Option<Vec<Bound<'py, PyString>>>,
        feed: &Bound<'py, PyDict>,
        convert: &Bound<'py, PyAny>,
        switch: Option<&Switch>,
        extras: Option<Extras<'py>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = feed.py();
        let _in_use =
            self.begin_use().ok_or_else(|| exception(py, ErrorKind::InvalidHandle, "the model is closed"))?;
        let outputs = self.target.run(
            &output_names.unwrap_or_default(),
            feed,
            convert,
            switch,
            &extras.unwrap_or_default(),
        );
        log::deliver(py)?;
        outputs
    }

    fn load_adapter(&self, py: Python<'_>, content: &[u8]) -> PyResult<Adapter> {
        let _in_use = self.begin_use();
        self.call(py, |target| target.engine.load_adapter_bytes(content)).map(Adapter)
    }

    fn memory(&self, py: Python<'_>) -> PyResult<BTreeMap<&'static str, Option<u64>>> {
        Ok(self.call(py, |target| target.model.memory())?.fields().collect())
    }

    fn trim(&self, py: Python<'_>) -> PyResult<()> {
        self.call(py, |target| target.engine.trim())
    }

    fn end_profiling(&self, py: Python<'_>) -> PyResult<OsString> {
        self.call(py, |target| target.model.end_profiling()).map(Into::into)
    }

    fn is_open(&self) -> bool {
        self.state().plugin.is_some()
    }

    /// For the child of a fork, which has none of its parent's.
    fn forget_runs(&self) {
        self.state().runs = 0;
    }

    /// The seconds since its last run, or `None` during one.
    fn idle_seconds(&self) -> Option<f64> {
        let state = self.state();
        (state.runs == 0).then(|| state.last_used.elapsed().as_secs_f64())
    }

    /// Closes it, and says so, if it has had no run for `seconds`. No run can begin between the two, as this keeps the GIL
    /// until the model is marked.
    fn close_if_idle(&self, py: Python<'_>, seconds: f64) -> bool {
        let is_idle = self.idle_seconds().is_some_and(|idle| idle >= seconds);
        if is_idle {
            self.close(py);
        }
        is_idle
    }

    /// Cancels and awaits the runs under way. If one is copying its outputs, the unload follows that. The log waits for
    /// `deliver_log`.
    fn close(&self, py: Python<'_>) {
        let plugin = self.state().plugin.take();
        // The library goes with this reference, which is dropped with the GIL held.
        let _last = plugin.as_ref().map(|plugin| Plugin::open(plugin.path()));
        py.detach(|| unload(plugin));
    }
}
