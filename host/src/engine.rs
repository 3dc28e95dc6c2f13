//! An engine: one private ONNX Runtime and its heap.

use crate::lifecycle::Shutdown;
use crate::raw::CStrings;
use crate::shared::Shared;
use crate::{
    Adapter, CancelToken, DType, DynView, Element, EngineInfo, Error, ErrorKind, Loader, Memory, Model,
    ModelOptions, Region, Result, Value,
};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// One private ONNX Runtime and its heap.
///
/// Dropping it leaves its models working, and it shuts down with the last of them.
/// [`shutdown`](Self::shutdown) does not wait for that.
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    info: EngineInfo,
}

impl Engine {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self> {
        let info = shared.get_copy(
            // SAFETY: the report lives for the call.
            |api, info, error| unsafe { (api.engine_info)(shared.id, info, error) },
            // SAFETY: the report's pointers are valid until shutdown, which `get_copy` holds off.
            |info| unsafe { EngineInfo::from_raw(info) },
        )?;
        Ok(Self { shared, info })
    }

    /// The versions, the runtime's path and the privately linked modules.
    pub fn info(&self) -> &EngineInfo {
        &self.info
    }

    /// The process id of its present helper, if it is isolated.
    pub fn helper_pid(&self) -> Result<Option<u32>> {
        // SAFETY: the report lives for the call.
        let info =
            self.shared.get(|api, info, error| unsafe { (api.engine_info)(self.shared.id, info, error) })?;
        Ok((info.helper_pid != 0).then_some(info.helper_pid as u32))
    }

    /// Loads an `.onnx` or `.ort` file, and its external data, with default options.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Model> {
        self.load_with(path, &ModelOptions::new())
    }

    /// Loads an `.onnx` or `.ort` file, and its external data.
    pub fn load_with(&self, path: impl AsRef<Path>, options: &ModelOptions) -> Result<Model> {
        self.loader(options).file(path)
    }

    /// Begins a load from a region of a file or from bytes, or one with progress or a cancel token.
    pub fn loader<'a>(&'a self, options: &'a ModelOptions) -> Loader<'a> {
        Loader::new(&self.shared, options)
    }

    /// Loads an `.onnx_adapter` file of LoRA weights.
    pub fn load_adapter(&self, path: impl AsRef<Path>) -> Result<Adapter> {
        let mut texts = CStrings::default();
        let path = texts.add(path.as_ref())?;
        // SAFETY: the path lives for the call.
        Adapter::new(&self.shared, |api, id, error| unsafe {
            (api.load_adapter_file)(self.shared.id, path, id, error)
        })
    }

    /// The same, from memory.
    pub fn load_adapter_bytes(&self, bytes: &[u8]) -> Result<Adapter> {
        // SAFETY: the bytes live for the call.
        Adapter::new(&self.shared, |api, id, error| unsafe {
            (api.load_adapter_bytes)(self.shared.id, bytes.as_ptr().cast(), bytes.len(), id, error)
        })
    }

    /// Makes a token that stops this engine's loads and runs.
    pub fn cancel_token(&self) -> Result<CancelToken> {
        CancelToken::new(&self.shared)
    }

    /// Makes a tensor of zeros that even an isolated engine reads and writes with no copy. No limit or figure counts it.
    pub fn create_region<T: Element>(&self, shape: impl Into<Vec<usize>>) -> Result<Region<T>> {
        Region::new(&self.shared, shape.into())
    }

    /// Copies a tensor into the engine, to be an element of a sequence or the first state of a loop.
    pub fn create_tensor<'a>(&self, tensor: impl Into<DynView<'a>>) -> Result<Value> {
        let tensor = tensor.into().to_raw();
        // SAFETY: the tensor is borrowed for the call.
        Value::new(&self.shared, |api, id, error| unsafe {
            (api.create_tensor)(self.shared.id, &tensor, id, error)
        })
    }

    /// Makes a sequence of tensors or of maps. `dtype` is the element type of an empty sequence, and is
    /// otherwise ignored.
    pub fn create_sequence<'a>(
        &self,
        dtype: DType,
        elements: impl IntoIterator<Item = &'a Value>,
    ) -> Result<Value> {
        let elements: Vec<_> = elements.into_iter().map(|element| element.id).collect();
        // SAFETY: the array lives for the call.
        Value::new(&self.shared, |api, id, error| unsafe {
            (api.create_sequence)(self.shared.id, dtype.code(), elements.as_ptr(), elements.len(), id, error)
        })
    }

    /// Makes a map from two tensors of one dimension and equal length. Keys are int64 or string; values are
    /// int64, float32, float64 or string.
    pub fn create_map<'a>(
        &self,
        keys: impl Into<DynView<'a>>,
        values: impl Into<DynView<'a>>,
    ) -> Result<Value> {
        let keys = keys.into().to_raw();
        let values = values.into().to_raw();
        // SAFETY: both tensors are borrowed for the call.
        Value::new(&self.shared, |api, id, error| unsafe {
            (api.create_map)(self.shared.id, &keys, &values, id, error)
        })
    }

    /// What the engine costs, its models included.
    pub fn memory(&self) -> Result<Memory> {
        // SAFETY: the report lives for the call.
        let memory = self
            .shared
            .get(|api, memory, error| unsafe { (api.engine_memory)(self.shared.id, memory, error) });
        memory.map(Memory::from_raw)
    }

    /// Sets [`Memory::peak_bytes`] to what is live now.
    pub fn reset_peak(&self) -> Result<()> {
        // SAFETY: the plugin checks the handle.
        self.shared.call(|api, error| unsafe { (api.reset_engine_peak)(self.shared.id, error) })
    }

    /// Gives all free memory back to the system.
    pub fn trim(&self) -> Result<()> {
        // SAFETY: the plugin checks the handle.
        self.shared.call(|api, error| unsafe { (api.trim)(self.shared.id, error) })
    }

    /// Cancels and awaits running calls, and gives back the engine's memory, threads and mappings. Models,
    /// outputs and values that remain give [`ErrorKind::InvalidHandle`]. If another thread is shutting the
    /// engine down, this waits until it is done.
    ///
    /// In a shared engine this ends only what came from this `Engine`, unless it is the last.
    ///
    /// While a [`TensorRef`](crate::TensorRef), [`DynRef`](crate::DynRef) or [`Region`] points into the engine, this
    /// gives [`ErrorKind::Busy`], and the engine shuts down when the last one is dropped.
    pub fn shutdown(self) -> Result<()> {
        match self.shared.shut_down()? {
            Shutdown::Done => Ok(()),
            Shutdown::Deferred => Err(Error::new(
                ErrorKind::Busy,
                "an output is still borrowed, or a region is left; the engine shuts down when its last TensorRef, DynRef or Region is dropped",
            )),
        }
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("runtime", &self.info.runtime_path).finish_non_exhaustive()
    }
}
