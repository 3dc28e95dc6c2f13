//! The options of a session.

use crate::error::{Result, bail};
use crate::operator_libraries::OperatorLibrary;
use crate::providers::{self, Provider};
use crate::runtime::{Driver, Runtime};
use crate::workers;
use ebb_ffi::{EBB_OPTIMIZE_BASIC, EBB_OPTIMIZE_EXTENDED, EBB_OPTIMIZE_NONE};
use ort_sys::{GraphOptimizationLevel, OrtCustomOpDomain, OrtLoggingLevel, OrtSessionOptions};
use std::ffi::CStr;
use std::sync::Arc;

/// The options of a session. None that is set here can make it keep a pointer to the caller's memory.
pub struct SessionOptions {
    raw: *mut OrtSessionOptions,
    /// A copy shares its cancellation flag with the original, whose owner alone may raise it.
    is_copy: bool,
    /// The domains of custom operators that the original of a copy has.
    domains: Vec<*mut OrtCustomOpDomain>,
    pub(crate) operator_libraries: Vec<OperatorLibrary>,
    runtime: Arc<Runtime>,
}

// SAFETY: the options are tied to no thread.
unsafe impl Send for SessionOptions {}
// SAFETY: through `&self` they are only read, or have a flag set that the runtime means to be set from anywhere.
unsafe impl Sync for SessionOptions {}

