//! Doing one request, with an engine that is in this process.

use super::arguments::{Lender, run_options, settings, with_source};
use super::farewell::end_for_overrun;
use super::objects::Objects;
use crate::protocol::{self, ContentOf, DescriptionOf, Given, Id, LoadReply, Origin, Request};
use crate::wire::Put;
use ebb_engine::{
    Backend, BindRequest, BoundInput, BoundModel, BoundOutput, Caller, Dimension, Driver, Engine, Error,
    Feedback, HeldValue, Leased, LoadOptions, Loaded, Log, Model, NewValue, Output, Outputs, Pool, Progress,
    Result, RunRequest, Runs, Source, StartOptions, Token, Woken, error, repeats_a_schema,
};
use ebb_guest::lock;
use ebb_sys::shared_memory;
use std::ffi::CString;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct Server {
    pub objects: Objects,
    engine: Mutex<Option<Arc<Engine>>>,
}

/// What comes with a request.
pub struct Call<'a> {
    pub caller: Caller<'a>,
    /// It is cancelled when the host hangs up.
    pub token: &'a Arc<Token>,
    pub progress: &'a dyn Fn(Progress),
    pub file: Option<File>,
}

struct Binding {
    /// Before `runs`, so that the handle in that is the last to let it go.
    model: Arc<Loaded>,
    runs: Runs,
    /// After `runs`, which points into it.
    lender: Mutex<Lender>,
}

fn reply(answer: impl Put + 'static) -> Result<Box<dyn Put>> {
    Ok(Box::new(answer))
}

/// A folder that has gone does no harm to absolute paths.
fn work_in(folder: Option<&Path>) {
    let _ = folder.map(std::env::set_current_dir);
}

fn with_start_options<R>(start: protocol::Start, work: impl FnOnce(&StartOptions) -> R) -> R {
    work_in(start.working_folder.as_deref());
    work(&StartOptions {
        driver: Driver::Ebb,
        threads: start.threads,
        runtime_path: Some(&start.runtime_path),
        memory_limit: start.memory_limit,
        scheduling: start.scheduling,
        pool: Some(if start.has_one_pool { Pool::PerEngine } else { Pool::PerModel }),
        log: Arc::new(Log::new(start.log_level).with_noise(repeats_a_schema)),
        is_isolated: true,
        provider_libraries: &start.provider_libraries.iter().map(CString::as_c_str).collect::<Vec<_>>(),
        on_overrun: Some(end_for_overrun),
    })
}

impl Call<'_> {
    fn load_options<'a>(&'a self, load: &'a protocol::Load) -> LoadOptions<'a> {
        LoadOptions {
            map_weights: load.map_weights,
            cache_dir: load.cache_dir.as_deref(),
            threads: load.threads,
            optimization: load.optimization,
            memory_limit: load.memory_limit,
            dimensions: load.dimensions.iter().map(|(name, size)| Dimension { name, size: *size }).collect(),
            settings: settings(&load.settings),
            operator_libraries: load.operator_libraries.iter().map(CString::as_c_str).collect(),
            providers: load.providers.clone(),
            profile_prefix: load.profile_prefix.as_deref(),
            token: Some(self.token.clone()),
            progress: load.reports_progress.then_some(self.progress),
        }
    }

    fn take_file(&mut self) -> Result<File> {
        self.file.take().ok_or_else(|| error!(Busy, "the engine's helper has no descriptor left"))
    }
}

impl Server {
    fn engine(&self) -> Result<Arc<Engine>> {
        lock(&self.engine).clone().ok_or_else(|| error!(Internal, "a bug in Ebb: the helper has no engine"))
    }

    /// Where the events of the engine's own threads wait.
    pub fn common_log(&self) -> Option<Arc<Log>> {
        lock(&self.engine).as_ref().map(|engine| engine.log().clone())
    }

