//! The request for one run. A run with a few inputs allocates nothing here.

use crate::names::Names;
use crate::raw::{self, CStrings};
use crate::run_options::RunOptions;
use crate::{Adapter, Buffer, CancelToken, DynView, Outputs, Result, Value};
use ebb_ffi::*;
use smallvec::SmallVec;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// The most inputs, or chosen outputs, that stay on the stack.
const INLINE: usize = 4;

/// A list whose first items need no allocation. It is not a `SmallVec`, whose destructor would keep a request
/// from borrowing temporaries of its own statement.
#[derive(Debug)]
struct List<T> {
    first: [Option<T>; INLINE],
    rest: Vec<T>,
}

impl<T> List<T> {
    fn new() -> Self {
        Self { first: [const { None }; INLINE], rest: Vec::new() }
    }

    fn push(&mut self, item: T) {
        match self.first.iter_mut().find(|slot| slot.is_none()) {
            Some(slot) => *slot = Some(item),
            None => self.rest.push(item),
        }
    }

    fn iter(&self) -> impl Iterator<Item = &T> {
        self.first.iter().flatten().chain(&self.rest)
    }

    fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.first.iter_mut().flatten().chain(&mut self.rest)
    }
}

/// An input of a run: any kind of tensor, or a [`Value`]. It is borrowed, and never copied.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a>(Source<'a>);

#[derive(Clone, Copy, Debug)]
enum Source<'a> {
    Tensor(DynView<'a>),
    Value(&'a Value),
}

impl<'a, T: Into<DynView<'a>>> From<T> for Input<'a> {
    fn from(tensor: T) -> Self {
        Self(Source::Tensor(tensor.into()))
    }
}

impl<'a> From<&'a Value> for Input<'a> {
    fn from(value: &'a Value) -> Self {
        Self(Source::Value(value))
    }
}

/// A run, from [`Model::request`](crate::Model::request).
///
/// ```
/// use ebb_host::{Buffer, Plugin, TensorView};
/// use std::time::Duration;
///
/// # let iris = concat!(env!("CARGO_MANIFEST_DIR"), "/cli/assets/iris.onnx");
/// let model = Plugin::load()?.start()?.load(iris)?;
/// let mut label = [0i64];
/// model
///     .request()
///     .input("input", TensorView::new(&[1, 4], &[7.7f32, 2.6, 6.9, 2.3])?)
///     .output_into("output_label", Buffer::new(&[1], &mut label)?)
///     .timeout(Duration::from_secs(10))
///     .run()?;
/// assert_eq!(label, [2]);
/// # Ok::<(), ebb_host::Error>(())
/// ```
#[must_use]
pub struct Request<'a> {
    names: &'a Arc<Names>,
    model: ebb_model,
    inputs: List<(&'a str, Input<'a>)>,
    outputs: List<Output<'a>>,
    options: RunOptions<'a>,
}

#[derive(Debug)]
struct Output<'a> {
    name: &'a str,
    buffer: Option<Buffer<'a>>,
    /// The input that is read from the same buffer.
    in_place_of: Option<&'a str>,
}

impl<'a> Request<'a> {
    #[inline]
    pub(crate) fn new(names: &'a Arc<Names>, model: ebb_model) -> Self {
        Self { names, model, inputs: List::new(), outputs: List::new(), options: RunOptions::default() }
    }

    /// Adds an input. To pass an empty optional, leave it out.
    pub fn input(&mut self, name: &'a str, input: impl Into<Input<'a>>) -> &mut Self {
        self.inputs.push((name, input.into()));
        self
    }

    /// Adds several inputs.
    pub fn inputs<I: Into<Input<'a>>>(
        &mut self,
        inputs: impl IntoIterator<Item = (&'a str, I)>,
    ) -> &mut Self {
        for (name, input) in inputs {
            self.input(name, input);
        }
        self
    }

    /// Chooses an output. If none is chosen, all are returned. The whole graph runs either way.
    #[inline]
    pub fn output(&mut self, name: &'a str) -> &mut Self {
        self.outputs.push(Output { name, buffer: None, in_place_of: None });
        self
    }

    /// Chooses an output, and has it written to `buffer` in place of the [`Outputs`].
    #[inline]
    pub fn output_into(&mut self, name: &'a str, buffer: Buffer<'a>) -> &mut Self {
        self.outputs.push(Output { name, buffer: Some(buffer), in_place_of: None });
        self
    }

    /// Has `input` read from `buffer`, and `output` written over it. The answer is right only if the operator that
    /// writes the output is made for that, as `GroupQueryAttention` is, and nothing reads the input afterwards.
    pub fn in_place(&mut self, input: &'a str, output: &'a str, buffer: Buffer<'a>) -> &mut Self {
        self.outputs.push(Output { name: output, buffer: Some(buffer), in_place_of: Some(input) });
        self.options.in_place = true;
        self
    }

    /// Adds one of the runtime's own run settings.
    pub fn setting(&mut self, key: &'a str, value: &'a str) -> &mut Self {
        self.options.settings.push((key, value));
        self
    }

    /// Makes a LoRA adapter active.
    pub fn adapter(&mut self, adapter: &'a Adapter) -> &mut Self {
        self.options.add_adapter(adapter);
        self
    }

    /// Stops the run, between two nodes, after this long. It is rounded up to a millisecond, and is at most
    /// 49 days.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.options.set_timeout(timeout);
        self
    }

    /// Stops the run, between two nodes, when the token is cancelled.
    pub fn token(&mut self, token: &'a CancelToken) -> &mut Self {
        self.options.token = Some(token);
        self
    }

    /// Runs the model. The request can be run again.
    #[inline]
    pub fn run(&mut self) -> Result<Outputs> {
        let names = self.names;
        let mut others = CStrings::default();
        let mut inputs = SmallVec::<[ebb_input; INLINE]>::new();
        for (name, input) in self.inputs.iter() {
            let name = names.get(name, &mut others)?;
            inputs.push(match input.0 {
                Source::Tensor(tensor) => ebb_input { name, tensor: tensor.to_raw(), ..Default::default() },
                Source::Value(value) => ebb_input { name, value: value.id, ..Default::default() },
            });
        }
        let mut outputs = SmallVec::<[ebb_output; INLINE]>::new();
        for Output { name, buffer, in_place_of } in self.outputs.iter_mut() {
            let buffer = buffer.as_mut().map(Buffer::as_raw).unwrap_or_default();
            outputs.push(ebb_output { name: names.get(name, &mut others)?, buffer });
            if let Some(input) = in_place_of {
                let name = names.get(input, &mut others)?;
                inputs.push(ebb_input { name, tensor: raw::as_tensor(buffer), ..Default::default() });
            }
        }

        let mut id = ebb_result::default();
        let all_buffered = !outputs.is_empty() && self.outputs.iter().all(|output| output.buffer.is_some());
        let result = if all_buffered { std::ptr::null_mut() } else { &raw mut id };
        let outcome = self.options.with_raw(&outputs, |options| {
            // SAFETY: the request borrows every tensor, and every buffer exclusively, for longer than the call.
            names.shared.call(|api, error| unsafe {
                (api.run)(self.model, inputs.as_ptr(), inputs.len(), options, result, error)
            })
        });
        for buffer in self.outputs.iter_mut().flat_map(|output| &mut output.buffer) {
            buffer.restore_validity();
        }
        outcome?;
        Ok(if all_buffered { Outputs::none() } else { Outputs::new(names.clone(), id) })
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
