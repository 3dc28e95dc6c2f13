//! A binding. The helper has one of its own, bound to shared memory, so what is fed back never leaves it.
#![forbid(unsafe_code)]

use super::adapter::Adapter;
use super::arguments::{Options, Views};
use super::helper::Helper;
use super::model::{Model, check_not_stopped};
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
    /// The inputs that a run has replaced by an output, whatever `arguments` has for them. Only the twin knows them.
    carried: Vec<CString>,
    has_result: bool,
}

/// Shows `work` these inputs and outputs.
fn with_views<'a, R>(
    inputs: impl Iterator<Item = &'a BoundInput<Value>>,
    outputs: impl Iterator<Item = &'a BoundOutput>,
    work: impl FnOnce(Views) -> R,
) -> R {
    let (inputs, outputs): (Few<_>, Few<_>) =
        (inputs.map(BoundInput::view).collect(), outputs.map(BoundOutput::view).collect());
    work(Views { inputs: &inputs, outputs: &outputs })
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
        let nothing = Arguments { inputs: Vec::new(), outputs: Vec::new() };
        let bound = Self {
            state: Mutex::new(State {
                twin: None,
                staging: Staging::default(),
                arguments: nothing,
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

    /// Puts `new` in place of the arguments of the same names, and binds them all in the present helper. After an error
    /// nothing has changed.
    fn bind(&self, state: &mut State, watch: Watch, mut new: Arguments<Value>) -> Result<(Arc<Helper>, Id)> {
        let (helper, model) = self.model.in_helper(watch)?;
        let State { twin, staging: earlier, arguments: old, carried, has_result } = state;
        let is_new = |name: &CString| new.inputs.iter().any(|input| input.name == *name);
        let still_carried: Vec<_> = carried.iter().filter(|name| !is_new(name)).cloned().collect();
        let binding = twin.as_ref().and_then(|twin| twin.id_in(&helper));
        if binding.is_none() && !still_carried.is_empty() {
            bail!(
                Crashed,
                "the state that was fed back has been lost with the engine's helper; start again by giving {still_carried:?} to one `rebind`"
            );
        }

        let input_stays = |input: &BoundInput<Value>| !is_new(&input.name) && !carried.contains(&input.name);
        let output_stays = |output: &BoundOutput| !new.outputs.iter().any(|new| new.name == output.name);
        let inputs = new.inputs.iter().chain(old.inputs.iter().filter(|input| input_stays(input)));
        let outputs = new.outputs.iter().chain(old.outputs.iter().filter(|output| output_stays(output)));
        let (staging, arguments) = with_views(inputs, outputs, |views| {
            let staging = views.stage(&self.model.engine.regions, self.options.in_place, Some(earlier))?;
            views.describe(&staging, &helper, watch).map(|arguments| (staging, arguments))
        })?;
        let id = match binding {
            Some(binding) => {
                helper.ask::<()>(watch, &Request::Rebind { binding, arguments }).map(|()| binding)?
            }
            None => {
                let options = self.options.describe(&helper, watch)?;
                let id = helper.ask(
                    watch,
                    &Request::Bind { model, arguments, options, feedback: self.feedback.clone() },
                )?;
                *twin = Some(Twin::large(&helper, id));
                *has_result = false;
                id
            }
        };

        old.inputs.retain(input_stays);
        old.outputs.retain(output_stays);
        old.inputs.append(&mut new.inputs);
        old.outputs.append(&mut new.outputs);
        (*earlier, *carried) = (staging, still_carried);
        Ok((helper, id))
    }

    /// The present helper, and the binding's number in it if it has one.
    fn find(&self, state: &State, watch: Watch) -> Result<Option<(Arc<Helper>, Id)>> {
        let helper = self.model.engine.supervisor.helper(watch)?;
        Ok(state.twin.as_ref().and_then(|twin| twin.id_in(&helper)).map(|id| (helper, id)))
    }

    fn find_or_bind(&self, state: &mut State, watch: Watch) -> Result<(Arc<Helper>, Id)> {
        let nothing_new = Arguments { inputs: Vec::new(), outputs: Vec::new() };
        self.find(state, watch)?.map_or_else(|| self.bind(state, watch, nothing_new), Ok)
    }
}

impl BoundModel for Bound {
    type Value = Value;

    fn run(&self, caller: Caller, token: Option<&Arc<Token>>) -> Result<()> {
        let watch = Watch {
            token: token.map(Arc::as_ref),
            is_closed: Some(&self.is_closed),
            ..Watch::of_work(caller)
        };
        let state = &mut *lock(&self.state);
        check_not_stopped(watch)?;
        let (helper, binding) = self.find_or_bind(state, watch)?;
        let run =
            || helper.ask::<()>(Watch { timeout: self.timeout, ..watch }, &Request::RunBound { binding });
        let inputs = state.arguments.inputs.iter().filter(|input| !state.carried.contains(&input.name));
        with_views(inputs, state.arguments.outputs.iter(), |views| views.around(&state.staging, run))?;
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
        self.model.outputs(&helper, helper.ask(watch, &Request::BindingResult { binding })?)
    }

    fn close(&self) {
        self.is_closed.store(true, SeqCst);
    }

    fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }
}