    pub fn serve(&self, mut call: Call, request: Request) -> Result<Box<dyn Put>> {
        let (caller, objects) = (call.caller, &self.objects);
        match request {
            Request::Release { objects: ids } => {
                objects.release(ids);
                reply(())
            }
            Request::Start { options } => self.start(caller, options).and_then(reply),
            Request::Wake { start, origin, options } => reply(self.wake(call, start, origin, options)?),
            Request::Shutdown => self.shut_down().and_then(reply),
            Request::SetLogLevel { level } => self.engine()?.set_log_level(level).and_then(reply),
            Request::Trim => Backend::trim(&*self.engine()?, caller).and_then(reply),
            Request::Describe => reply(self.engine()?.engine_info(caller)?),
            Request::Memory { model: None } => reply(self.engine()?.engine_memory(caller)?),
            Request::Memory { model: Some(model) } => {
                reply(Engine::model_memory(caller, &*objects.get(model)?)?)
            }
            Request::ResetPeak { model: None } => self.engine()?.reset_engine_peak(caller).and_then(reply),
            Request::ResetPeak { model: Some(model) } => {
                Engine::reset_model_peak(caller, &*objects.get(model)?).and_then(reply)
            }
            Request::MapRegion { size } => {
                let mapping = shared_memory::map(&call.take_file()?, size);
                reply(objects.add(Arc::new(
                    mapping.map_err(|cause| Error::io("the helper cannot map the tensors", cause))?,
                )))
            }
            Request::Load { origin, options } => reply(self.load(call, origin, options)?),
            Request::LoadAdapter { origin } => {
                let load = |source: Source| self.engine()?.load_adapter(caller, source);
                reply(objects.add(Arc::new(with_source(call.take_file()?, origin, load)?)))
            }
            Request::EndProfiling { model } => reply(Engine::end_profiling(caller, &*objects.get(model)?)?),
            Request::Make { value } => reply(objects.add(self.make(caller, value)?)),
            Request::Fetch { value } => {
                reply(ContentOf(objects.get::<HeldValue>(value)?.on_cpu(caller, &*self.engine()?)?))
            }
            Request::Run { model, arguments, options } => reply(self.run(call, model, arguments, options)?),
            Request::Bind { model, arguments, options, feedback } => {
                reply(self.bind(caller, model, arguments, options, feedback)?)
            }
            Request::Rebind { binding, arguments } => self.rebind(caller, binding, arguments).and_then(reply),
            Request::RunBound { binding } => {
                objects.get::<Binding>(binding)?.runs.run(caller, Some(call.token)).and_then(reply)
            }
            Request::BindingResult { binding } => {
                let binding = objects.get::<Binding>(binding)?;
                reply(self.give(binding.runs.outputs(caller)?))
            }
        }
    }

    fn start(&self, caller: Caller, start: protocol::Start) -> Result<()> {
        let engine = with_start_options(start, |options| Engine::start(caller.context, options))?;
        *lock(&self.engine) = Some(engine);
        Ok(())
    }

    fn wake(
        &self,
        mut call: Call,
        start: protocol::Start,
        origin: Origin,
        load: protocol::Load,
    ) -> Result<Option<LoadReply<DescriptionOf>>> {
        let file = call.take_file()?;
        let Woken { engine, model } = with_start_options(start, |start| {
            with_source(file, origin, |source| {
                Engine::wake(call.caller, start, source, &call.load_options(&load))
            })
        })?;
        *lock(&self.engine) = Some(engine);
        Ok(model.map(|model| self.keep(model)))
    }

    /// The process is about to end, but profiles have yet to be written, and libraries' destructors to be run.
    fn shut_down(&self) -> Result<()> {
        let engine = self.engine()?;
        lock(&self.engine).take();
        engine.prepare_to_end();
        self.objects.release_all();
        engine.end();
        Ok(())
    }

    fn load(&self, mut call: Call, origin: Origin, load: protocol::Load) -> Result<LoadReply<DescriptionOf>> {
        work_in(load.working_folder.as_deref());
        let file = call.take_file()?;
        let options = call.load_options(&load);
        with_source(file, origin, |source| self.engine()?.load(call.caller, source, &options))
            .map(|model| self.keep(model))
    }

    fn keep(&self, model: Model) -> LoadReply<DescriptionOf> {
        LoadReply {
            files: model.files.iter().flat_map(|stamp| stamp.of_content()).collect(),
            description: DescriptionOf(model.loaded.clone()),
            model: self.objects.add(Arc::new(model)),
        }
    }

