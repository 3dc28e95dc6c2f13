//! What the plugin's entries ask of an engine. [`Engine`](crate::Engine) does it in this process, and `ebb-isolate`
//! has one do it in another.

use crate::binding::{BindRequest, BoundModel};
use crate::description::{EngineDescription, ModelDescription};
use crate::error::Result;
use crate::leased::Leased;
use crate::load::LoadOptions;
use crate::operation::Caller;
use crate::outputs::Outputs;
use crate::run_options::RunRequest;
use crate::start_options::StartOptions;
use ebb_ffi::{ebb_memory, ebb_value_info};
use ebb_ort::Tensor;
use ebb_weights::Source;
use std::ffi::CString;
use std::sync::Arc;

/// What a value is to be made from. `V` is the engine's type of value.
pub enum NewValue<'a, V> {
    /// A copy of this.
    Tensor(Tensor<'a>),
    /// A map from one tensor's elements to the other's.
    #[expect(missing_docs)]
    Map { keys: Tensor<'a>, values: Tensor<'a> },
    /// A sequence of tensors or of maps. `dtype` is the element type of an empty one, and is otherwise ignored.
    #[expect(missing_docs)]
    Sequence { dtype: i32, elements: Vec<Arc<V>> },
    /// A sequence's element, or a map's keys (0) or values (1).
    #[expect(missing_docs)]
    Element { whole: &'a V, index: u64 },
}

/// An engine that was asked to start from a snapshot.
pub struct Woken<E: Backend> {
    /// `None` if it has started without one, and the model has yet to be loaded. The log has said why.
    pub model: Option<E::Model>,
    /// The engine.
    pub engine: Arc<E>,
}

/// An engine, and the objects that its handles stand for. Each function does the work of the entry of the ABI that it
/// is named after, once the caller's pointers have been read.
#[expect(missing_docs)]
pub trait Backend: Leased + Sized {
    type Model: Send + Sync + 'static;
    type Value: Send + Sync + 'static;
    type Adapter: Send + Sync + 'static;
    type Region: Send + Sync + 'static;
    type Bound: BoundModel<Value = Self::Value>;

    /// Starts one, from a snapshot of the model, if it can.
    fn wake(
        caller: Caller,
        start: &StartOptions,
        source: Source,
        options: &LoadOptions,
    ) -> Result<Woken<Self>>;

    fn engine_info(&self, caller: Caller) -> Result<EngineDescription>;
    fn engine_memory(&self, caller: Caller) -> Result<ebb_memory>;
    fn reset_engine_peak(&self, caller: Caller) -> Result<()>;
    fn trim(&self, caller: Caller) -> Result<()>;
    fn load(self: Arc<Self>, caller: Caller, source: Source, options: &LoadOptions) -> Result<Self::Model>;
    fn load_adapter(self: Arc<Self>, caller: Caller, source: Source) -> Result<Self::Adapter>;
    /// `size` is not 0. It also gives the address of the memory.
    fn create_region(&self, size: usize) -> Result<(Self::Region, *mut u8)>;
    fn create_value(self: Arc<Self>, caller: Caller, new: NewValue<Self::Value>) -> Result<Arc<Self::Value>>;

    fn model_info(model: &Self::Model) -> &ModelDescription;
    fn model_memory(caller: Caller, model: &Self::Model) -> Result<ebb_memory>;
    fn reset_model_peak(caller: Caller, model: &Self::Model) -> Result<()>;
    fn end_profiling(caller: Caller, model: &Self::Model) -> Result<CString>;
    /// The request is used up. It is borrowed only because it is too large to move cheaply.
    fn run<'a>(
        caller: Caller,
        model: &'a Self::Model,
        request: &mut RunRequest<'a, Self::Value, Self::Adapter>,
    ) -> Result<Outputs<Self::Value>>;
    fn bind(
        caller: Caller,
        model: &Self::Model,
        request: BindRequest<Self::Value, Self::Adapter>,
    ) -> Result<Self::Bound>;

    fn value_info(caller: Caller, value: &Self::Value) -> Result<ebb_value_info>;
    fn value_tensor<'a>(caller: Caller, value: &'a Self::Value) -> Result<Tensor<'a>>;
}
