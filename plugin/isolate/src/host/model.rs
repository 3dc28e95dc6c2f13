//! A model: loading it, loading it again in the next helper, and running it.
#![forbid(unsafe_code)]

use super::adapter::Adapter;
use super::arguments::{Options, Views, copy_settings};
use super::ceiling::Claim;
use super::ending::Blame;
use super::engine::Isolated;
use super::helper::{Failure, Helper};
use super::original::Original;
use super::paths::{c_path_for_helper, for_helper};
use super::twin::{Twin, Twinned};
use super::value::Value;
use super::watch::{LONG_PATIENCE, Watch};
use crate::protocol::{Fingerprint, Given, Id, Load, LoadReply, Request};
use crate::wire::Take;
use ebb_engine::{
    Caller, Error, LoadOptions, ModelDescription, Output, Outputs, Result, RunRequest, Source, error,
};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// For a start from a snapshot, which may have to load the model three times.
const WAKING_PATIENCE: Duration = Duration::from_secs(600);

/// A model is given up after this many helpers in a row may have died of loading it again.
const MOST_SUSPICIONS: u32 = 3;

pub struct Model {
    twin: Twinned,
    pub description: ModelDescription,
    original: Original,
    options: Load,
    files: Fingerprint,
    /// How long it may take to load again.
    patience: Duration,
    /// How many helpers in a row may have died of loading it again.
    suspicions: AtomicU32,
    /// Why it cannot be loaded again, once that is certain.
    lost: OnceLock<Error>,
    /// After the twin, whose memory it allows.
    claim: Arc<Claim>,
    pub engine: Arc<Isolated>,
}

fn ask_to_load(
    helper: &Helper,
    watch: Watch,
    original: &Original,
    options: Load,
) -> std::result::Result<LoadReply, Failure> {
    helper.ask_with(
        watch,
        &Request::Load { origin: original.origin.clone(), options },
        Some(original.file.as_fd()),
    )
}

/// A load that the helper has yet to be asked for.
struct Pending<'a> {
    watch: Watch<'a>,
    options: Load,
    original: Original,
    claim: Arc<Claim>,
    since: Instant,
}

impl<'a> Pending<'a> {
    fn new(engine: &Isolated, caller: Caller<'a>, source: Source, options: &'a LoadOptions) -> Result<Self> {
        let watch =
            Watch { token: options.token.as_deref(), progress: options.progress, ..Watch::of_work(caller) };
        watch.check_not_stopped()?;
        let options = Load {
            map_weights: options.map_weights,
            cache_dir: options.cache_dir.map(for_helper),
            threads: options.threads,
            optimization: options.optimization,
            memory_limit: options.memory_limit,
            dimensions: options
                .dimensions
                .iter()
                .map(|dimension| (dimension.name.into(), dimension.size))
                .collect(),
            settings: copy_settings(&options.settings),
            operator_libraries: options.operator_libraries.iter().copied().map(c_path_for_helper).collect(),
            providers: options.providers.clone(),
            profile_prefix: options.profile_prefix.map(c_path_for_helper),
            reports_progress: false,
            working_folder: std::env::current_dir().ok(),
        };
        let original = engine.originals.keep(source)?;
        let limit = (options.memory_limit != 0).then_some(options.memory_limit as usize);
        let claim = engine.supervisor.ceiling.claim_for_model(limit);
        engine.supervisor.has_profile.fetch_or(options.profile_prefix.is_some(), Relaxed);
        Ok(Self { watch, options, original, claim, since: Instant::now() })
    }

    /// Only the first load reports its progress.
    fn first_options(&self) -> Load {
        Load { reports_progress: self.watch.progress.is_some(), ..self.options.clone() }
    }

    fn into_model(self, engine: Arc<Isolated>, helper: &Arc<Helper>, reply: LoadReply) -> Model {
        Model {
            twin: Twin::large(helper, reply.model).into(),
            description: reply.description,
            original: self.original,
            options: self.options,
            files: reply.files,
            patience: LONG_PATIENCE + 10 * self.since.elapsed(),
            suspicions: 0.into(),
            lost: OnceLock::new(),
            claim: self.claim,
            engine,
        }
    }
}

impl Model {
    pub fn load(
        engine: Arc<Isolated>,
        caller: Caller,
        source: Source,
        options: &LoadOptions,
    ) -> Result<Self> {
        let load = Pending::new(&engine, caller, source, options)?;
        let helper = engine.supervisor.helper(load.watch)?;
        let reply = ask_to_load(&helper, load.watch, &load.original, load.first_options());
        Ok(load.into_model(engine, &helper, reply.map_err(|failure| failure.error)?))
    }