    fn make(&self, caller: Caller, value: protocol::NewValue) -> Result<Arc<HeldValue>> {
        let engine = self.engine()?;
        let mut lender = Lender::default();
        // SAFETY: each tensor is dropped before the lender, and a value has its own copy.
        let mut lend = |tensor| unsafe { lender.tensor(&self.objects, tensor) };
        match value {
            protocol::NewValue::None => HeldValue::none(caller, &engine),
            protocol::NewValue::Tensor { tensor } => {
                engine.create_value(caller, NewValue::Tensor(lend(tensor)?.view()))
            }
            protocol::NewValue::Map { keys, values } => engine.create_value(
                caller,
                NewValue::Map { keys: lend(keys)?.view(), values: lend(values)?.view() },
            ),
            protocol::NewValue::Sequence { dtype, elements } => {
                let on_cpu = |id| self.objects.get::<HeldValue>(id)?.on_cpu(caller, &engine);
                let elements = elements.into_iter().map(on_cpu).collect::<Result<_>>()?;
                engine.create_value(caller, NewValue::Sequence { dtype, elements })
            }
        }
    }

    fn run(
        &self,
        call: Call,
        model: Id,
        arguments: protocol::Arguments,
        options: protocol::RunOptions,
    ) -> Result<Vec<Given<ContentOf>>> {
        let model = self.objects.get::<Model>(model)?;
        let mut lender = Lender::default();
        // SAFETY: they are dropped before the lender, and no output points into them.
        let arguments =
            unsafe { lender.arguments(&self.objects, self.bring_to(call.caller, &model.loaded), arguments) }?;
        let mut request = RunRequest {
            inputs: arguments.inputs.iter().map(BoundInput::view).collect(),
            outputs: arguments.outputs.iter().map(BoundOutput::view).collect(),
            options: run_options(&self.objects, &options)?,
        };
        request.options.token = Some(call.token.clone());
        Ok(self.give(Engine::run(call.caller, &model, &mut request)?))
    }

    fn bind(
        &self,
        caller: Caller,
        model: Id,
        arguments: protocol::Arguments,
        options: protocol::RunOptions,
        feedback: protocol::Settings,
    ) -> Result<Id> {
        let model = self.objects.get::<Model>(model)?;
        let mut lender = Lender::default();
        let request = BindRequest {
            // SAFETY: they go into `runs`, which the binding drops before the lender.
            arguments: unsafe {
                lender.arguments(&self.objects, self.bring_to(caller, &model.loaded), arguments)
            }?,
            options: run_options(&self.objects, &options)?,
            feedback: feedback.iter().map(|(output, input)| Feedback { output, input }).collect(),
        };
        let runs = Engine::bind(caller, &model, request)?;
        Ok(self.objects.add(Arc::new(Binding {
            runs,
            model: model.loaded.clone(),
            lender: Mutex::new(lender),
        })))
    }

    fn rebind(&self, caller: Caller, binding: Id, arguments: protocol::Arguments) -> Result<()> {
        let binding = self.objects.get::<Binding>(binding)?;
        let (mut old_lender, mut lender) = (lock(&binding.lender), Lender::default());
        let bring = self.bring_to(caller, &binding.model);
        // SAFETY: on success they replace all that points into the old lender, and the binding gets the new one. On
        // failure they are dropped.
        binding.runs.rebind(caller, unsafe { lender.arguments(&self.objects, bring, arguments) }?)?;
        *old_lender = lender;
        Ok(())
    }

    fn bring_to(&self, caller: Caller, model: &Loaded) -> impl Fn(Arc<HeldValue>) -> Result<Arc<HeldValue>> {
        move |value| value.for_model(caller, &*self.engine()?, model)
    }

    /// Numbers the outputs. One that is on a device stays there until it is read.
    fn give(&self, outputs: Outputs<HeldValue>) -> Vec<Given<ContentOf>> {
        let give = |Output { port, value }: Output<HeldValue>| Given {
            port,
            value: self.objects.add(value.clone()),
            content: (!value.is_on_device()).then_some(ContentOf(value)),
        };
        outputs.values.into_iter().map(give).collect()
    }
}
