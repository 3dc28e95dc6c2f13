//! Values that the caller holds.

use crate::bail;
use crate::engine::Engine;
use crate::error::{During, Error, Result};
use crate::loaded::Loaded;
use crate::operation::Caller;
use crate::usage::ModelUsage;
use ebb_capsule::Purpose;
use ebb_ffi::*;
use ebb_ort::{Code, Feed, Fetch, Input, Provider, Runner, Runtime, Session, SessionOptions, Tensor, Value};
use std::ffi::CStr;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Whose results a value counts among.
pub(crate) enum Maker {
    Model(Arc<ModelUsage>),
    Engine(Arc<AtomicUsize>),
}

impl Maker {
    #[inline]
    fn result_bytes(&self) -> &AtomicUsize {
        match self {
            Self::Model(usage) => &usage.result_bytes,
            Self::Engine(bytes) => bytes,
        }
    }
}

/// A value, counted among the results of whoever made it.
pub struct HeldValue {
    value: Value,
    size: usize,
    /// If it is on a device, those of the model that made it.
    providers: Option<Arc<[Provider]>>,
    /// After `value`, so that a model's account is open for as long as its results are charged to it.
    maker: Maker,
}

impl Deref for HeldValue {
    type Target = Value;

    #[inline]
    fn deref(&self) -> &Value {
        &self.value
    }
}

impl Drop for HeldValue {
    fn drop(&mut self) {
        self.maker.result_bytes().fetch_sub(self.size, Relaxed);
    }
}

impl HeldValue {
    #[inline]
    pub(crate) fn new(value: Value, maker: Maker, providers: Option<Arc<[Provider]>>) -> Arc<Self> {
        let size = if providers.is_some() { 0 } else { value.size() };
        maker.result_bytes().fetch_add(size, Relaxed);
        Arc::new(Self { value, size, providers, maker })
    }

    /// Makes a value within the engine's limit.
    fn make(
        caller: Caller,
        engine: &Engine,
        make: impl FnOnce(&Arc<Runtime>) -> std::result::Result<Value, ebb_ort::Error>,
    ) -> Result<Arc<Self>> {
        let operation = engine.operations.begin(caller, Code::RuntimeOnly, None)?;
        let made = engine
            .capsule()
            .charge(caller.context, None, Purpose::Scratch, &operation, || make(&engine.runtime));
        operation.check()?;
        let value = made.map_err(Error::of_runtime(During::MakingValue))?;
        Ok(Self::new(value, Maker::Engine(engine.own_result_bytes.clone()), None))
    }

    /// An empty optional.
    pub fn none(caller: Caller, engine: &Engine) -> Result<Arc<Self>> {
        Self::make(caller, engine, Value::none)
    }

    /// Itself, or a copy in the CPU's memory if it is on a device. Only a session that has the device's provider can
    /// copy from every device, so a model of one node does it.
    pub fn on_cpu(self: &Arc<Self>, caller: Caller, engine: &Engine) -> Result<Arc<Self>> {
        let Some((providers, layout)) = self.providers.as_ref().zip(self.layout()) else {
            return Ok(self.clone());
        };
        let input = Input { name: c"in", feed: Feed::Value(&**self) };
        let model =
            ebb_weights::identity_model(input.name.to_bytes(), OUTPUT.to_bytes(), layout.dtype as u64);
        Self::make(caller, engine, |runtime| run_tiny_model(runtime, &model, providers, &[input]))
    }

    /// The same, unless `model` has the providers of the one that made it, and so can take it where it is.
    pub fn for_model(self: &Arc<Self>, caller: Caller, engine: &Engine, model: &Loaded) -> Result<Arc<Self>> {
        if self.providers.as_ref() == Some(&model.other_providers) {
            Ok(self.clone())
        } else {
            self.on_cpu(caller, engine)
        }
    }

    /// A copy of a tensor.
    pub fn copy_of(caller: Caller, engine: &Engine, tensor: &Tensor) -> Result<Arc<Self>> {
        Self::make(caller, engine, |runtime| Value::copy_of(runtime, tensor))
    }

    /// A copy of a sequence's element, or of a map's keys (0) or values (1).
    pub fn element_of(caller: Caller, engine: &Engine, whole: &Self, index: u64) -> Result<Arc<Self>> {
        Self::make(caller, engine, |_| whole.element(index))
    }

    /// A map from one tensor's elements to the other's.
    pub fn map(caller: Caller, engine: &Engine, keys: &Tensor, values: &Tensor) -> Result<Arc<Self>> {
        if keys.layout().shape.len() != 1 || keys.layout().shape != values.layout().shape {
            bail!(
                InvalidArgument,
                "a map needs keys and values of one dimension and equal length, not {keys} and {values}"
            );
        }
        if !matches!(keys.layout().dtype, EBB_INT64 | EBB_STRING)
            || !matches!(values.layout().dtype, EBB_INT64 | EBB_FLOAT32 | EBB_FLOAT64 | EBB_STRING)
        {
            bail!(
                InvalidArgument,
                "a map goes from int64 or string to int64, float32, float64 or string, not from {keys} to {values}"
            );
        }
        Self::make(caller, engine, |runtime| Value::map(runtime, keys, values))
    }

    /// A sequence of tensors or of maps. `dtype` is the element type of an empty one, and is otherwise ignored.
    pub fn sequence(
        caller: Caller,
        engine: &Engine,
        dtype: i32,
        elements: &[Arc<Self>],
    ) -> Result<Arc<Self>> {
        let Some(first) = elements.first() else {
            if element_type(dtype).is_none() {
                bail!(
                    InvalidArgument,
                    "an empty sequence needs a dtype, and {dtype} is not an ONNX element type"
                );
            }
            // The runtime's API cannot make an empty sequence, so a model of one node does.
            let model = ebb_weights::empty_sequence_model(OUTPUT.to_bytes(), dtype as u64);
            return Self::make(caller, engine, |runtime| run_tiny_model(runtime, &model, &[], &[]));
        };
        if !matches!(first.kind(), EBB_KIND_TENSOR | EBB_KIND_MAP) {
            bail!(
                InvalidArgument,
                "a sequence holds tensors or maps, but element 0 is {}",
                first.kind_name()
            );
        }
        let dtype_of = |value: &Self| value.layout().map(|layout| layout.dtype);
        let differs =
            |element: &Arc<Self>| element.kind() != first.kind() || dtype_of(element) != dtype_of(first);
        if let Some(index) = elements.iter().position(differs) {
            bail!(InvalidArgument, "element {index} of a sequence differs in kind or type from element 0");
        }
        let elements: Vec<&Value> = elements.iter().map(|element| &element.value).collect();
        Self::make(caller, engine, |runtime| Value::sequence(runtime, &elements))
    }
}

/// The name of a tiny model's one output.
const OUTPUT: &CStr = c"out";

fn run_tiny_model(
    runtime: &Arc<Runtime>,
    model: &[u8],
    providers: &[Provider],
    inputs: &[Input<HeldValue>],
) -> std::result::Result<Value, ebb_ort::Error> {
    let mut options = SessionOptions::new(runtime)?;
    options.threads(1)?;
    options.optimization(EBB_OPTIMIZE_NONE)?;
    providers.iter().try_for_each(|provider| options.provider(provider))?;
    let session = Session::from_bytes(&options, model)?;
    let mut made = None;
    session.run(&Runner::new(runtime)?, inputs, &[Fetch { name: OUTPUT, buffer: None }], |_, value| {
        made = Some(value)
    })?;
    Ok(made.expect("a run gives each output that has no buffer"))
}
