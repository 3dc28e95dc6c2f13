//! A model that the runtime has loaded.

use crate::error::{Result, bail};
use crate::operator_libraries::OperatorLibrary;
use crate::options::SessionOptions;
use crate::providers;
use crate::run::{Fetch, Input, Runner};
use crate::runtime::Runtime;
use crate::signature::{self, Metadata, Port};
use crate::value::Value;
use ort_sys::OrtSession;
use std::ffi::{CStr, CString};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

/// A model that the runtime has loaded.
pub struct Session {
    raw: *mut OrtSession,
    /// The names of all of its inputs, once a run has had an adapter.
    input_names: OnceLock<Vec<CString>>,
    _operator_libraries: Vec<OperatorLibrary>,
    runtime: Arc<Runtime>,
}

// SAFETY: a session is tied to no thread.
unsafe impl Send for Session {}
// SAFETY: the methods that take `&self` are those that the runtime allows from many threads at once.
unsafe impl Sync for Session {}

/// Defines a method that lists one kind of port, from the three functions that the runtime has for it.
macro_rules! ports {
    ($(#[$doc:meta])* $method:ident: $count:ident, $name:ident, $type_info:ident) => {
        $(#[$doc])*
        pub fn $method(&self) -> Result<Vec<Port>> {
            let runtime = &self.runtime;
            runtime.enter(|api| {
                // SAFETY: the index is below the count, and the name is from the default allocator.
                let port = |index| unsafe {
                    let info = own!(api, $type_info(self.raw, index), ReleaseTypeInfo)?;
                    let name = get!(api, $name(self.raw, index, runtime.default_allocator()))?;
                    let name = runtime.take_text(api, name);
                    Ok(Port { name, value_type: signature::read_type(runtime, api, &info)? })
                };
                // SAFETY: the session is live.
                (0..unsafe { get!(api, $count(self.raw)) }?).map(port).collect()
            })
        }
    };
}

impl Session {
    /// Loads the model at `path`.
    pub fn open(options: &SessionOptions, path: &CStr) -> Result<Self> {
        let runtime = options.runtime();
        // SAFETY: the path is a C string, and the options and the environment are of this runtime.
        let raw = runtime.enter(|api| unsafe {
            get!(api, CreateSession(runtime.env(), path.as_ptr(), options.as_raw()))
        })?;
        // SAFETY: the session is new, and is of these options.
        Ok(unsafe { Self::from_raw(options, raw) })
    }

    /// Loads a model from memory, which is not needed afterwards.
    pub fn from_bytes(options: &SessionOptions, bytes: &[u8]) -> Result<Self> {
        let runtime = options.runtime();
        // SAFETY: the runtime copies the bytes, since `SessionOptions` refuses the settings that say otherwise.
        let raw = runtime.enter(|api| unsafe {
            get!(
                api,
                CreateSessionFromArray(runtime.env(), bytes.as_ptr().cast(), bytes.len(), options.as_raw())
            )
        })?;
        // SAFETY: the session is new, and is of these options.
        Ok(unsafe { Self::from_raw(options, raw) })
    }

    /// Takes over a session.
    ///
    /// # Safety
    /// `raw` was made from `options`, and nobody else will release it.
    pub unsafe fn from_raw(options: &SessionOptions, raw: *mut OrtSession) -> Self {
        Self {
            raw,
            input_names: OnceLock::new(),
            _operator_libraries: options.operator_libraries.clone(),
            runtime: options.runtime().clone(),
        }
    }

    /// # Safety
    /// `raw` is a session of `runtime` that has no operator library, and nobody else will release it.
    pub(crate) unsafe fn of_runtime(runtime: &Arc<Runtime>, raw: *mut OrtSession) -> Self {
        Self { raw, input_names: OnceLock::new(), _operator_libraries: Vec::new(), runtime: runtime.clone() }
    }

    /// What the runtime knows it as.
    pub fn as_raw(&self) -> *mut OrtSession {
        self.raw
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    ports!(
        /// The inputs that have no default.
        inputs: SessionGetInputCount, SessionGetInputName, SessionGetInputTypeInfo
    );
    ports!(
        /// The inputs that have a default.
        optional_inputs: SessionGetOverridableInitializerCount,
        SessionGetOverridableInitializerName,
        SessionGetOverridableInitializerTypeInfo
    );
    ports!(
        /// The outputs.
        outputs: SessionGetOutputCount, SessionGetOutputName, SessionGetOutputTypeInfo
    );

    /// What the model says about itself.
    pub fn metadata(&self) -> Result<Metadata> {
        self.runtime.enter(|api| {
            // SAFETY: the session is live.
            let metadata = unsafe { own!(api, SessionGetModelMetadata(self.raw), ReleaseModelMetadata) }?;
            signature::read_metadata(&self.runtime, api, &metadata)
        })
    }

    /// The providers that have a part of its graph, some more than once. `None` unless the runtime was asked to record
    /// that, and can.
    pub fn providers(&self) -> Option<Vec<CString>> {
        // SAFETY: the session is live.
        self.runtime.enter(|api| unsafe { providers::assigned(&self.runtime, api, self.raw) })
    }

    /// Runs the model, and gives `keep` the value of each fetch that has no buffer, with the fetch's index.
    /// Panics on another runtime's runner.
    #[inline]
    pub fn run(
        &self,
        runner: &Runner,
        inputs: &[Input<impl Deref<Target = Value>>],
        fetches: &[Fetch],
        keep: impl FnMut(usize, Value),
    ) -> Result<()> {
        assert!(runner.is_of(&self.runtime), "another runtime's runner");
        if runner.has_adapters() {
            self.check_none_is_an_input(fetches)?;
        }
        // SAFETY: the session is live, and is of the runner's runtime. No output can be an adapter's parameter.
        self.runtime.enter(|api| unsafe { runner.run(api, self.raw, inputs, fetches, keep) })
    }

    /// An adapter may give any input, and an output that is that input would point into the adapter.
    fn check_none_is_an_input(&self, fetches: &[Fetch]) -> Result<()> {
        let names = match self.input_names.get() {
            Some(names) => names,
            None => {
                let ports = self.inputs()?.into_iter().chain(self.optional_inputs()?);
                self.input_names.get_or_init(|| ports.map(|port| port.name).collect())
            }
        };
        match fetches.iter().find(|fetch| names.iter().any(|name| **name == *fetch.name)) {
            Some(Fetch { name, .. }) => {
                bail!(
                    InvalidArgument,
                    "output {name:?} is also an input, so a run with an adapter cannot give it"
                )
            }
            None => Ok(()),
        }
    }

    /// Ends profiling, and gives the path of the file written. That is empty if profiling was not on.
    pub fn end_profiling(&self) -> Result<CString> {
        // SAFETY: the profiler has a lock of its own, and the path is from the default allocator.
        self.runtime.enter(|api| unsafe {
            let path = get!(api, SessionEndProfiling(self.raw, self.runtime.default_allocator()))?;
            Ok(self.runtime.take_text(api, path))
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // SAFETY: the session is this value's own, and is released once.
        self.runtime.enter(|api| unsafe { function!(api.table(), ReleaseSession)(self.raw) });
    }
}
