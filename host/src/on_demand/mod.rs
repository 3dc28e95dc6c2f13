//! A model that is in memory only while it is wanted, and that can be replaced while it serves.
//!
//! Each load has a plugin reference and an engine of its own, which only the model keeps alive. So dropping
//! the model gives back everything, and a bad candidate cannot disturb the model that is serving.

mod interface;

use crate::sync::lock;
use crate::{
    EngineOptions, Error, ErrorKind, Input, Model, ModelInfo, ModelOptions, Outputs, Plugin, Result,
};
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// The timer's shortest wait while the model is in use.
const POLL: Duration = Duration::from_millis(10);

/// A model that loads on first use, and after an idle time unloads itself, its engine and the plugin.
///
/// ```
/// use ebb_host::{OnDemand, TensorView};
/// use std::time::Duration;
///
/// # let iris = concat!(env!("CARGO_MANIFEST_DIR"), "/cli/assets/iris.onnx");
/// let model = OnDemand::builder(iris).idle_time(Duration::from_secs(60)).build()?;
/// assert!(!model.is_loaded());
/// let outputs = model.run([("input", TensorView::new(&[1, 4], &[5.7f32, 3.8, 1.7, 0.3])?)])?;
/// assert_eq!(outputs.tensor::<i64>("output_label")?.data(), [0]);
/// # Ok::<(), ebb_host::Error>(())
/// ```
///
/// Outputs that you keep stay readable, and keep their engine loaded until they are dropped. Each load has a
/// new engine, so hold one [`Lease`] for as long as you feed [`Value`](crate::Value)s back.
pub struct OnDemand {
    inner: Arc<Inner>,
    timer: Option<JoinHandle<()>>,
}

/// The settings of an [`OnDemand`].
#[derive(Clone, Debug)]
#[must_use]
pub struct OnDemandBuilder {
    path: PathBuf,
    recipe: Recipe,
    idle_time: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
struct Recipe {
    plugin: Option<PathBuf>,
    engine: EngineOptions,
    model: ModelOptions,
}

struct Inner {
    recipe: Recipe,
    /// Held through a first load and through an unload, since every caller has to wait for those anyway.
    state: Mutex<State>,
    /// Tells the timer of a load, or of the end.
    changed: Condvar,
    /// Lets one swap at a time load its candidate.
    swapping: Mutex<()>,
    /// How many loads have failed. A caller reads it before it waits for `state`, to learn of a failure
    /// meanwhile.
    failures: AtomicU64,
}

struct State {
    path: PathBuf,
    model: Option<Model>,
    /// What callers have come to expect. It outlasts an unload.
    interface: Option<ModelInfo>,
    failure: Option<Error>,
    leases: usize,
    last_used: Instant,
    loads: u64,
    ending: bool,
}

impl OnDemandBuilder {
    /// Unloads after this long with no use. It takes one ordinary thread, from [`build`](Self::build) until
    /// the `OnDemand` is dropped. Without it, only [`OnDemand::unload_if_idle`] unloads.
    pub fn idle_time(self, idle_time: Duration) -> Self {
        Self { idle_time: Some(idle_time), ..self }
    }

    /// The plugin's path. By default it is searched for, as by [`Plugin::load`].
    pub fn plugin(mut self, path: impl Into<PathBuf>) -> Self {
        self.recipe.plugin = Some(path.into());
        self
    }

    /// The options of each engine. During a swap there are two engines, each with its own memory limit.
    pub fn engine_options(mut self, options: EngineOptions) -> Self {
        self.recipe.engine = options;
        self
    }

    /// The options of each load. With a [`cache_dir`](ModelOptions::cache_dir), coming back is much faster, and
    /// with a [`snapshot`](ModelOptions::snapshot) too it takes a few milliseconds.
    pub fn model_options(mut self, options: ModelOptions) -> Self {
        self.recipe.model = options;
        self
    }

    /// Loads nothing yet.
    pub fn build(self) -> Result<OnDemand> {
        let state = State {
            path: absolute(&self.path)?,
            model: None,
            interface: None,
            failure: None,
            leases: 0,
            last_used: Instant::now(),
            loads: 0,
            ending: false,
        };
        let inner = Arc::new(Inner {
            recipe: self.recipe,
            state: Mutex::new(state),
            changed: Condvar::new(),
            swapping: Mutex::new(()),
            failures: AtomicU64::new(0),
        });
        let timer = match self.idle_time {
            Some(idle_time) => Some(start_timer(inner.clone(), idle_time)?),
            None => None,
        };
        Ok(OnDemand { inner, timer })
    }
}

fn start_timer(inner: Arc<Inner>, idle_time: Duration) -> Result<JoinHandle<()>> {
    let timer = std::thread::Builder::new().name("ebb-idle".into()).spawn(move || inner.watch(idle_time));
    timer.map_err(|error| {
        Error::new(ErrorKind::Busy, format!("cannot start the idle timer's thread: {error}"))
    })
}

/// The file is opened again much later, when the working folder may be another.
fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Error::new(ErrorKind::Io, format!("model {path:?}: {error}")))
}

impl OnDemand {
    /// Begins an on-demand model. The file is read at each load, so it has to stay there.
    pub fn builder(path: impl Into<PathBuf>) -> OnDemandBuilder {
        OnDemandBuilder { path: path.into(), recipe: Recipe::default(), idle_time: None }
    }

