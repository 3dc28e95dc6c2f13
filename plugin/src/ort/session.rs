//! Sessions and their options.

use super::Runtime;
use crate::error::Result;
use ebb_ffi::*;
use ort_sys::{GraphOptimizationLevel, OrtSession, OrtSessionOptions};
use std::ffi::{CStr, CString};
use std::sync::Arc;

/// Defines a type that owns one object of the runtime.
macro_rules! object {
    ($name:ident, $raw:ty, $release:ident) => {
        pub struct $name {
            pub(super) raw: *mut $raw,
            pub(super) runtime: Arc<Runtime>,
        }

        // SAFETY: the methods that take `&self` are those that the runtime allows from many threads at once.
        unsafe impl Send for $name {}
        // SAFETY: as above.
        unsafe impl Sync for $name {}

        impl Drop for $name {
            fn drop(&mut self) {
                let _inside = self.runtime.capsule.enter();
                // SAFETY: the object is ours and is released once.
                unsafe { api!(self.runtime, $release)(self.raw) };
            }
        }
    };
}
object!(SessionOptions, OrtSessionOptions, ReleaseSessionOptions);
object!(Session, OrtSession, ReleaseSession);

/// Defines a setter of `SessionOptions`. The runtime copies whatever it is given.
macro_rules! setters {
    ($($method:ident($($parameter:ident: $type:ty),*) => $name:ident($($argument:expr),*);)*) => {$(
        pub fn $method(&mut self, $($parameter: $type),*) -> Result<()> {
            let _inside = self.runtime.capsule.enter();
            // SAFETY: the thread is inside, and the arguments are plain values and C strings.
            unsafe { call!(self.runtime, $name(self.raw $(, $argument)*)) }
        }
    )*};
}

impl SessionOptions {
    pub fn new(runtime: &Arc<Runtime>) -> Result<Self> {
        let _inside = runtime.capsule.enter();
        // SAFETY: the thread is inside.
        unsafe {
            let options = Self { raw: get!(runtime, CreateSessionOptions())?, runtime: runtime.clone() };
            // The capsule's heap does the arena's job, and can be trimmed and limited. A memory pattern would
            // be kept for every input shape ever seen.
            call!(runtime, DisableCpuMemArena(options.raw))?;
            call!(runtime, DisableMemPattern(options.raw))?;
            let (key, on) = (c"session.use_env_allocators", c"1");
            call!(runtime, AddSessionConfigEntry(options.raw, key.as_ptr(), on.as_ptr()))?;
            Ok(options)
        }
    }

    setters! {
        threads(count: usize) => SetIntraOpNumThreads(count as i32);
        setting(key: &CStr, value: &CStr) => AddSessionConfigEntry(key.as_ptr(), value.as_ptr());
        dimension(name: &CStr, size: i64) => AddFreeDimensionOverrideByName(name.as_ptr(), size);
        operator_library(path: &CStr) => RegisterCustomOpsLibrary_V2(path.as_ptr());
        profile(prefix: &CStr) => EnableProfiling(prefix.as_ptr());
        save_to(path: &CStr) => SetOptimizedModelFilePath(path.as_ptr());
        log_only_errors() => SetSessionLogSeverityLevel(3);
        optimization(level: u32) => SetSessionGraphOptimizationLevel(match level {
            EBB_OPTIMIZE_NONE => GraphOptimizationLevel::ORT_DISABLE_ALL,
            EBB_OPTIMIZE_BASIC => GraphOptimizationLevel::ORT_ENABLE_BASIC,
            EBB_OPTIMIZE_EXTENDED => GraphOptimizationLevel::ORT_ENABLE_EXTENDED,
            _ => GraphOptimizationLevel::ORT_ENABLE_ALL,
        });
    }

    /// Stops the load that uses these options, from any thread. Runtimes before 1.22 cannot.
    pub fn cancel(&self) {
        if self.runtime.minor >= 22 {
            // SAFETY: the table has the entry. It only sets a flag, so it needs no capsule and cannot fail.
            let _ = unsafe { api!(self.runtime, SessionOptionsSetLoadCancellationFlag)(self.raw, true) };
        }
    }
}

impl Session {
    pub fn open(options: &SessionOptions, path: &CStr) -> Result<Self> {
        let (runtime, _inside) = (&options.runtime, options.runtime.capsule.enter());
        // SAFETY: the thread is inside, and the arguments are the runtime's own.
        let raw = unsafe { get!(runtime, CreateSession(runtime.env, path.as_ptr(), options.raw)) }?;
        Ok(Self { raw, runtime: runtime.clone() })
    }

    pub fn from_bytes(options: &SessionOptions, bytes: &[u8]) -> Result<Self> {
        let (runtime, _inside) = (&options.runtime, options.runtime.capsule.enter());
        // SAFETY: as above. The runtime copies the bytes: `engine` refuses the settings that say otherwise.
        let raw = unsafe {
            get!(
                runtime,
                CreateSessionFromArray(runtime.env, bytes.as_ptr().cast(), bytes.len(), options.raw)
            )
        }?;
        Ok(Self { raw, runtime: runtime.clone() })
    }

    pub fn end_profiling(&self) -> Result<CString> {
        let (runtime, _inside) = (&self.runtime, self.runtime.capsule.enter());
        // SAFETY: the thread is inside, and the profiler has a lock of its own.
        unsafe { Ok(runtime.take_text(get!(runtime, SessionEndProfiling(self.raw, runtime.allocator))?)) }
    }
}