    /// Has the first helper of `engine` start from a snapshot of the model. `None` if it has started without one. A later
    /// helper loads the model as it would any other.
    pub fn wake(
        engine: &Arc<Isolated>,
        caller: Caller,
        source: Source,
        options: &LoadOptions,
    ) -> Result<Option<Self>> {
        let load = Pending::new(engine, caller, source, options)?;
        // The caller has no token or handle yet by which to end the wait.
        let watch = Watch { patience: Some(WAKING_PATIENCE), ..load.watch };
        let (helper, reply) = engine.supervisor.start_helper(|helper, start| {
            let request =
                Request::Wake { start, origin: load.original.origin.clone(), options: load.first_options() };
            let reply =
                helper.ask_with::<Option<LoadReply>>(watch, &request, Some(load.original.file.as_fd()));
            reply.map_err(|failure| failure.error)
        })?;
        Ok(reply.map(|reply| load.into_model(engine.clone(), &helper, reply)))
    }

    /// The present helper, and the model's number in it. A call loads it there at most once.
    pub fn in_helper(&self, watch: Watch) -> Result<(Arc<Helper>, Id)> {
        let check_not_lost = || self.lost.get().cloned().map_or(Ok(()), Err);
        check_not_lost()?;
        let helper = self.engine.supervisor.helper(watch)?;
        let id = self
            .twin
            .id_in(&helper, watch, || check_not_lost().and_then(|()| self.load_again(&helper, watch)))?;
        Ok((helper, id))
    }

    fn load_again(&self, helper: &Arc<Helper>, watch: Watch) -> Result<Twin> {
        const AGAIN: &str = "cannot load the model again for a new helper";
        let for_good = |error: Error| {
            self.lost.get_or_init(|| error.about(format_args!("{AGAIN}, so release it"))).clone()
        };
        let changed = || for_good(error!(Io, "its files have changed since it was loaded"));
        if self.original.has_changed() {
            return Err(changed());
        }
        let watch = Watch { patience: Some(self.patience), ..watch.for_long_chore() };
        let reply = ask_to_load(helper, watch, &self.original, self.options.clone());
        let reply = reply.map_err(|Failure { error, blame }| match blame {
            Blame::No => error.about(AGAIN),
            Blame::Possible if self.suspicions.fetch_add(1, Relaxed) + 1 < MOST_SUSPICIONS => {
                error.about(AGAIN)
            }
            Blame::Possible | Blame::Certain => for_good(error),
        })?;
        self.suspicions.store(0, Relaxed);
        let twin = Twin::large(helper, reply.model);
        if reply.files == self.files { Ok(twin) } else { Err(changed()) }
    }

    /// Makes a request about it.
    pub fn ask<R: Take>(&self, watch: Watch, request: impl FnOnce(Id) -> Request) -> Result<R> {
        let (helper, model) = self.in_helper(watch)?;
        helper.ask(watch, &request(model))
    }

    pub fn run(&self, caller: Caller, request: &RunRequest<Value, Adapter>) -> Result<Outputs<Value>> {
        let watch = Watch {
            token: request.options.token.as_deref(),
            timeout: request.options.timeout,
            ..Watch::of_work(caller)
        };
        let views = Views { inputs: &request.inputs, outputs: &request.outputs };
        let staging = views.stage(&self.engine.regions, request.options.in_place, None)?;
        watch.check_not_stopped()?;
        let (helper, model) = self.in_helper(watch)?;
        let arguments = views.describe(&staging, &helper, watch)?;
        let options = Options::of(&request.options).describe(&helper, watch)?;
        let given =
            views.around(&staging, || helper.ask(watch, &Request::Run { model, arguments, options }))?;
        self.outputs(&helper, given)
    }

    pub fn outputs(&self, helper: &Arc<Helper>, given: Vec<Given>) -> Result<Outputs<Value>> {
        let ports = &self.description.outputs;
        let fits = |given: &Given| {
            ports
                .get(given.port)
                .is_some_and(|port| given.content.iter().all(|content| content.fits(&port.value_type)))
        };
        if given.len() > ports.len() || !given.iter().all(fits) {
            return Err(helper.reject_reply());
        }
        let output = |given: Given| {
            let port = given.port;
            Output {
                port,
                value: Arc::new(Value::given(
                    &self.engine,
                    helper,
                    given,
                    &ports[port].value_type,
                    &self.claim,
                )),
            }
        };
        Ok(Outputs { ports: ports.clone(), values: given.into_iter().map(output).collect() })
    }
}
