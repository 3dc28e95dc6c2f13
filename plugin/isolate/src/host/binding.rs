//! A binding. The helper has one of its own, bound to shared memory, so what is fed back never leaves it.
#![forbid(unsafe_code)]

use super::adapter::Adapter;
use super::arguments::{Options, Views};
use super::helper::Helper;
use super::model::Model;
use super::staging::Staging;
use super::twin::Twin;
use super::value::Value;
use super::watch::Watch;
use crate::protocol::{Id, Request, Settings};
use ebb_engine::{
    Arguments, BindRequest, BoundInput, BoundModel, BoundOutput, Caller, Few, Outputs, Result, Token, bail,
};
use ebb_guest::lock;
use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub struct Bound {
    state: Mutex<State>,
    options: Options,
    /// Pairs of an output and an input.
    feedback: Settings,
    timeout: Option<Duration>,
    is_closed: AtomicBool,
    model: Arc<Model>,
}

struct State {
    twin: Option<Twin>,
    staging: Staging,
    arguments: Arguments<Value>,
    /// The inputs that a run has replaced by an output, which only the twin knows. What `arguments` has for them may point
    /// to memory that the caller has freed, and is never read.
    carried: Vec<CString>,
    has_result: bool,
}

const NOTHING: Arguments<Value> = Arguments { inputs: Vec::new(), outputs: Vec::new() };

fn has_input(arguments: &Arguments<Value>, name: &CString) -> bool {
    arguments.inputs.iter().any(|input| input.name == *name)
}

fn has_output(arguments: &Arguments<Value>, name: &CString) -> bool {
    arguments.outputs.iter().any(|output| output.name == *name)
}

impl State {
    /// Shows `work` the arguments that the host would have after adopting `new`.
    fn view_with<R>(&self, new: &Arguments<Value>, work: impl FnOnce(Views) -> R) -> R {
        let Arguments { inputs, outputs } = &self.arguments;
        let inputs =
            inputs.iter().filter(|old| !has_input(new, &old.name) && !self.carried.contains(&old.name));
        let outputs = outputs.iter().filter(|old| !has_output(new, &old.name));
        let inputs: Few<_> = new.inputs.iter().chain(inputs).map(BoundInput::view).collect();
        let outputs: Few<_> = new.outputs.iter().chain(outputs).map(BoundOutput::view).collect();
        work(Views { inputs: &inputs, outputs: &outputs })
    }

    fn adopt(&mut self, mut new: Arguments<Value>, staging: Staging) {
        self.arguments.inputs.retain(|old| !has_input(&new, &old.name) && !self.carried.contains(&old.name));
        self.arguments.outputs.retain(|old| !has_output(&new, &old.name));
        self.carried.retain(|name| !has_input(&new, name));
        self.arguments.inputs.append(&mut new.inputs);
        self.arguments.outputs.append(&mut new.outputs);
        self.staging = staging;
    }
}

impl Bound {
    pub fn new(caller: Caller, model: &Arc<Model>, request: BindRequest<Value, Adapter>) -> Result<Self> {
        let mut arguments = request.arguments;
        if arguments.outputs.is_empty() {
            let all = model
                .description
                .outputs
                .iter()
                .map(|port| BoundOutput { name: port.name.clone(), buffer: None });
            arguments.outputs.extend(all);
        }
        let bound = Self {
            state: Mutex::new(State {
                twin: None,
                staging: Staging::default(),
                arguments: NOTHING,
                carried: Vec::new(),
                has_result: false,
            }),
            options: Options::of(&request.options),
            feedback: request.feedback.iter().map(|wire| (wire.output.into(), wire.input.into())).collect(),
            timeout: request.options.timeout,
            is_closed: false.into(),
            model: model.clone(),
        };
        bound.rebind(caller, arguments)?;
        Ok(bound)
    }

    /// Puts `new` in place of the arguments of the same names, and binds them all in the present helper: those that stay
    /// too, since their places may change. After an error nothing has changed.
    fn bind(&self, state: &mut State, watch: Watch, new: Arguments<Value>) -> Result<(Arc<Helper>, Id)> {
        let (helper, model) = self.model.in_helper(watch)?;
        let binding = state.twin.as_ref().and_then(|twin| twin.id_in(&helper));
        let lost: Vec<_> =
            state.carried.iter().filter(|name| binding.is_none() && !has_input(&new, name)).collect();
        if !lost.is_empty() {
            bail!(
                Crashed,
                "the state that was fed back has been lost with the engine's helper; start again by giving {lost:?} to one `rebind`"
            );
        }
        let (staging, arguments) = state.view_with(&new, |views| {
            let staging =
                views.stage(&self.model.engine.regions, self.options.in_place, Some(&state.staging))?;
            views.describe(&staging, &helper, watch).map(|arguments| (staging, arguments))
        })?;
        let id = match binding {
            Some(binding) => helper
                .ask::<()>(watch.for_long_chore(), &Request::Rebind { binding, arguments })
                .map(|()| binding)?,
            None => {
                let (options, feedback) = (self.options.describe(&helper, watch)?, self.feedback.clone());
                let id = helper
                    .ask(watch.for_long_chore(), &Request::Bind { model, arguments, options, feedback })?;
                (state.twin, state.has_result) = (Some(Twin::large(&helper, id)), false);
                id
            }
        };
        state.adopt(new, staging);
        Ok((helper, id))
    }

    /// The present helper, and the binding's number in it if it has one.
    fn find(&self, state: &State, watch: Watch) -> Result<Option<(Arc<Helper>, Id)>> {
        let helper = self.model.engine.supervisor.helper(watch)?;
        Ok(state.twin.as_ref().and_then(|twin| twin.id_in(&helper)).map(|id| (helper, id)))
    }

    fn find_or_bind(&self, state: &mut State, watch: Watch) -> Result<(Arc<Helper>, Id)> {
        self.find(state, watch)?.map_or_else(|| self.bind(state, watch, NOTHING), Ok)
    }
}

impl BoundModel for Bound {
    type Value = Value;

    fn run(&self, caller: Caller, token: Option<&Arc<Token>>) -> Result<()> {
        let watch = Watch {
            token: token.map(Arc::as_ref),
            is_closed: Some(&self.is_closed),
            timeout: self.timeout,
            ..Watch::of_work(caller)
        };
        let state = &mut *lock(&self.state);
        watch.check_not_stopped()?;
        let (helper, binding) = self.find_or_bind(state, watch)?;
        let run = || helper.ask::<()>(watch, &Request::RunBound { binding });
        state.view_with(&NOTHING, |views| views.around(&state.staging, run))?;
        state.has_result = true;
        if state.carried.len() != self.feedback.len() {
            state.carried = self.feedback.iter().map(|(_, input)| input.clone()).collect();
        }
        Ok(())
    }

    fn rebind(&self, caller: Caller, arguments: Arguments<Value>) -> Result<()> {
        self.bind(&mut lock(&self.state), Watch::of_work(caller), arguments).map(drop)
    }

    fn outputs(&self, caller: Caller) -> Result<Outputs<Value>> {
        let (state, watch) = (&mut *lock(&self.state), Watch::of_work(caller));
        if state.has_result && self.find(state, watch)?.is_none() {
            bail!(Crashed, "the binding's last result has been lost with the engine's helper");
        }
        let (helper, binding) = self.find_or_bind(state, watch)?;
        self.model.outputs(&helper, helper.ask(watch.for_long_chore(), &Request::BindingResult { binding })?)
    }

    fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }
}