    /// Gives the model, and keeps it loaded until the lease is dropped. Callers that arrive during a load
    /// share its outcome; after a failure, the next caller tries again.
    pub fn get(&self) -> Result<Lease<'_>> {
        let inner = &*self.inner;
        let failures_on_arrival = inner.failures.load(SeqCst);
        let mut state = lock(&inner.state);
        let model = match (&state.model, &state.failure) {
            (Some(model), _) => model.clone(),
            (None, Some(error)) if inner.failures.load(SeqCst) != failures_on_arrival => {
                return Err(error.clone());
            }
            (None, _) => inner.load(&mut state)?,
        };
        state.leases += 1;
        Ok(Lease { model, _count: LeaseCount(inner) })
    }

    /// As [`Model::run`], loading first if need be.
    pub fn run<'a, I: Into<Input<'a>>>(
        &self,
        inputs: impl IntoIterator<Item = (&'a str, I)>,
    ) -> Result<Outputs> {
        // The closure lets the inputs' lifetime shrink to the lease's.
        self.get()?.run(inputs.into_iter().map(|(name, input)| -> (&str, Input<'_>) { (name, input.into()) }))
    }

    /// Loads the model at `path` while the old one serves, then lets it take over. Runs under way end on the
    /// old model, which goes with the last of them.
    ///
    /// The old model stays if the new one fails to load, or if its inputs and outputs would not suit the same
    /// requests. Those are known once the old one has been loaded.
    pub fn swap(&self, path: impl AsRef<Path>) -> Result<()> {
        self.swap_with(path, |candidate| match &lock(&self.inner.state).interface {
            Some(old) => interface::check(old, candidate.info()),
            None => Ok(()),
        })
    }

    /// As [`swap`](Self::swap), but `check` alone decides whether the new model is good, for example by
    /// running it. It must not start another swap.
    pub fn swap_with<E: From<Error>>(
        &self,
        path: impl AsRef<Path>,
        check: impl FnOnce(&Model) -> Result<(), E>,
    ) -> Result<(), E> {
        let _swapping = lock(&self.inner.swapping);
        let path = absolute(path.as_ref())?;
        let candidate = self.inner.recipe.load(&path)?;
        check(&candidate)?;
        let mut state = lock(&self.inner.state);
        state.path = path;
        let old = self.inner.install(&mut state, candidate);
        // Callers need not wait for the old engine's shutdown.
        drop(state);
        drop(old);
        Ok(())
    }

    /// Unloads if no lease is held and none was for `idle_time`, and says whether it did. This serves a
    /// program that has a timer of its own, or that hears of memory pressure.
    pub fn unload_if_idle(&self, idle_time: Duration) -> bool {
        lock(&self.inner.state).unload_if_idle(idle_time)
    }

    /// Whether the model is loaded. It waits for a first load or an unload that is under way.
    pub fn is_loaded(&self) -> bool {
        lock(&self.inner.state).model.is_some()
    }

    /// How many times a model has been loaded and put to use, swaps included.
    pub fn load_count(&self) -> u64 {
        lock(&self.inner.state).loads
    }

    /// The file of the model that serves requests.
    pub fn path(&self) -> PathBuf {
        lock(&self.inner.state).path.clone()
    }
}

impl Recipe {
    fn load(&self, path: &Path) -> Result<Model> {
        let plugin = self.plugin.as_ref().map_or_else(Plugin::load, Plugin::open)?;
        let (_engine, model) = plugin.start_model(&self.engine, path, &self.model)?;
        Ok(model)
    }
}

impl State {
    fn unload_if_idle(&mut self, idle_time: Duration) -> bool {
        let is_idle = self.model.is_some() && self.leases == 0 && self.last_used.elapsed() >= idle_time;
        if is_idle {
            self.model = None;
        }
        is_idle
    }
}

impl Inner {
    /// Loads the model, or records the failure for the callers that are waiting for it.
    fn load(&self, state: &mut State) -> Result<Model> {
        let outcome = self.recipe.load(&state.path);
        match &outcome {
            Ok(model) => {
                self.install(state, model.clone());
            }
            Err(error) => {
                state.failure = Some(error.clone());
                self.failures.fetch_add(1, SeqCst);
            }
        }
        outcome
    }

    /// Gives the model that was there before.
    fn install(&self, state: &mut State, model: Model) -> Option<Model> {
        state.interface = Some(model.info().clone());
        state.failure = None;
        state.last_used = Instant::now();
        state.loads += 1;
        self.changed.notify_all();
        state.model.replace(model)
    }

    /// The timer. Leases do not wake it, so a request pays for no system call.
    fn watch(&self, idle_time: Duration) {
        let mut state = lock(&self.state);
        while !state.ending {
            state.unload_if_idle(idle_time);
            let wait = match (&state.model, state.leases) {
                (None, _) => Duration::MAX,
                (Some(_), 0) => idle_time.saturating_sub(state.last_used.elapsed()),
                (Some(_), _) => idle_time.max(POLL),
            };
            state = self.changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

impl Drop for OnDemand {
    fn drop(&mut self) {
        if let Some(timer) = self.timer.take() {
            lock(&self.inner.state).ending = true;
            self.inner.changed.notify_all();
            // A panic there has been reported already.
            let _ = timer.join();
        }
    }
}

impl fmt::Debug for OnDemand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnDemand").field("path", &self.path()).finish_non_exhaustive()
    }
}

/// An [`OnDemand`]'s model, in use. The idle time starts when the last lease is dropped.
pub struct Lease<'a> {
    /// Must drop before the count falls. Otherwise an unload could return while this still holds the model.
    model: Model,
    _count: LeaseCount<'a>,
}

/// One of `State::leases`.
struct LeaseCount<'a>(&'a Inner);

impl Drop for LeaseCount<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.leases -= 1;
        state.last_used = Instant::now();
    }
}

impl Deref for Lease<'_> {
    type Target = Model;

    fn deref(&self) -> &Model {
        &self.model
    }
}

impl fmt::Debug for Lease<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.model.fmt(f)
    }
}
