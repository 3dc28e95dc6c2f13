//! Running a session.

use super::{Owned, Runtime, Session, Shape, Tensor, Value};
use crate::error::{Result, bail};
use crate::lock;
use ebb_ffi::*;
use ort_sys::{OrtRunOptions, OrtValue};
use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy)]
pub enum Feed<'a> {
    Tensor(Tensor<'a>),
    Value(&'a Value),
}

/// An output's name, and the caller's memory for it if there is any.
pub type Fetch<'a> = (&'a CStr, Option<Tensor<'a>>);

/// A value that points to memory that a caller once lent. Callers tend to lend the same again.
struct Wrapper {
    dtype: i32,
    shape: Shape,
    data: *mut c_void,
    value: Owned<OrtValue>,
}

impl Wrapper {
    fn matches(&self, tensor: &Tensor) -> bool {
        (self.data, self.dtype) == (tensor.data, tensor.dtype) && self.shape.iter().eq(tensor.shape)
    }
}

#[derive(Default)]
struct Scratch {
    names: Vec<*const c_char>,
    values: Vec<*mut OrtValue>,
    /// By position among a run's inputs and outputs.
    wrappers: Vec<Option<Wrapper>>,
}

/// What one caller reuses from run to run, so that a small run allocates nothing of its own.
pub struct Runner {
    options: *mut OrtRunOptions,
    scratch: Mutex<Scratch>,
    runtime: Arc<Runtime>,
}

// SAFETY: the scratch has a lock, and the runtime lets any thread stop the run of another.
unsafe impl Send for Runner {}
// SAFETY: as above.
unsafe impl Sync for Runner {}

impl Runner {
    pub fn new(runtime: &Arc<Runtime>) -> Result<Self> {
        let _inside = runtime.capsule.enter();
        // SAFETY: the thread is inside.
        let options = unsafe { get!(runtime, CreateRunOptions()) }?;
        Ok(Self { options, scratch: Mutex::default(), runtime: runtime.clone() })
    }

    /// Whether its runs stop at their next node. For any thread.
    pub fn set_stopped(&self, stopped: bool) {
        // SAFETY: both only set a flag, so they need no capsule and cannot fail.
        let _ = unsafe {
            match stopped {
                true => api!(self.runtime, RunOptionsSetTerminate)(self.options),
                false => api!(self.runtime, RunOptionsUnsetTerminate)(self.options),
            }
        };
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        let _inside = self.runtime.capsule.enter();
        lock(&self.scratch).wrappers.clear();
        // SAFETY: the options are ours and are released once.
        unsafe { api!(self.runtime, ReleaseRunOptions)(self.options) };
    }
}

impl Session {
    /// Gives `keep` the value of each fetch that has no memory of the caller's, with the fetch's index.
    pub fn run(
        &self,
        runner: &Runner,
        feeds: &[(&CStr, Feed)],
        fetches: &[Fetch],
        mut keep: impl FnMut(usize, Value),
    ) -> Result<()> {
        let (runtime, _inside) = (&self.runtime, self.runtime.capsule.enter());
        assert!(Arc::ptr_eq(runtime, &runner.runtime));
        let Scratch { names, values, wrappers } = &mut *lock(&runner.scratch);
        let mut strings = Vec::new();
        names.clear();
        values.clear();
        wrappers.resize_with(wrappers.len().max(feeds.len() + fetches.len()), || None);
        let ports = (feeds.iter().map(|&(name, feed)| (name, Some(feed))))
            .chain(fetches.iter().map(|&(name, buffer)| (name, buffer.map(Feed::Tensor))));
        for ((name, content), wrapper) in ports.zip(wrappers) {
            names.push(name.as_ptr());
            // SAFETY: the thread is inside, and a wrapper is used only for the tensor that it matches.
            values.push(unsafe {
                match (content, &wrapper) {
                    (None, _) => ptr::null_mut(),
                    (Some(Feed::Value(value)), _) if value.is_of(runtime) => value.raw,
                    (Some(Feed::Value(_)), _) => {
                        bail!(EBB_INVALID_HANDLE, "a value belongs to another engine")
                    }
                    (Some(Feed::Tensor(tensor)), _) if tensor.dtype == EBB_STRING => {
                        let copy = runtime.copy(&tensor)?;
                        (copy.0, strings.push(copy)).0
                    }
                    (Some(Feed::Tensor(tensor)), Some(kept)) if kept.matches(&tensor) => kept.value.0,
                    (Some(Feed::Tensor(tensor)), _) => {
                        let (value, shape) = (runtime.borrow(&tensor)?, tensor.shape.into());
                        wrapper
                            .insert(Wrapper { dtype: tensor.dtype, shape, data: tensor.data, value })
                            .value
                            .0
                    }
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
                    runner.options,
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
