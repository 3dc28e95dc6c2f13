//! [`Isolated`] as the plugin's entries see it.
#![forbid(unsafe_code)]

use super::adapter::Adapter;
use super::binding::Bound;
use super::engine::Isolated;
use super::model::Model;
use super::region::Region;
use super::value::Value;
use super::watch::Watch;
use crate::protocol::Request;
use crate::wire::Take;
use ebb_engine::{
    Backend, BindRequest, Caller, EngineDescription, LoadOptions, ModelDescription, NewValue, Outputs,
    Result, RunRequest, Source, StartOptions, Tensor, Woken,
};
use ebb_ffi::{ebb_memory, ebb_value_info};
use std::ffi::CString;
use std::sync::Arc;

fn chore(caller: Caller) -> Watch {
    Watch::of_work(caller).for_chore()
}

impl Isolated {
    fn ask<R: Take>(&self, caller: Caller, request: &Request) -> Result<R> {
        self.supervisor.helper(chore(caller))?.ask(chore(caller), request)
    }
}

impl Backend for Isolated {
    type Model = Arc<Model>;
    type Value = Value;
    type Adapter = Adapter;
    type Region = Arc<Region>;
    type Bound = Bound;

    fn wake(
        caller: Caller,
        start: &StartOptions,
        source: Source,
        options: &LoadOptions,
    ) -> Result<Woken<Self>> {
        let engine = Self::without_helper(caller.context, start)?;
        Ok(Woken { model: Model::wake(&engine, caller, source, options)?.map(Arc::new), engine })
    }

    fn engine_info(&self, caller: Caller) -> Result<EngineDescription> {
        let helper = self.supervisor.helper(chore(caller))?;
        Ok(EngineDescription {
            helper_pid: helper.life.process.pid(),
            ..helper.ask(chore(caller), &Request::Describe)?
        })
    }

    fn engine_memory(&self, caller: Caller) -> Result<ebb_memory> {
        self.ask(caller, &Request::Memory { model: None })
    }

    fn reset_engine_peak(&self, caller: Caller) -> Result<()> {
        self.ask(caller, &Request::ResetPeak { model: None })
    }

    fn trim(&self, caller: Caller) -> Result<()> {
        self.trim_own();
        self.ask(caller, &Request::Trim)
    }

    fn load(self: Arc<Self>, caller: Caller, source: Source, options: &LoadOptions) -> Result<Arc<Model>> {
        Model::load(self, caller, source, options).map(Arc::new)
    }

    fn load_adapter(self: Arc<Self>, caller: Caller, source: Source) -> Result<Adapter> {
        Adapter::load(&self, Watch::of_work(caller), source)
    }

    fn create_region(&self, size: usize) -> Result<(Arc<Region>, *mut u8)> {
        let region = self.regions.create(size)?;
        let data = region.mapping.at(0);
        Ok((region, data))
    }

    fn create_value(self: Arc<Self>, caller: Caller, new: NewValue<Value>) -> Result<Arc<Value>> {
        Value::new(self, Watch::of_work(caller), new).map(Arc::new)
    }

    fn model_info(model: &Arc<Model>) -> &ModelDescription {
        &model.description
    }

    fn model_memory(caller: Caller, model: &Arc<Model>) -> Result<ebb_memory> {
        model.ask(chore(caller), |model| Request::Memory { model: Some(model) })
    }

    fn reset_model_peak(caller: Caller, model: &Arc<Model>) -> Result<()> {
        model.ask(chore(caller), |model| Request::ResetPeak { model: Some(model) })
    }

    fn end_profiling(caller: Caller, model: &Arc<Model>) -> Result<CString> {
        model.ask(Watch::of_work(caller).for_long_chore(), |model| Request::EndProfiling { model })
    }

    fn run<'a>(
        caller: Caller,
        model: &'a Arc<Model>,
        request: &mut RunRequest<'a, Value, Adapter>,
    ) -> Result<Outputs<Value>> {
        model.run(caller, request)
    }

    fn bind(caller: Caller, model: &Arc<Model>, request: BindRequest<Value, Adapter>) -> Result<Bound> {
        Bound::new(caller, model, request)
    }

    fn value_info(_: Caller, value: &Value) -> Result<ebb_value_info> {
        Ok(value.info())
    }

    fn value_tensor<'a>(caller: Caller, value: &'a Value) -> Result<Tensor<'a>> {
        value.tensor(Watch::of_work(caller))
    }
}
