//! Tenants. Each caller of `start` is one, with its own calls and log. An engine has one, or several if it is shared.

use crate::crew::Crew;
use crate::error::{Result, Status};
use crate::gate::{ClosedGate, Gate};
use crate::leased::Leased;
use crate::registry::{Found, Registry};
use crate::start_options::{Pool, StartOptions};
use ebb_capsule::{Home, Log, LogLine, Receiving};
use ebb_guest::{Context, lock};
use std::any::Any;
use std::ffi::{CStr, CString};
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::time::Duration;
use tracing::Level;

/// The engines that have a name.
static SHARED: LazyLock<Registry<CString, Lease>> = LazyLock::new(Registry::default);

/// How long a start waits for another of the same name. That one may need the system linker's lock, which this
/// thread holds if it is in a library's constructor.
const PATIENCE: Duration = Duration::from_secs(1);

/// The level of a shared engine's own log, which gets what its workers say.
const COMMON_LEVEL: Level = Level::WARN;

/// What starts an engine, if there is none to join.
pub type Starter<'a> = &'a mut dyn FnMut(&StartOptions) -> Result<Arc<dyn Leased>>;

/// The tenants' hold on their engine, which ends as this drops.
struct Lease {
    /// `None` only as it drops.
    engine: Option<Arc<dyn Leased>>,
    /// The threads for submitted runs, while any binding has them.
    crew: Arc<Mutex<Weak<Crew>>>,
    /// The most detailed level that any tenant of a shared engine has asked for.
    log_level: Mutex<Level>,
}

impl Lease {
    fn new(engine: Arc<dyn Leased>) -> Arc<Self> {
        Arc::new(Self { engine: Some(engine), crew: Arc::default(), log_level: COMMON_LEVEL.into() })
    }

    fn engine(&self) -> &Arc<dyn Leased> {
        self.engine.as_ref().expect("it is taken only on drop")
    }

    fn find_or_start(name: &CStr, options: &StartOptions, start: Starter) -> Result<Arc<Self>> {
        // The child of a fork may have inherited one that it cannot use.
        let is_usable = |lease: &Self| lease.engine().home().is_here();
        let reservation = match SHARED.find(name.into(), PATIENCE, is_usable, || Ok(()))? {
            Found::Made(lease) => return Ok(lease),
            Found::Missing(reservation) => reservation,
        };
        let options = StartOptions {
            pool: options.pool.or(Some(Pool::PerEngine)),
            log: Arc::new(Log::new(Some(COMMON_LEVEL)).with_noise_of(&options.log)),
            scheduling: options.scheduling.clone(),
            ..*options
        };
        let own = Self::new(start(&options)?);
        Ok(reservation.publish(&own).unwrap_or(own))
    }

    /// Takes on a tenant that has these options.
    fn admit(&self, options: &StartOptions) -> Result<()> {
        self.engine().configuration().check_admits(options)?;
        let mut level = lock(&self.log_level);
        if let Some(wanted) = options.log.level().filter(|wanted| *wanted > *level) {
            self.engine().set_log_level(wanted)?;
            *level = wanted;
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.engine.take().into_iter().for_each(Leased::end);
    }
}

/// One caller of `start`.
pub struct Tenant {
    /// Each of its calls passes this.
    pub gate: Gate,
    /// `None` once it has left. A call that is just leaving the gate may still hold the tenant, and must not be the one
    /// to drop the engine.
    lease: Mutex<Option<Arc<Lease>>>,
    engine: Weak<dyn Leased>,
    crew: Arc<Mutex<Weak<Crew>>>,
    home: Arc<Home>,
    log: Arc<Log>,
    /// The engine's own, if that is shared.
    common_log: Option<Arc<Log>>,
}

impl Tenant {
    /// Joins the engine of the name `share`, or starts it. With no name, it starts one of its own.
    pub fn start(
        context: &Context,
        share: Option<&CStr>,
        options: &StartOptions,
        start: Starter,
    ) -> Result<Arc<Self>> {
        let lease = match share {
            None => Lease::new(start(options)?),
            Some(name) => {
                let _receiving = options.log.receive(context);
                let lease = Lease::find_or_start(name, options, start)?;
                lease
                    .admit(options)
                    .map_err(|error| error.about(format_args!("cannot join engine {name:?}")))?;
                lease
            }
        };
        let engine = lease.engine();
        Ok(Arc::new(Self {
            gate: Gate::default(),
            engine: Arc::downgrade(engine),
            crew: lease.crew.clone(),
            home: engine.home().clone(),
            log: options.log.clone(),
            common_log: share.map(|_| engine.log().clone()),
            lease: Mutex::new(Some(lease)),
        }))
    }

    /// Its engine. Panics once it has left.
    pub fn leased(&self) -> Arc<dyn Leased> {
        self.engine.upgrade().expect("a tenant waits for its calls before it leaves")
    }

    /// The same, as what it is. Panics if that is not an `E`.
    pub fn engine<E: Leased>(&self) -> Arc<E> {
        let engine: Arc<dyn Any + Send + Sync> = self.leased();
        engine.downcast().expect("a handle tells which type of engine it is of")
    }

    pub(crate) fn crew(&self) -> Arc<Crew> {
        let mut shared = lock(&self.crew);
        let crew = shared.upgrade().unwrap_or_else(|| Arc::new(Crew::new()));
        *shared = Arc::downgrade(&crew);
        crew
    }

    /// Fails in the child of a fork that cannot use the engine. It is async-signal-safe.
    #[inline]
    pub fn check_process(&self) -> std::result::Result<(), (Status, &'static str)> {
        const FORKED: &str = "this process was forked while the engine had threads, which a child does not inherit; \
                              start a new engine, or give this one threads = 1, and no timeouts, background bindings \
                              or operator libraries";
        if self.home.is_here() { Ok(()) } else { Err((Status::Forked, FORKED)) }
    }

    /// Has the calling thread's events go to this tenant's log, until the result drops.
    #[inline]
    pub fn receive_log<'a>(&self, context: &'a Context) -> Option<Receiving<'a>> {
        self.common_log.as_ref().map(|_| self.log.receive(context))
    }

    /// The events that wait for it. Those of a shared engine's workers go to the first tenant that asks.
    #[inline]
    pub fn take_log(&self) -> Vec<LogLine> {
        let mut lines = self.log.take();
        if let Some(common_log) = &self.common_log {
            lines.extend(common_log.take().into_iter().filter(|line| self.log.keeps(line.level)));
        }
        lines
    }

    /// Stops and awaits its calls, and has the caller release all that it holds of the engine. If it is the last
    /// tenant, the engine ends.
    pub fn leave(&self, gate: ClosedGate<'_>, release_all: impl FnOnce()) {
        let lease = lock(&self.lease).take().expect("a gate is closed only once");
        lease.engine().stop_behind(&self.gate);
        let crew = lock(&self.crew).upgrade();
        crew.into_iter().for_each(|crew| crew.turn_away_closed());
        gate.wait_until_empty();
        match Arc::try_unwrap(lease) {
            // Nobody can join any more.
            Ok(last) => {
                last.engine().prepare_to_end();
                release_all();
                drop(last);
            }
            Err(shared) => {
                release_all();
                shared.engine().trim_after_tenant();
                // If the others have left meanwhile, the engine ends here.
                drop(shared);
            }
        }
    }
}
