//! Describing a binding.

use super::handle::Binding;
use super::slot::{Elements, RawArguments, Slot};
use crate::names::Names;
use crate::run_options::RunOptions;
use crate::{Adapter, CancelToken, Element, Region, Result, Tensor, Value};
use ebb_ffi::*;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The description of a [`Binding`], from [`Model::bind`](crate::Model::bind).
#[must_use]
pub struct Binder<'a> {
    names: &'a Arc<Names>,
    model: ebb_model,
    slots: Vec<Slot>,
    values: Vec<(&'a str, &'a Value)>,
    held_outputs: Vec<&'a str>,
    /// Each output, and the input that it becomes.
    feedback: Vec<(&'a str, &'a str)>,
    options: RunOptions<'a>,
    flags: u32,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(names: &'a Arc<Names>, model: ebb_model) -> Self {
        Self {
            names,
            model,
            slots: Vec::new(),
            values: Vec::new(),
            held_outputs: Vec::new(),
            feedback: Vec::new(),
            options: RunOptions::default(),
            flags: 0,
        }
    }

    fn with_slot(mut self, input: Option<&str>, output: Option<&str>, tensor: impl Into<Elements>) -> Self {
        self.slots.push(Slot {
            input: input.map(Into::into),
            output: output.map(Into::into),
            elements: tensor.into(),
        });
        self
    }

    /// Gives an input a tensor, which [`Binding::data_mut`] can change between runs.
    pub fn input<T: Element>(self, name: &str, tensor: Tensor<T>) -> Self {
        self.with_slot(Some(name), None, tensor)
    }

    /// The same with a region, which an isolated engine need not copy for each run.
    pub fn input_region<T: Element>(self, name: &str, region: Region<T>) -> Self {
        self.with_slot(Some(name), None, region)
    }

    /// Gives an input a value that the engine holds: strings, a sequence or anything else.
    pub fn input_value(mut self, name: &'a str, value: &'a Value) -> Self {
        self.values.push((name, value));
        self
    }

    /// Chooses an output, for [`Binding::outputs`]. If none is chosen in any way, all are.
    pub fn output(mut self, name: &'a str) -> Self {
        self.held_outputs.push(name);
        self
    }

    /// Chooses an output, and has it written to a tensor of its exact shape, which [`Binding::tensor`] views.
    pub fn output_into<T: Element>(self, name: &str, tensor: Tensor<T>) -> Self {
        self.with_slot(None, Some(name), tensor)
    }

    /// The same with a region, which an isolated engine need not copy for each run.
    pub fn output_into_region<T: Element>(self, name: &str, region: Region<T>) -> Self {
        self.with_slot(None, Some(name), region)
    }

    /// Has `input` read from `tensor`, and `output` written over it. The answer is right only if the operator that
    /// writes the output is made for that, as `GroupQueryAttention` is, and nothing reads the input afterwards.
    pub fn in_place<T: Element>(mut self, input: &str, output: &str, tensor: Tensor<T>) -> Self {
        self.options.in_place = true;
        self.with_slot(Some(input), Some(output), tensor)
    }

    /// The same with a region, which an isolated engine need not copy for each run.
    pub fn in_place_region<T: Element>(mut self, input: &str, output: &str, region: Region<T>) -> Self {
        self.options.in_place = true;
        self.with_slot(Some(input), Some(output), region)
    }

    /// Makes `output` of each run `input` of the next, with no copy and for any model. The input must be given too,
    /// for the first run.
    pub fn feed_back(mut self, output: &'a str, input: &'a str) -> Self {
        self.feedback.push((output, input));
        self
    }

    /// Lets it be [submitted](Binding::submit). That takes a descriptor, and perhaps a thread of the engine's.
    pub fn background(self) -> Self {
        Self { flags: EBB_BIND_BACKGROUND, ..self }
    }

    /// As [`Request::timeout`](crate::Request::timeout), for each run.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.set_timeout(timeout);
        self
    }

    /// Stops its runs, now and later, when the token is cancelled.
    pub fn token(mut self, token: &'a CancelToken) -> Self {
        self.options.token = Some(token);
        self
    }

    /// Adds one of the runtime's own run settings.
    pub fn setting(mut self, key: &'a str, value: &'a str) -> Self {
        self.options.settings.push((key, value));
        self
    }

    /// Makes a LoRA adapter active.
    pub fn adapter(mut self, adapter: &'a Adapter) -> Self {
        self.options.add_adapter(adapter);
        self
    }

    /// Checks it against the model. The binding borrows nothing.
    pub fn build(self) -> Result<Binding> {
        let mut raw = RawArguments::default();
        for slot in &self.slots {
            slot.add_to(&mut raw)?;
        }
        for (name, value) in &self.values {
            raw.inputs.push(ebb_input { name: raw.names.add(name)?, value: value.id, ..Default::default() });
        }
        for name in &self.held_outputs {
            raw.outputs.push(ebb_output { name: raw.names.add(name)?, ..Default::default() });
        }
        let mut feedback = Vec::new();
        for (output, input) in &self.feedback {
            feedback.push(ebb_feedback { output: raw.names.add(output)?, input: raw.names.add(input)? });
        }
        let id = self.options.with_raw(&raw.outputs, |run| {
            let options = ebb_bind_options {
                flags: self.flags,
                run,
                feedback: feedback.as_ptr(),
                feedback_count: feedback.len(),
                ..Default::default()
            };
            // SAFETY: the arguments live for the call, and the elements go on to the binding, which outlasts its runs.
            self.names.shared.get(|api, id, error| unsafe {
                (api.bind)(self.model, raw.inputs.as_ptr(), raw.inputs.len(), &options, id, error)
            })
        })?;
        let fed_inputs = self.feedback.iter().map(|&(_, input)| input.to_owned()).collect();
        Ok(Binding::new(self.names.clone(), id, self.slots, fed_inputs))
    }
}

impl fmt::Debug for Binder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Binder").field("options", &self.options).finish_non_exhaustive()
    }
}
