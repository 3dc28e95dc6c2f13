//! Sessions, their options, and runs.

use super::{Owned, Runtime, Tensor, Value};
use crate::error::{Result, bail};
use ebb_ffi::*;
use ort_sys::{GraphOptimizationLevel, OrtRunOptions, OrtSession, OrtSessionOptions};
use std::ffi::{CStr, CString};
use std::ptr;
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
object!(RunOptions, OrtRunOptions, ReleaseRunOptions);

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

impl RunOptions {
    pub fn new(runtime: &Arc<Runtime>) -> Result<Self> {
        let _inside = runtime.capsule.enter();
        // SAFETY: the thread is inside.
        Ok(Self { raw: unsafe { get!(runtime, CreateRunOptions()) }?, runtime: runtime.clone() })
    }

    /// Whether runs that use these options stop at their next node. For any thread.
    pub fn set_stopped(&self, stopped: bool) {
        // SAFETY: both only set a flag, so they need no capsule and cannot fail.
        let _ = unsafe {
            match stopped {
                true => api!(self.runtime, RunOptionsSetTerminate)(self.raw),
                false => api!(self.runtime, RunOptionsUnsetTerminate)(self.raw),
            }
        };
    }
}

#[derive(Clone, Copy)]
pub enum Feed<'a> {
    Tensor(Tensor<'a>),
    Value(&'a Value),
}

/// An output's name, and the caller's memory for it if there is any.
pub type Fetch<'a> = (&'a CStr, Option<Tensor<'a>>);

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

    /// Gives `keep` the value of each fetch that has no memory of the caller's, with the fetch's index.
    pub fn run(
        &self,
        options: &RunOptions,
        feeds: &[(&CStr, Feed)],
        fetches: &[Fetch],
        mut keep: impl FnMut(usize, Value),
    ) -> Result<()> {
        let (runtime, _inside) = (&self.runtime, self.runtime.capsule.enter());
        assert!(Arc::ptr_eq(runtime, &options.runtime));
        let count = feeds.len() + fetches.len();
        let (mut names, mut values) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let mut borrowed = Vec::with_capacity(count);
        let ports = (feeds.iter().map(|&(name, feed)| (name, Some(feed))))
            .chain(fetches.iter().map(|&(name, buffer)| (name, buffer.map(Feed::Tensor))));
        for (name, content) in ports {
            names.push(name.as_ptr());
            values.push(match content {
                None => ptr::null_mut(),
                Some(Feed::Value(value)) if value.is_of(runtime) => value.raw,
                Some(Feed::Value(_)) => bail!(EBB_INVALID_HANDLE, "a value belongs to another engine"),
                // SAFETY: the thread is inside, and `borrowed` drops before the arguments do.
                Some(Feed::Tensor(tensor)) => {
                    unsafe { runtime.borrow(&tensor) }.map(|value| (value.0, borrowed.push(value)))?.0
                }
            });
        }
        let (input_names, output_names) = names.split_at(feeds.len());
        let (inputs, outputs) = values.split_at_mut(feeds.len());
        // SAFETY: the arrays have the lengths given, and the runtime fills the null outputs.
        unsafe {
            let (names, values) = (input_names.as_ptr(), inputs.as_ptr().cast());
            call!(
                runtime,
                Run(
                    self.raw,
                    options.raw,
                    names,
                    values,
                    inputs.len(),
                    output_names.as_ptr(),
                    outputs.len(),
                    outputs.as_mut_ptr()
                )
            )?;
        }

        // Every output is dealt with even after an error, so that none is lost.
        let mut outcome = Ok(());
        for (index, (&(name, buffer), &raw)) in fetches.iter().zip(&*outputs).enumerate() {
            let done = match buffer {
                Some(buffer) => pass_through(name, &buffer, feeds),
                // SAFETY: the value is new. One that borrows the caller's memory is replaced at once.
                None => unsafe { Value::adopt(runtime, Owned(raw, api!(runtime, ReleaseValue))) }
                    .and_then(|value| self.detach(value, feeds))
                    .map(|value| keep(index, value)),
            };
            outcome = outcome.and(done);
        }
        outcome
    }

    /// An output that is just an input points to the caller's memory, which a result must outlive.
    fn detach(&self, value: Value, feeds: &[(&CStr, Feed)]) -> Result<Value> {
        let lends = |(_, feed): &(_, Feed)| matches!(feed, Feed::Tensor(input) if input.addresses().contains(&value.address()));
        if feeds.iter().any(lends) { Value::copy_of(&self.runtime, &value.tensor()?) } else { Ok(value) }
    }

    pub fn end_profiling(&self) -> Result<CString> {
        let (runtime, _inside) = (&self.runtime, self.runtime.capsule.enter());
        // SAFETY: the thread is inside, and the profiler has a lock of its own.
        unsafe { Ok(runtime.take_text(get!(runtime, SessionEndProfiling(self.raw, runtime.allocator))?)) }
    }
}

/// The runtime leaves the buffer of an output that is just an input unwritten.
fn pass_through(name: &CStr, buffer: &Tensor, feeds: &[(&CStr, Feed)]) -> Result<()> {
    let input = match feeds.iter().find(|(input, _)| *input == name) {
        None => return Ok(()),
        Some((_, Feed::Tensor(tensor))) => *tensor,
        Some((_, Feed::Value(value))) => value.tensor()?,
    };
    if (input.dtype, input.shape) != (buffer.dtype, buffer.shape) {
        bail!(EBB_INVALID_ARGUMENT, "output {name:?} is {input}, but its buffer is {buffer}");
    }
    // SAFETY: both have this size, and an output's memory is writable.
    unsafe { buffer.data.copy_from(input.data, buffer.size) };
    Ok(())
}