/// Defines methods that each make one call.
macro_rules! setters {
    ($($(#[$doc:meta])* $method:ident($($parameter:ident: $type:ty),*) => $name:ident($($argument:expr),*);)*) => {$(
        $(#[$doc])*
        pub fn $method(&mut self, $($parameter: $type),*) -> Result<()> {
            // SAFETY: the arguments are plain values and C strings, and the runtime copies what it keeps.
            self.runtime.enter(|api| unsafe { call!(api, $name(self.raw $(, $argument)*)) })
        }
    )*};
}

impl SessionOptions {
    /// Options for a session whose tensors come from the capsule's heap.
    pub fn new(runtime: &Arc<Runtime>) -> Result<Self> {
        // SAFETY: takes no argument but the place for the answer.
        let raw = runtime.enter(|api| unsafe { get!(api, CreateSessionOptions()) })?;
        let options = Self {
            raw,
            is_copy: false,
            domains: Vec::new(),
            operator_libraries: Vec::new(),
            runtime: runtime.clone(),
        };
        let mut options = options.without_arena()?;
        if runtime.driver() == Driver::Ebb {
            options.setting(c"session.use_env_allocators", c"1")?;
        }
        if !runtime.capsule().is_private() {
            // SAFETY: the options are live, and are not shared yet.
            runtime.enter(|api| unsafe {
                call!(api, SessionOptionsSetCustomCreateThreadFn(raw, Some(workers::start)))?;
                call!(api, SessionOptionsSetCustomJoinThreadFn(raw, Some(workers::join)))
            })?;
        }
        Ok(options)
    }

    /// A copy of the host's options, for a session whose tensors come from the capsule's heap.
    ///
    /// # Safety
    /// `original` is live options of this runtime, and has just these `domains`, which may come from `libraries`. What
    /// it points to outlives every session made from the copy.
    pub unsafe fn copy_of(
        runtime: &Arc<Runtime>,
        original: *const OrtSessionOptions,
        domains: Vec<*mut OrtCustomOpDomain>,
        libraries: Vec<OperatorLibrary>,
    ) -> Result<Self> {
        // SAFETY: the original is live, and is only read.
        let raw = runtime.enter(|api| unsafe { get!(api, CloneSessionOptions(original)) })?;
        let copy =
            Self { raw, is_copy: true, domains, operator_libraries: libraries, runtime: runtime.clone() };
        for &domain in copy.domains.iter().filter(|_| !Self::clones_keep_domains(runtime)) {
            // SAFETY: the domain is live, and the copy is not shared yet.
            runtime.enter(|api| unsafe { call!(api, AddCustomOpDomain(raw, domain)) })?;
        }
        copy.without_arena()
    }

    /// Whether `CloneSessionOptions` passes custom operators on.
    pub fn clones_keep_domains(runtime: &Runtime) -> bool {
        runtime.is_at_least(22)
    }

    /// Options like these, which can be changed apart from them. No library has been added to these.
    pub fn copy(&self) -> Result<Self> {
        // SAFETY: these are live, and the sessions of the copy need nothing that theirs would not.
        unsafe {
            Self::copy_of(&self.runtime, self.raw, self.domains.clone(), self.operator_libraries.clone())
        }
    }

    /// The capsule's heap does the arena's job, and can be trimmed and limited. A memory pattern would be kept for
    /// every input shape ever seen.
    fn without_arena(self) -> Result<Self> {
        // SAFETY: the options are live, and are not shared yet.
        self.runtime.enter(|api| unsafe {
            call!(api, DisableCpuMemArena(self.raw))?;
            call!(api, DisableMemPattern(self.raw))
        })?;
        Ok(self)
    }

    /// What the runtime knows them as.
    pub fn as_raw(&self) -> *const OrtSessionOptions {
        self.raw
    }

    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    /// Refuses the settings that [`setting`](Self::setting) would, so that a caller can find out early.
    pub fn check_setting(key: &CStr, value: &CStr) -> Result<()> {
        let keeps_bytes =
            [c"session.use_ort_model_bytes_directly", c"session.use_ort_model_bytes_for_initializers"];
        if keeps_bytes.contains(&key) && value != c"0" {
            bail!(
                Unsupported,
                "setting {key:?} would keep the model's bytes past the load, which Ebb does not"
            );
        }
        Ok(())
    }

    /// Adds one of the runtime's configuration entries.
    pub fn setting(&mut self, key: &CStr, value: &CStr) -> Result<()> {
        Self::check_setting(key, value)?;
        // SAFETY: both are C strings, which the runtime copies.
        self.runtime
            .enter(|api| unsafe { call!(api, AddSessionConfigEntry(self.raw, key.as_ptr(), value.as_ptr())) })
    }

    /// Registers the operators of a library, which must be one of this runtime's.
    pub fn operator_library(&mut self, library: &OperatorLibrary) -> Result<()> {
        self.operator_libraries.push(library.clone());
        let name = library.name.as_ptr();
        // SAFETY: the name is a C string, and the library's code is trusted.
        self.runtime.enter(|api| unsafe { call!(api, RegisterCustomOpsLibrary_V2(self.raw, name)) })
    }

    /// Adds a provider, behind those that it has. The name must be the runtime's own.
    pub fn provider(&mut self, provider: &Provider) -> Result<()> {
        // SAFETY: the options are this runtime's, and are not shared.
        self.runtime.enter(|api| unsafe { providers::append(&self.runtime, api, self.raw, provider) })
    }

    setters! {
        /// The number of threads that share an operator's work, the caller's included.
        threads(count: usize) => SetIntraOpNumThreads(count as i32);
        /// Has the session use the runtime's pool, which it must have, and start no threads.
        use_pool() => DisablePerSessionThreads();
        /// Fixes the size of a named free dimension.
        dimension(name: &CStr, size: i64) => AddFreeDimensionOverrideByName(name.as_ptr(), size);
        /// Profiles the session, into a file whose path starts with `prefix`.
        profile(prefix: &CStr) => EnableProfiling(prefix.as_ptr());
        /// Saves the optimized model.
        save_to(path: &CStr) => SetOptimizedModelFilePath(path.as_ptr());
        /// Keeps the session's warnings out of the log.
        log_only_errors() => SetSessionLogSeverityLevel(OrtLoggingLevel::ORT_LOGGING_LEVEL_ERROR as i32);
        /// One of the `EBB_OPTIMIZE_` levels.
        optimization(level: u32) => SetSessionGraphOptimizationLevel(match level {
            EBB_OPTIMIZE_NONE => GraphOptimizationLevel::ORT_DISABLE_ALL,
            EBB_OPTIMIZE_BASIC => GraphOptimizationLevel::ORT_ENABLE_BASIC,
            EBB_OPTIMIZE_EXTENDED => GraphOptimizationLevel::ORT_ENABLE_EXTENDED,
            _ => GraphOptimizationLevel::ORT_ENABLE_ALL,
        });
    }

    /// Stops the load that uses these options, from any thread. Copies and runtimes before 1.22 cannot.
    pub fn cancel(&self) {
        if self.runtime.is_at_least(22) && !self.is_copy {
            // SAFETY: the table has the entry. It only sets a flag, so it needs no scope and cannot fail.
            let _ = unsafe {
                function!(self.runtime.table(), SessionOptionsSetLoadCancellationFlag)(self.raw, true)
            };
        }
    }
}

impl Drop for SessionOptions {
    fn drop(&mut self) {
        // SAFETY: the options are this value's own, and are released once.
        self.runtime.enter(|api| unsafe { function!(api.table(), ReleaseSessionOptions)(self.raw) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_setting_can_make_a_session_borrow_its_bytes() {
        let check = SessionOptions::check_setting;
        assert!(check(c"session.use_ort_model_bytes_directly", c"1").is_err());
        assert!(check(c"session.use_ort_model_bytes_for_initializers", c"1").is_err());
        assert!(check(c"session.use_ort_model_bytes_directly", c"0").is_ok());
        assert!(check(c"session.disable_prepacking", c"1").is_ok());
    }
}
