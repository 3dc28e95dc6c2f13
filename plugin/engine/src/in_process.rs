//! [`Engine`] as tenants and the plugin's entries see it.

use crate::adapter::load_adapter;
use crate::backend::{Backend, NewValue, Woken};
use crate::binding::{BindRequest, Runs};
use crate::description::{EngineDescription, ModelDescription};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::gate::Gate;
use crate::leased::{Leased, Work};
use crate::load::{LoadOptions, load};
use crate::model::Model;
use crate::operation::Caller;
use crate::outputs::Outputs;
use crate::run_options::RunRequest;
use crate::start_options::{Configuration, StartOptions};
use crate::value::HeldValue;
use crate::{shutdown, snapshot};
use ebb_capsule::{Home, Log};
use ebb_ffi::{ebb_memory, ebb_value_info};
use ebb_guest::Context;
use ebb_ort::{Adapter, Tensor};
use ebb_sys::memory::Mapping;
use ebb_weights::Source;
use std::ffi::{CStr, CString};
use std::io;
use std::sync::Arc;
use tracing::Level;

impl Leased for Engine {
    fn configuration(&self) -> &Configuration {
        &self.configuration
    }

    fn home(&self) -> &Arc<Home> {
        self.capsule().home()
    }

    fn log(&self) -> &Arc<Log> {
        self.capsule().log()
    }

    fn set_log_level(&self, level: Level) -> Result<()> {
        Ok(self.runtime.set_log_level(Some(level))?)
    }

    fn spawn(&self, context: &Context, name: &CStr, work: Work) -> io::Result<Box<dyn Send>> {
        Ok(Box::new(self.capsule().spawn(context, name, work)?))
    }

    fn stop_behind(&self, gate: &Gate) {
        self.operations.stop_behind(gate);
    }

    fn trim_after_tenant(&self) {
        self.trim();
    }

    fn prepare_to_end(&self) {
        shutdown::prepare(self);
    }

    fn end(self: Arc<Self>) {
        shutdown::end(self);
    }
}

impl Backend for Engine {
    type Model = Model;
    type Value = HeldValue;
    type Adapter = Adapter;
    type Region = Mapping;
    type Bound = Runs;

    fn wake(
        caller: Caller,
        start: &StartOptions,
        source: Source,
        options: &LoadOptions,
    ) -> Result<Woken<Self>> {
        let model = snapshot::wake(caller, start, source, options)?;
        let engine = match &model {
            Some(model) => model.engine.clone(),
            None => Self::start(caller.context, start)?,
        };
        Ok(Woken { engine, model })
    }

    fn engine_info(&self, _: Caller) -> Result<EngineDescription> {
        self.describe()
    }

    fn engine_memory(&self, _: Caller) -> Result<ebb_memory> {
        Ok(self.memory())
    }

    fn reset_engine_peak(&self, _: Caller) -> Result<()> {
        self.capsule().reset_peak();
        Ok(())
    }

    fn trim(&self, _: Caller) -> Result<()> {
        self.trim();
        Ok(())
    }

    fn load(self: Arc<Self>, caller: Caller, mut source: Source, options: &LoadOptions) -> Result<Model> {
        if let Some(folder) = options.data_folder(&self.runtime, &source) {
            source.data_dir = Some(folder.into());
        }
        load(caller, &self, &source, options)
    }

    fn load_adapter(self: Arc<Self>, caller: Caller, source: Source) -> Result<Adapter> {
        load_adapter(caller, &self, &source)
    }

    fn create_region(&self, size: usize) -> Result<(Mapping, *mut u8)> {
        let mapping = Mapping::anonymous(size)
            .map_err(|cause| Error::io(format_args!("cannot map {size} bytes"), cause))?;
        let data = mapping.at(0);
        Ok((mapping, data))
    }

    fn create_value(self: Arc<Self>, caller: Caller, new: NewValue<HeldValue>) -> Result<Arc<HeldValue>> {
        match new {
            NewValue::Tensor(tensor) => HeldValue::copy_of(caller, &self, &tensor),
            NewValue::Map { keys, values } => HeldValue::map(caller, &self, &keys, &values),
            NewValue::Sequence { dtype, elements } => HeldValue::sequence(caller, &self, dtype, &elements),
            NewValue::Element { whole, index } => HeldValue::element_of(caller, &self, whole, index),
        }
    }

    fn model_info(model: &Model) -> &ModelDescription {
        &model.loaded.description
    }

    fn model_memory(_: Caller, model: &Model) -> Result<ebb_memory> {
        Ok(model.memory())
    }

    fn reset_model_peak(_: Caller, model: &Model) -> Result<()> {
        model.usage.account.reset_peak();
        Ok(())
    }

    fn end_profiling(_: Caller, model: &Model) -> Result<CString> {
        model.end_profiling()
    }

    #[inline]
    fn run<'a>(
        caller: Caller,
        model: &'a Model,
        request: &mut RunRequest<'a, HeldValue, Adapter>,
    ) -> Result<Outputs<HeldValue>> {
        model.run(caller, request)
    }

    fn bind(caller: Caller, model: &Model, request: BindRequest<HeldValue, Adapter>) -> Result<Runs> {
        Runs::new(caller.context, model, request)
    }

    fn value_info(_: Caller, value: &HeldValue) -> Result<ebb_value_info> {
        Ok(ebb_value_info { kind: value.kind(), count: value.count()? as u64, ..Default::default() })
    }

    #[inline]
    fn value_tensor<'a>(_: Caller, value: &'a HeldValue) -> Result<Tensor<'a>> {
        Ok(value.tensor()?)
    }
}
